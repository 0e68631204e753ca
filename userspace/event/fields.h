/* An event's named fields as JSON. */
#pragma once

#include "base/json.h"
#include "event/event.h"

/* Most parsers stop at 63 bits, so the few numbers past that are written as negative ones. */
static inline void put_integer(struct buf *out, const char *key, uint64_t number)
{
    json_key(out, key);
    if (number > INT64_MAX)
        buf_putc(out, '-');
    json_digits(out, number > INT64_MAX ? 0 - number : number);
}

/* One member of an object, under a key of any bytes. */
void field_put(struct buf *out, struct text key, const struct event_field *field);
/*
 * The members for the fields whose names start with `prefix`, which is empty or ends in a dot.
 * Further dots nest objects. No key repeats: of two fields with one name the first wins, and the
 * names that event.h calls taken are left out.
 */
void fields_put_nested(struct buf *out, const struct event *event, const char *prefix);
