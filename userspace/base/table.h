/* A hash table from 64-bit keys to pointers that are not null. A zeroed one is valid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_entry {
    uint64_t key;
    void *value;
};

struct table {
    struct table_entry *entries;
    size_t capacity;
    size_t count;
};

void *table_get(const struct table *table, uint64_t key);
/* Both return the value that the key had, or null. */
void *table_put(struct table *table, uint64_t key, void *value);
void *table_remove(struct table *table, uint64_t key);
/* The next entry from `*position`, which starts at 0, or null. The table must not change. */
struct table_entry *table_next(const struct table *table, size_t *position);
/* Frees the table, but not its values. */
void table_free(struct table *table);
/* Frees the table, and its values with free(). */
void table_free_values(struct table *table);

/* Hashes bytes to a key. It spreads well, but does not withstand chosen input. */
uint64_t table_key(uint64_t seed, const void *data, size_t size);
