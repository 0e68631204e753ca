#include "event/fields.h"

enum {
    NESTING_MAX = 16,
};

static void put_key(struct buf *out, struct text key)
{
    json_put_text(out, NULL, key);
    buf_putc(out, ':');
}

void field_put(struct buf *out, struct text key, const struct event_field *field)
{
    put_key(out, key);
    if (field->kind == FIELD_NUMBER)
        put_integer(out, NULL, field->number);
    else if (field->kind == FIELD_BOOL)
        json_put_bool(out, NULL, field->number);
    else if (field->kind == FIELD_LIST)
        json_put_texts(out, NULL, field->text);
    else
        json_put_text(out, NULL, field->text);
}

/*
 * Returns the part of a field's name between `prefix` and the next dot. If the name does not start
 * with `prefix`, it returns an empty text.
 */
static struct text key_below(struct text prefix, const struct event_field *field, bool last)
{
    struct text rest;
    const char *dot;

    if (field->name.size <= prefix.size || memcmp(field->name.data, prefix.data, prefix.size) != 0)
        return (struct text){0};
    rest = (struct text){field->name.data + prefix.size, field->name.size - prefix.size};
    dot = last ? NULL : memchr(rest.data, '.', rest.size);
    return dot ? (struct text){rest.data, (size_t)(dot - rest.data)} : rest;
}

static bool is_reserved(struct text prefix, struct text key)
{
    if (text_equal(prefix, text_of("agent.")))
        return text_equal(key, text_of("name")) || text_equal(key, text_of("role"));
    return !prefix.size && (text_equal(key, text_of("rule")) || text_equal(key, text_of("agent")) ||
                            text_equal(key, text_of("picket")));
}

static void put_fields(struct buf *out, const struct event *event, struct text prefix, int depth)
{
    for (size_t i = 0; i < event->field_count; i++) {
        const struct event_field *field = &event->fields[i];
        struct text key = key_below(prefix, field, depth == NESTING_MAX);
        bool seen = !key.size || is_reserved(prefix, key);

        for (size_t j = i; !seen && j-- > 0;)
            seen = text_equal(key, key_below(prefix, &event->fields[j], depth == NESTING_MAX));
        if (seen)
            continue;
        if (prefix.size + key.size == field->name.size) {
            field_put(out, key, field);
        } else {
            put_key(out, key);
            json_begin(out, NULL);
            put_fields(out, event, (struct text){field->name.data, prefix.size + key.size + 1},
                       depth + 1);
            json_end(out);
        }
    }
}

void fields_put_nested(struct buf *out, const struct event *event, const char *prefix)
{
    put_fields(out, event, text_of(prefix), *prefix != '\0');
}
