#include "container/hook_state.h"

#include "base/mem.h"
#include "container/values.h"

static bool is_allowed(const char *allowed, struct text name)
{
    for (const char *at = allowed ?: ""; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
        if (text_equal((struct text){at, strcspn(at, ", ")}, name))
            return true;
    }
    return false;
}

int hook_state_check(struct text state, const char *allowed, char **profile, struct error *error)
{
    json_error_t fault;
    json_auto_t *root = json_parse(state, &fault);
    const json_t *chosen =
        json_object_get(json_object_get(root, "annotations"), PROFILE_ANNOTATION);
    struct text name = {json_string_value(chosen) ?: "", json_string_length(chosen)};
    struct text status = json_text(root, "status");

    *profile = NULL;
    if (!json_is_object(root))
        return error_set(error, EINVAL, "standard input is not the JSON state of a container%s%s",
                         root ? "" : ": ", root ? "" : fault.text);
    if (status.size && !text_equal(status, text_of("creating")) &&
        !text_equal(status, text_of("created")))
        return error_set(error, EINVAL,
                         "the container is '%.32s'; the hook belongs in the createRuntime stage",
                         status.data);
    if (!chosen)
        return 0;
    if (!is_allowed(allowed, name))
        return error_set(error, EPERM,
                         "the annotation " PROFILE_ANNOTATION " asks for '%.64s', which the hook's "
                         "--allow-profiles does not list",
                         name.data);
    *profile = xmemdup(name.data, name.size);
    return 0;
}
