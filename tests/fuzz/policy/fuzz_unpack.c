/*
 * Whatever a worker answers is refused, or safe to use. Random bytes would fail the first check, so
 * the input is a list of edits to a valid answer: three bytes of position, and a new byte.
 */
#include "base/mem.h"
#include "policy/compat.h"
#include "policy/compile/compile.h"
#include "policy/compile/tree.h"
#include "policy/eval/evaluator.h"
#include "policy/pack.h"
#include "policy/parse/load.h"

static const struct policy_context context = {.homes = {"/home/ann"}};

static struct buf valid_answer(void)
{
    static const char text[] =
        "extends: none\n"
        "agent: {name: a, commands: [a], chain: [/bin/a]}\n"
        "dns: {default: deny, allow: ['*.example.test']}\n"
        "egress: {allow: ['www.example.test:443', 10.0.0.0/8]}\n"
        "rules: [{id: t, file: ['~/s', '**/*.k'], socket: '@a', connect: 10.1.0.0/16, title: T,\n"
        "         attack: T1552, except: {programs: /bin/e, paths: '~/s/ok', agents: a}}]\n";
    struct policy_source file = {"/p.yaml", {(char *)text, sizeof(text) - 1, 0}};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    struct buf answer = {0};

    if (policy_load_sources(&(struct policy_sources){&file, 1}, &policy, NULL) < 0 ||
        policy_compile(policy, &context, &compiled, NULL) < 0)
        abort();
    policy_pack(&answer, policy);
    compiled_policy_pack(&answer, &compiled);
    return answer;
}

static void use(const struct policy *policy, const struct compiled_policy *compiled)
{
    CLEANUP(evaluator_free_p) struct evaluator *judge = evaluator_new(compiled, policy->audit);
    struct pk_question question = {evaluator_subject(judge, "/bin/e", PK_ROLE_TOOL),
                                   .access = PK_ACCESS_READ};
    CLEANUP(compiled_policy_free) struct compiled_policy recompiled = {0};
    AUTO_BUF struct buf repacked = {0};
    struct error error;

    policy_rule(policy, evaluator_check_path(judge, question, "/home/ann/s/ok/x.k").verdict.rule);
    evaluator_check_address(judge, question.subject,
                            &(union pk_address){.bytes = {[10] = 255, 255, 10, 1}}, 443, 0);
    policy_check_compat(policy, &error);
    policy_compile(policy, &context, &recompiled, &error);
    policy_pack(&repacked, policy);
    compiled_policy_pack(&repacked, compiled);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct buf valid;
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    AUTO_FREE char *answer = NULL;
    struct unpacker in;

    if (!valid.size)
        valid = valid_answer();
    answer = xmemdup(valid.data, valid.size);
    for (; size >= 4; data += 4, size -= 4)
        answer[(size_t)(data[0] << 16 | data[1] << 8 | data[2]) % valid.size] = (char)data[3];
    in = (struct unpacker){.rest = {answer, valid.size}};
    policy = policy_unpack(&in);
    compiled_policy_unpack(&in, &compiled);
    if (unpack_done(&in))
        use(policy, &compiled);
    return 0;
}
