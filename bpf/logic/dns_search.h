/*
 * Search suffixes. Those in the host's resolv.conf are removed before a name is evaluated. Others,
 * such as a container's, are learned when the same name is queried both with and without the
 * suffix.
 */
#pragma once

#include "logic/dns_zones.h"

struct pk_dns_search {
    __u64 configured[PK_DNS_SEARCH_MAX]; /* set by the caller */
    __u32 labels;                        /* the number of labels without the suffix */
    /* Working state. */
    __u32 least_depth;
    pk_policy zones;
    __u64 key;
};

struct pk_dns_search_loop {
    struct pk_dns_search *search;
    struct pk_dns_reader *reader;
    struct pk_dns_state *state;
};

/* Returns the fewest labels that a search suffix can have, as a public suffix is never one. */
PK_INLINE __u32 pk_dns_least_suffix(const struct pk_dns_zone *zone)
{
    return zone->known_top ? zone->depth : 1;
}

PK_INLINE bool pk_dns_ends_host(pk_policy zones, const struct pk_dns_name *name, __u32 labels)
{
    return labels >= 2 && pk_label_flags(zones, name, labels - 1) & PK_ZONE_SUFFIX;
}

PK_STEP pk_dns_configured_step(__u64 index, void *context)
{
    struct pk_dns_search_loop *loop = context;
    struct pk_dns_search *search = loop->search;
    __u32 label = loop->reader->name.labels - 1 - index;

    search->key = pk_dns_child_key(search->key, pk_dns_label_hash(&loop->reader->name, label));
    if (!label || index + 1 < search->least_depth)
        return 0;
    for (int i = 0; i < PK_DNS_SEARCH_MAX; i++) {
        if (search->configured[i] == search->key) {
            search->labels = label;
            break;
        }
    }
    return 0;
}

/* Returns the labels left without the longest configured suffix. `zone` is the whole name's. */
PK_FUNCTION __u32 pk_dns_strip_configured(struct pk_dns_search *search,
                                          struct pk_dns_reader *reader,
                                          const struct pk_dns_zone *zone)
{
    struct pk_dns_search_loop loop = {search, reader, NULL};

    if (!search || !reader || !zone)
        return 0;
    search->labels = reader->name.labels;
    search->least_depth = pk_dns_least_suffix(zone);
    search->key = 0;
    if (search->configured[0])
        pk_loop(reader->name.labels, pk_dns_configured_step, &loop);
    return search->labels;
}

PK_FUNCTION int pk_dns_is_learned(const struct pk_dns_state *state, __u32 suffix)
{
    for (int i = 0; state && i < PK_DNS_LEARNED; i++) {
        if (state->learned[i] == suffix)
            return 1;
    }
    return 0;
}

/* Notes a query for `name` with `suffix`, or 0. A query made both ways teaches the suffix. */
PK_FUNCTION int pk_dns_note_suffix(struct pk_dns_state *state, __u64 name, __u32 suffix)
{
    if (!state)
        return 0;
    __u64 *slot = &state->recent[pk_index(name >> 8, PK_DNS_RECENT)];
    __u64 before = *slot;
    __u32 pair = (__u32)before | suffix;

    *slot = name >> 32 << 32 | suffix;
    if (before >> 32 != name >> 32 || !(__u32)before == !suffix ||
        state->learned_count >= PK_DNS_LEARNED || pk_dns_is_learned(state, pair))
        return 0;
    state->learned[pk_index(__sync_fetch_and_add(&state->learned_count, 1), PK_DNS_LEARNED)] = pair;
    return 0;
}

PK_STEP pk_dns_learned_step(__u64 index, void *context)
{
    struct pk_dns_search_loop *loop = context;
    struct pk_dns_search *search = loop->search;
    struct pk_dns_reader *reader = loop->reader;
    __u32 label = reader->name.labels - 1 - index;

    search->key = pk_dns_child_key(search->key, pk_dns_label_hash(&reader->name, label));
    if (index + 1 < search->least_depth || !pk_dns_ends_host(search->zones, &reader->name, label))
        return 0;
    if (!pk_dns_is_learned(loop->state, (__u32)search->key))
        pk_dns_note_suffix(loop->state, pk_dns_key(reader, label, label), (__u32)search->key);
    if (pk_dns_is_learned(loop->state, (__u32)search->key))
        search->labels = label;
    return 0;
}

/* Learns suffixes from the name. Returns how many labels precede the longest learned suffix. */
PK_FUNCTION __u32 pk_dns_strip_learned(struct pk_dns_search *search, struct pk_dns_reader *reader,
                                       const struct pk_dns_zone *zone, struct pk_dns_state *state)
{
    struct pk_dns_search_loop loop = {search, reader, state};

    if (!search || !reader || !zone || !state)
        return 0;
    __u32 labels = reader->name.labels;

    search->labels = labels;
    search->least_depth = pk_dns_least_suffix(zone);
    search->key = 0;
    pk_loop(labels < PK_ZONE_DEPTH_MAX ? labels : PK_ZONE_DEPTH_MAX, pk_dns_learned_step, &loop);
    return search->labels;
}
