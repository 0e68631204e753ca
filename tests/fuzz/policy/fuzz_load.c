/* Any bytes are a policy that compiles, or an error with a place. */
#include "base/text.h"
#include "policy/compat.h"
#include "policy/compile/compile.h"
#include "policy/eval/advice.h"
#include "policy/parse/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct policy_source files[] = {{"/p.yaml", {(char *)data, size, 0}},
                                    {"/base.yaml", {"extends: none", 13, 0}}};
    struct policy_context context = {.homes = {"/home/ann", "/"},
                                     .environment = (char *[]){"KUBECONFIG=/a:/b", NULL}};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(warnings_free) struct warnings warnings = {0};
    CLEANUP(compiled_policy_free) struct compiled_policy tables = {0};
    struct error error = {0};

    if (policy_load_sources(&(struct policy_sources){files, 2}, &policy, &error) < 0 ||
        policy_compile(policy, &context, &tables, &error) < 0) {
        if (!strstr(error.message, ".yaml:"))
            abort();
        return 0;
    }
    policy_check_compat(policy, &error);
    /* Advice on names builds the table of zones, which would take most of the time. */
    if (!policy->egress_names.count && !policy->dns_allow.count)
        policy_advise(policy, &context, &tables, &warnings);
    return 0;
}
