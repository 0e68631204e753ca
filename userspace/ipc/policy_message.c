#include "ipc/policy_message.h"

#include "base/mem.h"

enum {
    SOURCES_MAX = 64,
};

void message_put_policy(struct buf *out, const struct policy *policy)
{
    if (!policy->sources.count)
        message_put_string(out, TAG_PROFILE, policy->name);
    for (size_t i = 0; i < policy->sources.count; i++) {
        const struct policy_source *source = &policy->sources.items[i];

        message_put_string(out, TAG_SOURCE_NAME, source->name);
        message_put(out, TAG_SOURCE_TEXT, source->text.data, source->text.size);
    }
}

int message_load_policy(const struct message *message, struct policy **out, struct error *error)
{
    struct policy_source items[SOURCES_MAX];
    struct policy_sources sources = {items, 0};
    const char *profile = message_string(message, TAG_PROFILE);
    struct text name;
    struct text text;

    if (profile)
        return policy_load_profile(profile, out, error);
    for (size_t position = 0; message_next(message, TAG_SOURCE_NAME, &position, &name);) {
        if (sources.count == SOURCES_MAX)
            return error_set(error, E2BIG, "a policy has over %d files", SOURCES_MAX);
        if (name.data[0] != '/' || !message_next(message, TAG_SOURCE_TEXT, &position, &text))
            return error_set(error, EPROTO, "a policy file lacks its absolute path or its text");
        items[sources.count++] = (struct policy_source){
            (char *)name.data, {(char *)text.data, text.size, text.size + 1}};
    }
    if (!sources.count)
        return error_set(error, EPROTO, "the request holds no policy");
    return policy_load_sources(&sources, out, error);
}

enum mode_choice mode_from_name(const char *name)
{
    if (!name)
        return MODE_OF_POLICY;
    return strcmp(name, "audit") == 0 ? MODE_AUDIT : MODE_ENFORCE;
}
