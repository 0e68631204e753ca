#include "cli/policy_setting.h"

#include "base/mem.h"
#include "base/paths.h"
#include "policy/compile/compile.h"
#include "policy/parse/load.h"

char *absolute_path(const char *path)
{
    AUTO_FREE char *folder = *path == '/' ? NULL : realpath(".", NULL);

    return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", folder ? folder : "", path);
}

int policy_load_as(const struct user *user, const char *file, const char *profile,
                   struct policy **out, struct error *error)
{
    CLEANUP(rights_restore) struct rights rights = {0};
    int r;

    if (!file)
        return policy_load_profile(profile ?: "default", out, error);
    if ((r = rights_borrow(user, &rights)) < 0)
        return error_errno(error, r, "cannot read %s as %s", file, user->name);
    return policy_load_file(file, out, error);
}

static void list_own_files(const struct policy_selection *choice, struct policy_setting *out)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const struct policy_sources *sources = &out->policy->sources;

    if (program)
        strings_add(&out->own_files, program);
    for (size_t i = 0; i < sources->count; i++)
        strings_add(&out->own_files, sources->items[i].name);
    *ARRAY_PUSH(out->own_files.items, out->own_files.count) = NULL;
    out->own_secrets[0] = absolute_path(choice->state ? choice->state : DEFAULT_STATE);
}

int policy_setting_load(const struct policy_selection *choice, struct policy_setting *out,
                        struct error *error)
{
    int r;

    if (choice->file && choice->profile)
        return error_set(error, EINVAL, "give a policy file or --profile, not both");
    if ((r = identity_choose(choice->user, &out->identity, error)) < 0 ||
        (r = policy_load_as(&out->identity.user, choice->file, choice->profile, &out->policy,
                            error)) < 0 ||
        (choice->agent && (r = policy_load_profile(choice->agent, &out->agent, error)) < 0))
        return r;
    list_own_files(choice, out);
    /* No session sees this compiled policy, so the seed need not be secret. */
    out->context = (struct policy_context){.uid = out->identity.user.uid,
                                           .homes = {getenv("HOME"), out->identity.user.home},
                                           .environment = environ,
                                           .agent_of = out->agent,
                                           .own_files = out->own_files.items,
                                           .own_secrets = out->own_secrets};
    return policy_compile(out->policy, &out->context, &out->compiled, error);
}

void policy_setting_free(struct policy_setting *setting)
{
    identity_free(&setting->identity);
    compiled_policy_free(&setting->compiled);
    policy_free(setting->policy);
    policy_free(setting->agent);
    strings_free(&setting->own_files);
    free(setting->own_secrets[0]);
}
