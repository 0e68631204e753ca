#include "forensics/source/seen.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

struct runs {
    struct run {
        uint64_t first, last;
    } *items;
    size_t count;
};

/* The number of runs that start at or before `sequence`. */
static size_t runs_before(const struct runs *runs, uint64_t sequence)
{
    size_t low = 0, high = runs->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (runs->items[middle].first <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool seen_add(struct seen *seen, uint64_t session, uint64_t sequence)
{
    struct runs *runs = table_get(&seen->by_session, session);
    size_t at;

    if (!runs)
        table_put(&seen->by_session, session, runs = xcalloc(1, sizeof(*runs)));
    at = runs_before(runs, sequence);
    if (at && sequence <= runs->items[at - 1].last)
        return false;
    if (at && sequence == runs->items[at - 1].last + 1) {
        runs->items[at - 1].last = sequence;
    } else if (at < runs->count && sequence + 1 == runs->items[at].first) {
        runs->items[at].first = sequence;
    } else {
        (void)ARRAY_PUSH(runs->items, runs->count);
        memmove(&runs->items[at + 1], &runs->items[at],
                (runs->count - 1 - at) * sizeof(struct run));
        runs->items[at] = (struct run){sequence, sequence};
    }
    return true;
}

void seen_free(struct seen *seen)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&seen->by_session, &at));)
        free(((struct runs *)entry->value)->items);
    table_free_values(&seen->by_session);
}
