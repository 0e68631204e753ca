/* An event's named fields as JSON. */
#pragma once

#include "base/json.h"
#include "event/event.h"

/* Most JSON parsers stop at 63 bits, so a larger number is written as a negative one. */
static inline void put_integer(struct buf *out, const char *key, uint64_t number)
{
    json_key(out, key);
    if (number > INT64_MAX)
        buf_putc(out, '-');
    json_digits(out, number > INT64_MAX ? 0 - number : number);
}

/* Writes a field as one member of an object. The key may have any bytes. */
void field_put(struct buf *out, struct text key, const struct event_field *field);
/*
 * Writes the fields whose names start with `prefix`, which is empty or ends in a dot. Further dots
 * nest objects. No key repeats: if two fields have one name the first wins, and the names that
 * schema.h reserves are left out.
 */
void fields_put_nested(struct buf *out, const struct event *event, const char *prefix);
