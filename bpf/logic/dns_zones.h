/* Finds who controls a name: its registered domain, or a known provider. */
#pragma once

#include "logic/dns_name.h"

/* Depths count labels from the right. */
struct pk_dns_zone {
    __u32 public_depth; /* the depth of the suffix that a registry runs */
    __u32 depth;        /* the depth of the registered domain; may exceed the name's labels */
    __u32 flags;        /* the union of the flags of the name and its ancestors */
    __u32 known_top;    /* its last label is a real top-level domain */
    /* Working state. */
    __u32 above;
    __u32 unused;
    __u64 key;
};

PK_INLINE __u64 pk_zone_word(__u64 key)
{
    return key & ~PK_ZONE_FLAGS;
}

PK_FUNCTION __u32 pk_zone_flags(pk_policy zones, __u64 key)
{
    const struct pk_header *header = pk_header_of(zones);

    for (__u32 probe = 0; header && probe < PK_ZONE_PROBES_MAX; probe++) {
        const union pk_cell *cell = pk_cell_at(zones, pk_probe(key, probe, header->mask));

        for (int i = 0; cell && i < 4; i++) {
            if (pk_zone_word(cell->bucket[i]) == pk_zone_word(key))
                return cell->bucket[i] & PK_ZONE_FLAGS;
        }
        if (!cell || !cell->bucket[3])
            break;
    }
    return 0;
}

PK_FUNCTION int pk_zone_step(pk_policy zones, struct pk_dns_zone *zone, __u64 label_hash,
                             __u32 depth)
{
    if (!zone)
        return 0;
    zone->key = pk_dns_child_key(zone->key, label_hash);
    __u32 flags = pk_zone_flags(zones, zone->key);
    __u32 rule = flags & PK_ZONE_SUFFIX ? flags : zone->above & PK_ZONE_WILDCARD ? zone->above : 0;

    if (rule) {
        zone->depth = flags & PK_ZONE_EXCEPTION ? depth : depth + 1;
        if (!(rule & PK_ZONE_PRIVATE))
            zone->public_depth = zone->depth - 1;
    }
    if (depth == 1)
        zone->known_top = flags & (PK_ZONE_SUFFIX | PK_ZONE_WILDCARD);
    zone->above = flags;
    zone->flags |= flags;
    return 0;
}

/* Fills `zone` for the name formed by the first `labels` labels. */
PK_FUNCTION int pk_zone_of(pk_policy zones, const struct pk_dns_name *name, __u32 labels,
                           struct pk_dns_zone *zone)
{
    if (!name || !zone)
        return 0;
    *zone = (struct pk_dns_zone){.public_depth = 1, .depth = 2};
    for (__u32 depth = 1; depth <= PK_ZONE_DEPTH_MAX && depth <= labels; depth++)
        pk_zone_step(zones, zone, pk_dns_label_hash(name, labels - depth), depth);
    return 0;
}

PK_INLINE __u32 pk_label_flags(pk_policy zones, const struct pk_dns_name *name, __u32 label)
{
    return pk_zone_flags(zones, pk_dns_child_key(0, pk_dns_label_hash(name, label)));
}
