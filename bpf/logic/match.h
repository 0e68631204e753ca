/*
 * Finds the nodes that a path, an address or an operation matches, and the guards of those nodes.
 *
 *     pk_match_open(match, policy);
 *     pk_match_start(match, pk_root_key(PK_ROOT_PATH));
 *     for each component: put it in match->name, then pk_match_step(match);
 *     pk_match_collect(match);
 *
 * A file with several names is matched once for each, and match->guards accumulates the results. So
 * an exception removes a guard only from the name that it matches.
 */
#pragma once

#include "logic/lookup.h"
#include "logic/set.h"

struct pk_match {
    pk_policy policy;
    struct pk_hasher hasher;
    struct pk_set nodes;
    struct pk_set guards;
    struct pk_name name;
    /* Working state. */
    struct pk_set before;
    struct pk_name fixed;
    union pk_address address;
    __u64 name_hash;
    __u64 node;
    __u32 port;
    __u32 shapes_left;
};

PK_INLINE void pk_match_open(struct pk_match *match, pk_policy policy)
{
    const struct pk_header *header = pk_header_of(policy);

    match->policy = policy;
    match->hasher.seed[0] = header ? header->seed[0] : 0;
    match->hasher.seed[1] = header ? header->seed[1] : 0;
    pk_set_clear(&match->nodes);
    pk_set_clear(&match->guards);
}

/* If the policy has the node, adds it and its `**` child. */
PK_FUNCTION int pk_match_add(struct pk_match *match, __u64 key)
{
    const struct pk_entry *entry = match ? pk_find(match->policy, key) : NULL;

    if (!entry)
        return 0;
    pk_set_add(&match->nodes, key);
    if (entry->node.flags & PK_NODE_HAS_DEEP)
        pk_set_add(&match->nodes, pk_key(PK_KEY_DEEP, key, 0));
    return 1;
}

PK_INLINE void pk_match_start(struct pk_match *match, __u64 node)
{
    pk_set_clear(&match->nodes);
    pk_match_add(match, node);
}

/* Adds the wildcard child of match->node with shape number `index`, if it matches match->name. */
PK_INLINE void pk_match_wildcard(struct pk_match *match, __u32 index)
{
    const struct pk_entry *item =
        pk_find(match->policy, pk_key(PK_KEY_SHAPE_ITEM, match->node, index));

    if (!item)
        return;
    __u8 prefix = item->shape.prefix, suffix = item->shape.suffix;

    if ((__u32)prefix + suffix > match->name.size)
        return;
    pk_copy(match->fixed.bytes, match->name.bytes, pk_index(prefix, 256));
    pk_copy(&match->fixed.bytes[pk_index(prefix, 256)],
            &match->name.bytes[pk_index(match->name.size - suffix, 256)], pk_index(suffix, 256));
    match->fixed.size = prefix + suffix;
    __u64 hash = pk_wildcard_hash(pk_hash_name(&match->hasher, &match->fixed), prefix);

    pk_match_add(match, pk_key(PK_KEY_WILDCARD, match->node, hash));
}

PK_INLINE int pk_may_match_wildcard(const struct pk_name *name, __u64 edges)
{
    return !(pk_edge_bits(name->bytes, 0) & ~edges) ||
           !(pk_edge_bits(&name->bytes[pk_index(name->size - 2, 256)], 1) & ~edges);
}

/* A single loop covers both the nodes and each node's shapes, which saves a call frame. */
PK_STEP pk_match_children(__u64 turn, void *context)
{
    struct pk_match *match = pk_loop_state(context);

    (void)turn;
    if (match->shapes_left) {
        pk_match_wildcard(match, --match->shapes_left);
        return 0;
    }
    if (!match->before.count)
        return 1;
    match->node = pk_set_at(&match->before, --match->before.count);
    const struct pk_entry *entry = pk_find(match->policy, match->node);

    if (!entry)
        return 0;
    if (entry->node.flags & PK_NODE_DEEP)
        pk_set_add(&match->nodes, match->node);
    if (entry->node.flags & PK_NODE_HAS_NAMES)
        pk_match_add(match, pk_key(PK_KEY_NAME, match->node, match->name_hash));
    if (entry->node.shapes && pk_may_match_wildcard(&match->name, entry->node.edges))
        match->shapes_left = entry->node.shapes;
    return !match->shapes_left && !match->before.count;
}

