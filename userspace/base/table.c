#include "base/table.h"

#include <stdlib.h>

#include "base/mem.h"

static size_t home_of(const struct table *table, uint64_t key)
{
    return ((key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> 32) & (table->capacity - 1);
}

static struct table_entry *find(const struct table *table, uint64_t key)
{
    size_t at = home_of(table, key);

    while (table->entries[at].value && table->entries[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->entries[at];
}

static void grow(struct table *table)
{
    struct table old = *table;
    struct table_entry *entry;

    table->capacity = old.capacity ? old.capacity * 2 : 16;
    table->entries = xcalloc(table->capacity, sizeof(*table->entries));
    for (size_t at = 0; (entry = table_next(&old, &at));)
        *find(table, entry->key) = *entry;
    free(old.entries);
}

void *table_get(const struct table *table, uint64_t key)
{
    return table->count ? find(table, key)->value : NULL;
}

void *table_put(struct table *table, uint64_t key, void *value)
{
    struct table_entry *entry;
    void *old;

    if (table->count * 2 >= table->capacity)
        grow(table);
    entry = find(table, key);
    old = entry->value;
    *entry = (struct table_entry){key, value};
    table->count += !old;
    return old;
}

void *table_remove(struct table *table, uint64_t key)
{
    void *old = table_get(table, key);
    size_t mask = table->capacity - 1;
    size_t hole;

    if (!old)
        return NULL;
    hole = (size_t)(find(table, key) - table->entries);
    /* Entries that probed past the hole move back into it, so no tombstones are needed. */
    for (size_t at = (hole + 1) & mask; table->entries[at].value; at = (at + 1) & mask) {
        if (((at - home_of(table, table->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            table->entries[hole] = table->entries[at];
            hole = at;
        }
    }
    table->entries[hole].value = NULL;
    table->count--;
    return old;
}

struct table_entry *table_next(const struct table *table, size_t *position)
{
    while (*position < table->capacity) {
        struct table_entry *entry = &table->entries[(*position)++];

        if (entry->value)
            return entry;
    }
    return NULL;
}

void table_free(struct table *table)
{
    free(table->entries);
    *table = (struct table){0};
}

void table_free_values(struct table *table)
{
    for (size_t at = 0; at < table->capacity; at++)
        free(table->entries[at].value);
    table_free(table);
}

uint64_t table_key(uint64_t seed, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t key = (seed ^ 0xcbf29ce484222325ULL) * 0x9e3779b97f4a7c15ULL;

    for (size_t i = 0; i < size; i++)
        key = (key ^ bytes[i]) * 0x100000001b3ULL;
    return key;
}
