#include "forensics/source/dedup.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

struct ranges {
    struct range {
        uint64_t first, last;
    } *items;
    size_t count;
};

/* The number of runs that start at or before `sequence`. */
static size_t ranges_before(const struct ranges *ranges, uint64_t sequence)
{
    size_t low = 0, high = ranges->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (ranges->items[middle].first <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool dedup_add(struct dedup *dedup, uint64_t session, uint64_t sequence)
{
    struct ranges *ranges = table_get(&dedup->by_session, session);
    size_t at;

    if (!ranges)
        table_put(&dedup->by_session, session, ranges = xcalloc(1, sizeof(*ranges)));
    at = ranges_before(ranges, sequence);
    if (at && sequence <= ranges->items[at - 1].last)
        return false;
    if (at && sequence == ranges->items[at - 1].last + 1) {
        ranges->items[at - 1].last = sequence;
    } else if (at < ranges->count && sequence + 1 == ranges->items[at].first) {
        ranges->items[at].first = sequence;
    } else {
        (void)ARRAY_PUSH(ranges->items, ranges->count);
        memmove(&ranges->items[at + 1], &ranges->items[at],
                (ranges->count - 1 - at) * sizeof(struct range));
        ranges->items[at] = (struct range){sequence, sequence};
    }
    return true;
}

void dedup_free(struct dedup *dedup)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&dedup->by_session, &at));)
        free(((struct ranges *)entry->value)->items);
    table_free_values(&dedup->by_session);
}

uint64_t dedup_highest(const struct dedup *dedup, uint64_t session)
{
    const struct ranges *ranges = table_get(&dedup->by_session, session);

    return ranges ? ranges->items[ranges->count - 1].last : 0;
}
