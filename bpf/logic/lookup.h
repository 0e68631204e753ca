/* Looks entries up in a compiled policy. */
#pragma once

#include "logic/keys.h"

PK_INLINE const struct pk_header *pk_header_of(pk_policy policy)
{
    const union pk_cell *cell = pk_cell_at(policy, 0);

    return cell ? &cell->header : NULL;
}

PK_INLINE __u32 pk_probe(__u64 key, __u32 probe, __u32 mask)
{
    return 1 + (((__u32)(key >> 32) + probe) & mask);
}

/* The index of the cell with `key`, or 0. */
PK_FUNCTION __u32 pk_find_index(pk_policy policy, __u64 key)
{
    void *cells = pk_cells_of(policy);
    const union pk_cell *first = pk_cell_in(cells, 0);

    for (__u32 probe = 0; first && probe < PK_PROBES_MAX; probe++) {
        __u32 index = pk_probe(key, probe, first->header.mask);
        const union pk_cell *cell = pk_cell_in(cells, index);

        if (!cell || !cell->entry.key)
            break;
        if (cell->entry.key == key)
            return index;
    }
    return 0;
}

PK_INLINE const struct pk_entry *pk_find(pk_policy policy, __u64 key)
{
    __u32 index = pk_find_index(policy, key);
    const union pk_cell *cell = index ? pk_cell_at(policy, index) : NULL;

    return cell ? &cell->entry : NULL;
}

PK_INLINE __u32 pk_features(pk_policy policy)
{
    const struct pk_header *header = pk_header_of(policy);

    return header ? header->features : 0;
}
