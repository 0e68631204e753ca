#include "forensics/report/rowset.h"

#include <malloc.h>

#include "base/mem.h"
#include "event/names.h"

/* A row's share of the list and the index, and the allocator's own bytes. */
#define ROW_OVERHEAD 80

struct rowset rowset_new(size_t budget)
{
    return (struct rowset){.budget = budget, .seed = session_id_random()};
}

void rowset_free(struct rowset *rowset)
{
    for (size_t i = 0; i < rowset->count; i++) {
        free(rowset->rows[i]->event);
        free(rowset->rows[i]);
    }
    free(rowset->rows);
    table_free(&rowset->index);
}

/* A process in the session picks the keys, so colliding hashes must still get separate rows. */
static struct row *probe(const struct rowset *rowset, struct text key, uint64_t *slot)
{
    struct row *row;

    *slot = table_key(rowset->seed, key.data, key.size);
    while ((row = table_get(&rowset->index, *slot)) && !text_equal(row_key(row), key))
        ++*slot;
    return row;
}

struct row *rowset_find(const struct rowset *rowset, struct text key)
{
    uint64_t slot;

    return probe(rowset, key, &slot);
}

static struct row *row_new(struct rowset *rowset, struct text key, const struct event *event)
{
    size_t cost = sizeof(struct row) + key.size + ROW_OVERHEAD;
    struct row *row;

    if (cost > rowset->budget)
        return NULL;
    rowset->budget -= cost;
    row = xcalloc(1, sizeof(*row) + key.size + 1);
    row->first_time = event->time;
    row->session = event->session->id;
    row->sequence = event->sequence;
    row->key_size = (uint32_t)key.size;
    if (key.size)
        memcpy(row->key, key.data, key.size);
    *ARRAY_PUSH(rowset->rows, rowset->count) = row;
    return row;
}

struct row *rowset_add(struct rowset *rowset, struct text key, const struct event *event)
{
    struct text name = event->process ? event->process->name : text_of(NULL);
    uint64_t slot;
    struct row *row = probe(rowset, key, &slot);

    if (!row && (row = row_new(rowset, key, event)))
        table_put(&rowset->index, slot, row);
    if (!row) {
        rowset->unlisted++;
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

struct row *rowset_keep(struct rowset *rowset, struct text key, const struct event *event)
{
    struct row *row = rowset_add(rowset, key, event);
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
    rowset->budget -= MIN_OF(malloc_usable_size(row->event), rowset->budget);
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

void rowset_sort(struct rowset *rowset, int (*compare)(const struct row *, const struct row *))
{
    if (rowset->count)
        qsort_r(rowset->rows, rowset->count, sizeof(struct row *), compare_rows, &compare);
}
