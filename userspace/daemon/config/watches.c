#include "daemon/config/watches.h"

#include "abi/watch.h"
#include "base/mem.h"
#include "base/strings.h"
#include "container/identify.h"
#include "ipc/policy_message.h"
#include "ipc/watch_spec.h"
#include "policy/parse/load.h"

static int put_list(struct buf *spec, const struct doc_node *map, const char *key,
                    enum message_tag tag, struct error *error)
{
    const struct doc_node *list = doc_get(map, key);

    /* Without this check, an empty list would choose everything. */
    if (list && !doc_length(list) && tag != TAG_EXCEPT)
        return doc_error(error, list, "%s is empty; name some, or leave the key out", key);
    for (size_t i = 0; i < doc_length(list); i++) {
        const char *text = NULL;
        struct error cause;

        if (doc_string(doc_at(list, i), key, &text, error) < 0)
            return -EINVAL;
        if (tag == TAG_POD && pod_pattern_check(text, &cause) < 0)
            return doc_error(error, doc_at(list, i), "%s", cause.message);
        message_put_string(spec, tag, text);
    }
    return 0;
}

static int check_patterns(const struct buf *spec, const struct doc_node *map, struct error *error)
{
    CLEANUP(strings_free) struct strings patterns = {0};
    struct message view = message_view(spec);
    struct error cause;

    if (!message_string(&view, TAG_CGROUP))
        return doc_error(error, map, "a watch needs a cgroup");
    if (watch_patterns(&view, &patterns, &cause) < 0)
        return doc_error(error, map, "%s", cause.message);
    return 0;
}

static int read_watch(struct config *config, const struct doc_node *map, struct config_watch *out,
                      struct error *error)
{
    static const char *const keys[] = {"cgroup",     "per_child", "children", "except",
                                       "pods",       "policy",    "profile",  "mode",
                                       "while_down", "record",    NULL};
    static const char *const modes[] = {"enforce", "audit", NULL};
    int mode = -1, record = -1, while_down = 0;
    const char *cgroup = NULL;
    bool per_child = false;

    message_begin(&out->spec, MESSAGE_WATCH);
    if (doc_check_map(map, "a watch", keys, error) < 0 ||
        doc_string(doc_get(map, "cgroup"), "cgroup", &cgroup, error) < 0 ||
        doc_bool(doc_get(map, "per_child"), "per_child", &per_child, error) < 0 ||
        put_list(&out->spec, map, "children", TAG_CHILDREN, error) < 0 ||
        put_list(&out->spec, map, "except", TAG_EXCEPT, error) < 0 ||
        put_list(&out->spec, map, "pods", TAG_POD, error) < 0 ||
        config_path(config, map, "policy", &out->policy, error) < 0 ||
        doc_string(doc_get(map, "profile"), "profile", &out->profile, error) < 0 ||
        doc_choice(doc_get(map, "mode"), "mode", modes, &mode, error) < 0 ||
        doc_choice(doc_get(map, "record"), "record", record_levels, &record, error) < 0 ||
        doc_choice(doc_get(map, "while_down"), "while_down", while_down_names, &while_down, error) <
            0)
        return -EINVAL;
    if (out->policy && out->profile)
        return doc_error(error, doc_get(map, "profile"), "give policy or profile, not both");
    message_put_string(&out->spec, TAG_CGROUP, cgroup);
    message_put_number(&out->spec, TAG_PER_CHILD, per_child);
    message_put_number(&out->spec, TAG_MODE, mode_from_name(mode < 0 ? NULL : modes[mode]));
    message_put_string(&out->spec, TAG_RECORD, record_levels[record < 0 ? config->record : record]);
    message_put_number(&out->spec, TAG_WHILE_DOWN, PK_HOLDING_CONFINE + (unsigned)while_down);
    return check_patterns(&out->spec, map, error);
}

int config_read_watches(struct config *config, const struct doc_node *list, struct error *error)
{
    int r = 0;

    if (doc_length(list) > PK_WATCH_PATTERNS_MAX - PK_SPARED_COUNT)
        return doc_error(error, list, "there may be %d watches",
                         PK_WATCH_PATTERNS_MAX - PK_SPARED_COUNT);
    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        struct config_watch *watch = ARRAY_PUSH(config->watches, config->watch_count);

        r = read_watch(config, doc_at(list, i), watch, error);
    }
    return r;
}

int config_load_watch(const struct config_watch *watch, struct policy **out, struct error *error)
{
    if (watch->policy)
        return policy_load_file(watch->policy, out, error);
    return policy_load_profile(watch->profile ?: "default", out, error);
}

int config_check_watches(const struct config *config, struct error *error)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < config->watch_count; i++) {
        CLEANUP(policy_free_p) struct policy *policy = NULL;

        r = config_load_watch(&config->watches[i], &policy, error);
    }
    return r;
}
