#include "forensics/report/tally.h"

#include <malloc.h>

#include "base/mem.h"
#include "event/names.h"

/* A row's share of the list and the index, and the allocator's own bytes. */
#define ROW_OVERHEAD 80

struct tally tally_new(size_t budget)
{
    return (struct tally){.budget = budget, .seed = session_id_random()};
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->count; i++) {
        free(tally->rows[i]->event);
        free(tally->rows[i]);
    }
    free(tally->rows);
    table_free(&tally->index);
}

/* The watched process picks the keys, so a row must not hide behind another with its hash. */
static struct row *probe(const struct tally *tally, struct text key, uint64_t *slot)
{
    struct row *row;

    *slot = table_key(tally->seed, key.data, key.size);
    while ((row = table_get(&tally->index, *slot)) && !text_equal(row_key(row), key))
        ++*slot;
    return row;
}

struct row *tally_find(const struct tally *tally, struct text key)
{
    uint64_t slot;

    return probe(tally, key, &slot);
}

static struct row *row_new(struct tally *tally, struct text key, const struct event *event)
{
    size_t cost = sizeof(struct row) + key.size + ROW_OVERHEAD;
    struct row *row;

    if (cost > tally->budget)
        return NULL;
    tally->budget -= cost;
    row = xcalloc(1, sizeof(*row) + key.size + 1);
    row->first_time = event->time;
    row->session = event->session->id;
    row->sequence = event->sequence;
    row->key_size = (uint32_t)key.size;
    if (key.size)
        memcpy(row->key, key.data, key.size);
    *ARRAY_PUSH(tally->rows, tally->count) = row;
    return row;
}

struct row *tally_add(struct tally *tally, struct text key, const struct event *event)
{
    struct text name = event->process ? event->process->name : text_of(NULL);
    uint64_t slot;
    struct row *row = probe(tally, key, &slot);

    if (!row && (row = row_new(tally, key, event)))
        table_put(&tally->index, slot, row);
    if (!row) {
        tally->unlisted++;
        return NULL;
    }
    row->count++;
    row->last_time = MAX_OF(row->last_time, event->time);
    if (name.size) {
        memset(row->program, 0, sizeof(row->program));
        memcpy(row->program, name.data, MIN_OF(name.size, sizeof(row->program) - 1));
    }
    return row;
}

struct row *tally_keep(struct tally *tally, struct text key, const struct event *event)
{
    struct row *row = tally_add(tally, key, event);
    struct event_process process;
    struct event slim;

    if (!row || row->event)
        return row;
    slim = *event;
    slim.parent = slim.ancestry = NULL;
    slim.ancestry_count = 0;
    if (event->process && event_subject(event) != EVENT_EXEC) {
        process = *event->process;
        process.args = process.cwd = text_of(NULL);
        slim.process = &process;
    }
    row->event = event_copy(&slim);
    tally->budget -= MIN_OF(malloc_usable_size(row->event), tally->budget);
    return row;
}

static int compare_rows(const void *first, const void *second, void *context)
{
    int (*const *compare)(const struct row *, const struct row *) = context;
    const struct row *a = *(struct row *const *)first, *b = *(struct row *const *)second;
    int order = (*compare)(a, b);

    if (order)
        return order;
    if (a->first_time != b->first_time)
        return a->first_time < b->first_time ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

void tally_sort(struct tally *tally, int (*compare)(const struct row *, const struct row *))
{
    if (tally->count)
        qsort_r(tally->rows, tally->count, sizeof(struct row *), compare_rows, &compare);
}
