/*
 * What a place inherits from the symbolic links that lead to it. The body of such a link is stored
 * as steps: the first is an anchor, which is a folder's inode, and each of the others is a name
 * below the one before. A step holds the keys that anything gets while it stands there, and the
 * last step holds those of the link's own place. lib/link.h stores steps, and a walk reads them.
 */
#pragma once

#include "lib/label.h"

/* An image's keys are odd, and those of pk_above_key() are multiples of four. */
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

PK_FUNCTION __u64 anchor_key(__u64 inode)
{
    struct pk_label_key key = {0};

    label_key_set(&key, inode, 0);
    return step_key(pk_mix(key.inode.number, (__u64)key.inode.device << 32 | key.inode.generation),
                    0);
}

/* Anchors share the filter of labels, under the complement of their inode's number. */
PK_INLINE __u64 anchor_number(__u64 inode)
{
    return ~KREAD(inode, inode, i_ino);
}

PK_INLINE struct pk_label_key step_map_key(__u64 step, __u32 policy)
{
    return (struct pk_label_key){.inode.number = step, .policy = policy, .is_step = 1};
}

PK_INLINE struct pk_label *step_find(const struct work *work, __u64 step)
{
    struct pk_label_key key = step_map_key(step, work->match.image);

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

PK_FUNCTION int step_take_key(struct work *work, __u64 key)
{
    if (!work || !key)
        return 0;
    if (is_step_key(key))
        return pk_set_add(&work->linked.steps, key);
    if (is_above_key(key))
        return pk_set_add(&work->linked.above, key);
    const struct pk_entry *entry = pk_find(work->match.image, key);

    if (!entry)
        return 0;
    if (entry->guard.access)
        return pk_set_add(&work->linked.guards, key);
    return pk_set_add(&work->linked.nodes, key);
}

PK_FUNCTION int step_enter(struct work *work, __u64 step)
{
    const struct pk_label *label = work ? step_find(work, step) : NULL;

    if (!label)
        return 0;
    work->linked.active = 1;
    step_take_key(work, step);
    for (int i = 0; i < PK_SET_MAX; i++)
        step_take_key(work, label->keys[i]);
    return 0;
}

PK_INLINE void steps_enter_folder(struct work *work, __u64 inode)
{
    if (inode && may_be_labelled(anchor_number(inode)) && inode_type(inode) == S_IFDIR)
        step_enter(work, anchor_key(inode));
}

/* Exchanges the matcher's nodes with those that came through links. */
PK_FUNCTION int steps_swap_nodes(struct work *work)
{
    if (!work)
        return 0;
    work->linked.spare = work->match.nodes;
    work->match.nodes = work->linked.nodes;
    work->linked.nodes = work->linked.spare;
    return 0;
}

PK_FUNCTION int steps_enter_name(struct work *work)
{
    if (!work)
        return 0;
    struct linked *linked = &work->linked;

    linked->spare = linked->steps;
    linked->steps.count = 0;
    pk_set_clear(&linked->above);
    linked->active = linked->nodes.count | linked->guards.count | linked->nodes.overflowed |
                     linked->steps.overflowed;
    for (__u32 i = 0; i < PK_SET_MAX && i < linked->spare.count; i++)
        step_enter(work, step_key(linked->spare.keys[i], work->match.name_hash));
    return 0;
}

/* Call it after pk_match_step(). It is inlined, since a walk has no frame to spare. */
PK_INLINE void steps_descend(struct work *work)
{
    if (!work->linked.active)
        return;
    if (work->linked.nodes.count) {
        steps_swap_nodes(work);
        pk_match_step(&work->match);
        steps_swap_nodes(work);
    }
    steps_enter_name(work);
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

PK_FUNCTION int step_take_guard(struct work *work, __u64 key)
{
    const struct pk_entry *entry = work ? pk_find(work->match.image, key) : NULL;

    if (!entry || pk_match_excepts(&work->match, entry->guard.rule))
        return 0;
    pk_set_add(&work->match.guards, key);
    return pk_set_add(&work->linked.found, key);
}

PK_FUNCTION int steps_merge(struct work *work)
{
    if (!work)
        return 0;
    struct linked *linked = &work->linked;

    set_add_all(&work->match.nodes, &linked->nodes);
    set_add_all(&work->match.nodes, &linked->above);
    set_add_all(&linked->found, &linked->steps);
    work->match.nodes.overflowed |= linked->steps.overflowed | linked->guards.overflowed;
    for (__u32 i = 0; i < PK_SET_MAX && i < linked->guards.count; i++)
        step_take_guard(work, linked->guards.keys[i]);
    return 0;
}

/*
 * Adds the guards of the place's own path, and then those that came through links. In that order,
 * an exception that came through a link lifts no guard of the place's own.
 */
PK_INLINE void steps_collect(struct work *work)
{
    pk_match_collect(&work->match);
    if (!work->linked.active)
        return;
    steps_merge(work);
    pk_match_collect(&work->match);
}
