/* Events grouped into rows by a key, in bounded memory. Events that do not fit are counted. */
#pragma once

#include "base/table.h"
#include "event/event.h"

struct row {
    uint64_t count;
    uint64_t first_time, last_time;
    uint64_t session, sequence; /* of the first event */
    struct event *event;        /* a copy of it, if the row came from rowset_keep() */
    uint32_t marks;             /* for the caller's use */
    uint32_t key_size;
    char program[16]; /* the name of the process behind the latest event */
    char key[];       /* terminated */
};

struct rowset {
    size_t budget; /* bytes that are left */
    struct row **rows;
    size_t count;
    uint64_t unlisted; /* events that found no room */
    struct table index;
    uint64_t seed;
};

struct rowset rowset_new(size_t budget);
void rowset_free(struct rowset *rowset);

struct row *rowset_find(const struct rowset *rowset, struct text key);
/* Counts the event in the row for `key`, or returns null. */
struct row *rowset_add(struct rowset *rowset, struct text key, const struct event *event);
/* The same, and a new row keeps a copy of the event, without arguments unless it is an exec. */
struct row *rowset_keep(struct rowset *rowset, struct text key, const struct event *event);
/* Rows that `compare` calls equal stay in the order of their first events. */
void rowset_sort(struct rowset *rowset, int (*compare)(const struct row *, const struct row *));

static inline struct text row_key(const struct row *row)
{
    return (struct text){row->key, row->key_size};
}