/* Moves match->nodes down by the component in match->name. */
PK_FUNCTION int pk_match_step(struct pk_match *match)
{
    struct pk_loop_context loop = {match};

    if (!match)
        return 0;
    match->before = match->nodes;
    match->nodes.count = 0;
    match->shapes_left = 0;
    match->name_hash = pk_hash_name(&match->hasher, &match->name);
    pk_loop(PK_SET_MAX * (PK_SHAPES_MAX + 1), pk_match_children, &loop);
    return 0;
}

/* A quick test. Returns 1 if match->name matches no child of the node, and 0 if it may. */
PK_FUNCTION int pk_match_passes_by(struct pk_match *match, __u64 node)
{
    const struct pk_entry *entry = match ? pk_find(match->policy, node) : NULL;

    if (!entry)
        return 1;
    if (pk_may_match_wildcard(&match->name, entry->node.edges))
        return 0;
    __u64 hash = pk_hash_name(&match->hasher, &match->name);

    return !pk_find_index(match->policy, pk_key(PK_KEY_NAME, node, hash));
}

PK_STEP pk_match_range(__u64 index, void *context)
{
    struct pk_match *match = pk_loop_state(context);
    const struct pk_entry *item =
        pk_find(match->policy, pk_key(PK_KEY_SHAPE_ITEM, pk_root_key(PK_ROOT_ADDRESS), index));

    if (!item)
        return 1;
    pk_match_add(match, pk_range_key(&match->hasher, &match->address, item->range_shape.bits,
                                     item->range_shape.has_port ? match->port : 0));
    return 0;
}

/* Sets match->nodes to the ranges that hold match->address and match->port. */
PK_FUNCTION int pk_match_address(struct pk_match *match)
{
    struct pk_loop_context loop = {match};
    const struct pk_entry *root =
        match ? pk_find(match->policy, pk_root_key(PK_ROOT_ADDRESS)) : NULL;

    if (!match)
        return 0;
    pk_set_clear(&match->nodes);
    if (root)
        pk_loop(root->node.shapes, pk_match_range, &loop);
    return 0;
}

PK_FUNCTION __u32 pk_node_flags(pk_policy policy, __u64 node)
{
    const struct pk_entry *entry = pk_find(policy, node);

    return entry ? entry->node.flags : 0;
}

PK_FUNCTION __u32 pk_match_flags(const struct pk_match *match)
{
    __u32 flags = 0;

    for (__u32 i = 0; match && i < PK_SET_MAX && i < match->nodes.count; i++)
        flags |= pk_node_flags(match->policy, match->nodes.keys[i]);
    return flags;
}

PK_FUNCTION int pk_match_excepts(const struct pk_match *match, __u64 rule)
{
    for (__u32 i = 0; match && i < PK_SET_MAX && i < match->nodes.count; i++) {
        if (pk_find_index(match->policy, pk_key(PK_KEY_EXCEPT, match->nodes.keys[i], rule)))
            return 1;
    }
    return 0;
}

PK_STEP pk_match_guard(__u64 index, void *context)
{
    struct pk_match *match = pk_loop_state(context);
    const struct pk_entry *item =
        pk_find(match->policy, pk_key(PK_KEY_GUARD_ITEM, match->node, index));
    const struct pk_entry *guard = item ? pk_find(match->policy, item->item) : NULL;

    if (guard && !pk_match_excepts(match, guard->guard.rule))
        pk_set_add(&match->guards, guard->key);
    return 0;
}

PK_STEP pk_match_guards(__u64 index, void *context)
{
    struct pk_match *match = pk_loop_state(context);

    match->node = pk_set_at(&match->nodes, index);
    const struct pk_entry *entry = pk_find(match->policy, match->node);

    if (entry)
        pk_loop(entry->node.guards, pk_match_guard, context);
    return 0;
}

/* Adds the guards of match->nodes to match->guards, unless one of the nodes excepts their rule. */
PK_FUNCTION int pk_match_collect(struct pk_match *match)
{
    struct pk_loop_context loop = {match};

    if (!match)
        return 0;
    pk_loop(match->nodes.count, pk_match_guards, &loop);
    match->guards.overflowed |= match->nodes.overflowed;
    return 0;
}
