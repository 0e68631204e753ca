#include "policy/compile/builder.h"

#include "base/mem.h"
#include "logic/lookup.h"

#define FIRST_SIZE 16

void builder_init(struct builder *builder, const uint64_t seed[2])
{
    *builder = (struct builder){.header.seed = {seed[0], seed[1]}};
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
 * a tie. That keeps probes short, and makes the layout a function of the keys alone. If it returns
 * false, `*entry` is the one that is left without a cell.
 */
static bool place(union pk_cell *cells, struct pk_entry *entry)
{
    __u32 mask = cells->header.mask;

    for (__u32 probe = 0; probe < PK_PROBES_MAX; probe++) {
        __u32 index = pk_probe(entry->key, probe, mask);
        struct pk_entry other = cells[index].entry;
        __u32 its_probe = (index - pk_probe(other.key, 0, mask)) & mask;

        if (other.key && (its_probe > probe || (its_probe == probe && other.key < entry->key)))
            continue;
        cells[index].entry = *entry;
        if (!other.key)
            return true;
        *entry = other;
        probe = its_probe;
    }
    return false;
}

/* Moves the entries, and one more, to the smallest larger table that takes them all. */
static bool grow(struct builder *builder, const struct pk_entry *extra)
{
    __u32 old = builder->cells ? builder->cells->header.mask + 1 : 0;

    for (__u32 size = MAX_OF(2 * old, FIRST_SIZE); size <= COMPILED_CELLS_MAX; size *= 2) {
        AUTO_FREE union pk_cell *cells = xcalloc(size + 1, sizeof(*cells));
        struct pk_entry entry = *extra;
        bool fits;

        cells->header.mask = size - 1;
        fits = place(cells, &entry);
        for (__u32 i = 1; fits && i <= old; i++) {
            entry = builder->cells[i].entry;
            fits = !entry.key || place(cells, &entry);
        }
        if (fits) {
            free(builder->cells);
            builder->cells = take_ptr(cells);
            return true;
        }
    }
    return false;
}

struct pk_entry *builder_entry(struct builder *builder, uint64_t key)
{
    __u32 index = builder->cells ? pk_find_index(builder->cells, key) : 0;
    struct pk_entry entry = {.key = key};

    if (!index && !builder->full) {
        /* Most look-ups miss, and a miss ends at the first empty cell, so half stay empty. */
        bool has_room = builder->cells && builder->count * 2 < builder->cells->header.mask;

        builder->count++;
        builder->full = !(has_room && place(builder->cells, &entry)) && !grow(builder, &entry);
        index = pk_find_index(builder->cells, key);
    }
    return index ? &builder->cells[index].entry : &builder->discarded;
}

int builder_finish(struct builder *builder, struct compiled_policy *out, struct error *error)
{
    if (builder->full)
        return error_set(error, E2BIG, "the policy's %zu entries do not fit in the kernel's table",
                         builder->count);
    builder->header.mask = builder->cells->header.mask;
    builder->cells->header = builder->header;
    out->count = builder->header.mask + 2;
    out->cells = take_ptr(builder->cells);
    return 0;
}
