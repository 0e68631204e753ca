/*
 * Lets a file inherit guards from the symbolic links that lead to it. The target of such a link is
 * stored as a chain of steps. The first step is a folder's inode, and each later step is a name
 * below the one before. Each step holds the keys that apply to whatever is at that path, and the
 * last step holds the keys of the link's own path. lib/link.h stores steps, and a path walk reads
 * them.
 */
#pragma once

#include "lib/label.h"

/* Policy keys are odd, step keys are 2 modulo 4, and those of pk_above_key() are multiples of 4. */
PK_INLINE bool is_step_key(__u64 key)
{
    return key % 4 == 2;
}

PK_INLINE bool is_above_key(__u64 key)
{
    return key && key % 4 == 0;
}

PK_INLINE __u64 step_key(__u64 parent, __u64 name_hash)
{
    return pk_mix(parent, name_hash) << 2 | 2;
}

PK_FUNCTION __u64 inode_step_key(__u64 inode)
{
    struct pk_label_key key = {0};

    label_key_set(&key, inode, 0);
    return step_key(pk_mix(key.inode.number, (__u64)key.inode.device << 32 | key.inode.generation),
                    0);
}

/* An inode that starts a chain of steps is in the labels' Bloom filter under this number. */
PK_INLINE __u64 inode_step_number(__u64 inode)
{
    return ~KREAD(inode, inode, i_ino);
}

PK_INLINE struct pk_label_key step_map_key(__u64 step, __u32 policy)
{
    return (struct pk_label_key){.inode.number = step, .policy = policy, .is_step = 1};
}

PK_INLINE struct pk_label *step_find(const struct scratch *scratch, __u64 step)
{
    struct pk_label_key key = step_map_key(step, scratch->match.policy);

    return bpf_map_lookup_elem(&labels, &key);
}

PK_INLINE void steps_start(struct linked *linked)
{
    if (!linked->active)
        return;
    linked->active = 0;
    pk_set_clear(&linked->steps);
    pk_set_clear(&linked->nodes);
    pk_set_clear(&linked->guards);
    pk_set_clear(&linked->above);
}

PK_FUNCTION int step_take_key(struct scratch *scratch, __u64 key)
{
    if (!scratch || !key)
        return 0;
    if (is_step_key(key))
        return pk_set_add(&scratch->linked.steps, key);
    if (is_above_key(key))
        return pk_set_add(&scratch->linked.above, key);
    const struct pk_entry *entry = pk_find(scratch->match.policy, key);

    if (!entry)
        return 0;
    if (entry->guard.access)
        return pk_set_add(&scratch->linked.guards, key);
    return pk_set_add(&scratch->linked.nodes, key);
}

PK_FUNCTION int step_enter(struct scratch *scratch, __u64 step)
{
    const struct pk_label *label = scratch ? step_find(scratch, step) : NULL;

    if (!label)
        return 0;
    scratch->linked.active = 1;
    step_take_key(scratch, step);
    for (int i = 0; i < PK_SET_MAX; i++)
        step_take_key(scratch, label->keys[i]);
    return 0;
}

PK_INLINE void steps_enter_folder(struct scratch *scratch, __u64 inode)
{
    if (inode && may_be_labelled(inode_step_number(inode)) && inode_type(inode) == S_IFDIR)
        step_enter(scratch, inode_step_key(inode));
}

PK_FUNCTION int steps_swap_nodes(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    scratch->linked.spare = scratch->match.nodes;
    scratch->match.nodes = scratch->linked.nodes;
    scratch->linked.nodes = scratch->linked.spare;
    return 0;
}

PK_FUNCTION int steps_enter_name(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct linked *linked = &scratch->linked;

    linked->spare = linked->steps;
    linked->steps.count = 0;
    pk_set_clear(&linked->above);
    linked->active = linked->nodes.count | linked->guards.count | linked->nodes.overflowed |
                     linked->steps.overflowed;
    for (__u32 i = 0; i < PK_SET_MAX && i < linked->spare.count; i++)
        step_enter(scratch, step_key(linked->spare.keys[i], scratch->match.name_hash));
    return 0;
}

/* Call after pk_match_step(). This is inlined because a walk has no call frame to spare. */
PK_INLINE void steps_descend(struct scratch *scratch)
{
    if (!scratch->linked.active)
        return;
    if (scratch->linked.nodes.count) {
        steps_swap_nodes(scratch);
        pk_match_step(&scratch->match);
        steps_swap_nodes(scratch);
    }
    steps_enter_name(scratch);
}

PK_FUNCTION int set_add_all(struct pk_set *to, const struct pk_set *from)
{
    if (!to || !from)
        return 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < from->count; i++)
        pk_set_add(to, from->keys[i]);
    to->overflowed |= from->overflowed;
    return 0;
}

PK_FUNCTION int step_take_guard(struct scratch *scratch, __u64 key)
{
    const struct pk_entry *entry = scratch ? pk_find(scratch->match.policy, key) : NULL;

    if (!entry || pk_match_excepts(&scratch->match, entry->guard.rule))
        return 0;
    pk_set_add(&scratch->match.guards, key);
    return pk_set_add(&scratch->linked.found, key);
}

PK_FUNCTION int steps_merge(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct linked *linked = &scratch->linked;

    set_add_all(&scratch->match.nodes, &linked->nodes);
    set_add_all(&scratch->match.nodes, &linked->above);
    set_add_all(&linked->found, &linked->steps);
    scratch->match.nodes.overflowed |= linked->steps.overflowed | linked->guards.overflowed;
    for (__u32 i = 0; i < PK_SET_MAX && i < linked->guards.count; i++)
        step_take_guard(scratch, linked->guards.keys[i]);
    return 0;
}

/* The file's own guards are added first, so that a link's exception cannot remove one of them. */
PK_INLINE void steps_collect(struct scratch *scratch)
{
    pk_match_collect(&scratch->match);
    if (!scratch->linked.active)
        return;
    steps_merge(scratch);
    pk_match_collect(&scratch->match);
}
