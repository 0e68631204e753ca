#include "ipc/policy_message.h"

#include "policy/parse/load.h"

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

int message_policy_sources(const struct message *message, struct policy_sources *out,
                           struct error *error)
{
    struct text name, text;

    for (size_t position = 0; message_next(message, TAG_SOURCE_NAME, &position, &name);) {
        if (out->count == MESSAGE_SOURCES_MAX)
            return error_set(error, E2BIG, "a policy has over %d files", MESSAGE_SOURCES_MAX);
        if (name.data[0] != '/' || !message_next(message, TAG_SOURCE_TEXT, &position, &text))
            return error_set(error, EPROTO, "a policy file lacks its absolute path or its text");
        out->items[out->count++] = (struct policy_source){
            (char *)name.data, {(char *)text.data, text.size, text.size + 1}};
    }
    return out->count ? 0 : error_set(error, EPROTO, "the request holds no policy");
}

int message_load_policy(const struct message *message, struct policy **out, struct error *error)
{
    struct policy_source items[MESSAGE_SOURCES_MAX];
    struct policy_sources sources = {items, 0};
    const char *profile = message_string(message, TAG_PROFILE);

    if (profile)
        return policy_load_profile(profile, out, error);
    return message_policy_sources(message, &sources, error)
               ?: policy_load_sources(&sources, out, error);
}

enum mode_choice mode_from_name(const char *name)
{
    if (!name)
        return MODE_OF_POLICY;
    return strcmp(name, "audit") == 0 ? MODE_AUDIT : MODE_ENFORCE;
}
