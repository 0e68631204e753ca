#include "policy/compile/builder.h"

#include "base/cleanup.h"
#include "base/mem.h"
#include "logic/lookup.h"
#include "policy/compile/compiled.h"

#include <string.h>

void builder_init(struct builder *builder, const uint64_t seed[2])
{
    *builder = (struct builder){.header.seed = {seed[0], seed[1]}};
}

void builder_free(struct builder *builder)
{
    table_free_values(&builder->entries);
}

struct pk_entry *builder_find(const struct builder *builder, uint64_t key)
{
    return table_get(&builder->entries, key);
}

struct pk_entry *builder_entry(struct builder *builder, uint64_t key)
{
    struct pk_entry *entry = builder_find(builder, key);

    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        entry->key = key;
        table_put(&builder->entries, key, entry);
    }
    return entry;
}

uint64_t builder_hash(const struct builder *builder, const void *name, size_t size)
{
    struct pk_hasher hasher = {.seed = {builder->header.seed[0], builder->header.seed[1]}};
    struct pk_name copy = {.size = (__u32)MIN_OF(size, PK_NAME_MAX)};

    memcpy(copy.bytes, name, copy.size);
    return pk_hash_name(&hasher, &copy);
}

/*
 * Robin Hood insertion: the entry that is further from its home keeps the cell, and the key settles
 * a tie. That keeps probes short, and makes the layout a function of the keys alone.
 */
static bool place(union pk_cell *cells, __u32 mask, struct pk_entry entry)
{
    for (__u32 probe = 0; probe < PK_PROBES_MAX; probe++) {
        __u32 index = pk_probe(entry.key, probe, mask);
        struct pk_entry resident = cells[index].entry;
        __u32 its_probe = (index - pk_probe(resident.key, 0, mask)) & mask;

        if (resident.key && (its_probe > probe || (its_probe == probe && resident.key < entry.key)))
            continue;
        cells[index].entry = entry;
        if (!resident.key)
            return true;
        entry = resident;
        probe = its_probe;
    }
    return false;
}

static bool place_all(const struct builder *builder, union pk_cell *cells, __u32 mask)
{
    const struct table_entry *item;

    for (size_t at = 0; (item = table_next(&builder->entries, &at));) {
        if (!place(cells, mask, *(const struct pk_entry *)item->value))
            return false;
    }
    return true;
}

int builder_finish(const struct builder *builder, union pk_cell **cells, size_t *count,
                   struct error *error)
{
    for (__u32 size = 16; size <= COMPILED_CELLS_MAX; size *= 2) {
        AUTO_FREE union pk_cell *table = NULL;

        /* Most look-ups miss, and a miss ends at the first empty cell. */
        if (size < builder->entries.count * 2)
            continue;
        table = xcalloc(size + 1, sizeof(*table));
        if (!place_all(builder, table, size - 1))
            continue;
        table[0].header = builder->header;
        table[0].header.mask = size - 1;
        *cells = take_ptr(table);
        *count = size + 1;
        return 0;
    }
    return error_set(error, E2BIG, "the policy's %zu entries do not fit in the kernel's table",
                     builder->entries.count);
}
