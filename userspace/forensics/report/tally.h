/* Events counted by a key, in bounded memory. What finds no room is counted too. */
#pragma once

#include "base/table.h"
#include "event/event.h"

struct row {
    uint64_t count;
    uint64_t first_time, last_time;
    uint64_t session, sequence; /* of the first event */
    struct event *event;        /* a copy of it, in the tallies that keep one */
    uint32_t marks;             /* the owner's */
    uint32_t key_size;
    char program[16]; /* the name of the process behind the latest event */
    char key[];       /* terminated */
};

struct tally {
    size_t budget; /* bytes that are left */
    struct row **rows;
    size_t count;
    uint64_t unlisted; /* events that found no room */
    struct table index;
    uint64_t seed;
};

struct tally tally_new(size_t budget);
void tally_free(struct tally *tally);

struct row *tally_find(const struct tally *tally, struct text key);
/* Counts the event in the row for `key`, or gives null. */
struct row *tally_add(struct tally *tally, struct text key, const struct event *event);
/* The same, and a new row keeps the event. Only an exec keeps its arguments. */
struct row *tally_keep(struct tally *tally, struct text key, const struct event *event);
/* Rows that `compare` calls equal stay in the order of their first events. */
void tally_sort(struct tally *tally, int (*compare)(const struct row *, const struct row *));

static inline struct text row_key(const struct row *row)
{
    return (struct text){row->key, row->key_size};
}
