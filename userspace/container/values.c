#include "container/values.h"

#include "container/opaque.h"

void name_set(struct text *member, struct text value)
{
    if (member->size || !value.size)
        return;
    value.size = strnlen(value.data, MIN_OF(value.size, (size_t)CONTAINER_NAME_MAX));
    if (value.size)
        *member = (struct text){xmemdup(value.data, value.size), value.size};
}

void note_runtime(struct container *out, struct text name, bool claimed)
{
    const char *opaque = opaque_runtime_named(name);

    if (opaque && (!out->opaque || out->opaque_claimed)) {
        out->opaque = opaque;
        out->opaque_claimed = claimed;
    }
}

json_t *json_parse(struct text text, json_error_t *fault)
{
    /* An unlimited rlimit is 2^64 - 1, which jansson refuses as an integer. */
    return json_loadb(text.size ? text.data : "", text.size,
                      JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, fault);
}

struct text json_text(const json_t *object, const char *key)
{
    return text_of(json_string_value(json_object_get(object, key)) ?: "");
}
