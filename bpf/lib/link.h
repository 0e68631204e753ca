/* Stores a symbolic link's target as steps (lib/step.h), so that it inherits the link's guards. */
#pragma once

#include "lib/follow.h"

/* Keys of these two kinds are optional, so they leave room in a step for the others. */
#define STEP_ABOVE_MAX 4
#define STEP_PINNED_MAX 6

enum link_result {
    LINK_FOLLOWED, /* the steps were stored, or none were needed */
    LINK_UNKNOWN,  /* the target cannot be resolved from its text alone */
    LINK_NO_ROOM,
};

/* Adds a key to a step, unless the step already has `limit` keys. Returns 0 if there is no room. */
PK_FUNCTION int step_add(struct scratch *scratch, __u64 step, __u64 key, __u32 limit)
{
    if (!scratch)
        return 0;
    struct pk_label_key where = step_map_key(step, scratch->match.policy);
    struct pk_label *label = bpf_map_lookup_elem(&labels, &where);

    if (!label) {
        label = label_make(&where);
        epoch_advance();
    }
    if (!label)
        return 0;
    label->scan = bpf_ktime_get_ns();
    if (limit < PK_SET_MAX && label->keys[pk_index(limit - 1, PK_SET_MAX)])
        return 1;
    return key == step || label_insert(label, key);
}

PK_FUNCTION int step_add_all(struct scratch *scratch, __u64 step, const struct pk_set *keys,
                             __u32 limit)
{
    if (!keys)
        return 0;
    int added = step_add(scratch, step, 0, limit);

    for (__u32 i = 0; i < PK_SET_MAX && i < keys->count; i++)
        added &= step_add(scratch, step, keys->keys[i], limit);
    return added && !keys->overflowed;
}

PK_FUNCTION __u64 inode_step_register(__u64 inode)
{
    struct pk_globals *shared = globals_of();
    __u64 bit;

    if (shared) {
        __u64 *word = filter_word(shared, inode_step_number(inode), &bit);

        __sync_fetch_and_or(word, bit);
    }
    return inode_step_key(inode);
}

/* Call after walk_location(). Makes a folder keep, under any path, what links have given it. */
PK_FUNCTION int folder_pin(struct scratch *scratch, __u64 inode, __u32 limit)
{
    return !scratch || !scratch->linked.found.count ||
           step_add_all(scratch, inode_step_register(inode), &scratch->linked.found, limit);
}

PK_FUNCTION int link_note_above(struct scratch *scratch, __u64 key)
{
    const struct pk_entry *entry = scratch ? pk_find(scratch->match.policy, key) : NULL;

    if (entry && entry->guard.action == PK_ACTION_DENY && entry->guard.access & PK_ACCESS_WRITE)
        pk_set_add(&scratch->link.above, pk_above_key(entry->guard.rule));
    return 0;
}

PK_FUNCTION int is_explicit_node(pk_policy policy, __u64 node)
{
    return (pk_node_flags(policy, node) & (PK_NODE_OPEN_ENDED | PK_NODE_TO_GUARD)) ==
           PK_NODE_TO_GUARD;
}

PK_FUNCTION int is_lifted_guard(const struct scratch *scratch, __u64 node, __u32 index)
{
    const struct pk_entry *item =
        scratch ? pk_find(scratch->match.policy, pk_key(PK_KEY_GUARD_ITEM, node, index)) : NULL;

    return item && !pk_set_holds(&scratch->match.guards, item->item);
}

PK_FUNCTION int link_carry_node(struct scratch *scratch, __u64 key)
{
    if (!scratch)
        return 0;
    if (is_above_key(key))
        return pk_set_add(&scratch->link.above, key);
    const struct pk_entry *entry = pk_find(scratch->match.policy, key);
    __u32 flags = entry ? entry->node.flags : 0;

    if (!entry || flags & PK_NODE_ANYWHERE || !(flags & PK_NODE_TO_GUARD))
        return 0;
    /* In a large tree any link could lead to a name after `**`, so the scan handles those. */
    if (flags & PK_NODE_DEEP && !scratch->link.named && !scratch->linked.found.count)
        return 0;
    /* A node without children contributes only its guards, which are carried separately. */
    if (!(flags & PK_NODE_HAS_NAMES) && !entry->node.shapes)
        return 0;
    /* If the link is excepted from a guard of the node, carrying the node would restore it. */
    for (__u32 i = 0; i < PK_SET_MAX && i < entry->node.guards; i++) {
        if (is_lifted_guard(scratch, key, i))
            return 0;
    }
    scratch->link.denies_below |= (flags & (PK_NODE_TO_DENY | PK_NODE_DEEP)) == PK_NODE_TO_DENY;
    entry = pk_find(scratch->match.policy, pk_key(PK_KEY_BELOW, key, PK_ACCESS_WRITE));
    if (entry)
        link_note_above(scratch, entry->item);
    return pk_set_add(&scratch->link.keys, key);
}

PK_FUNCTION int is_anywhere_guard(const struct scratch *scratch, __u64 node, __u64 key, __u64 rule)
{
    return scratch && pk_key(PK_KEY_GUARD, node, rule) == key &&
           pk_node_flags(scratch->match.policy, node) & PK_NODE_ANYWHERE;
}

/* A pattern that starts with `**` guards a file's own names only, so its guard is not carried. */
PK_FUNCTION int link_carry_guard(struct scratch *scratch, __u64 key)
{
    const struct pk_entry *entry = scratch ? pk_find(scratch->match.policy, key) : NULL;

    if (!entry || !is_worth_following(&entry->guard))
        return 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->match.nodes.count; i++) {
        if (is_anywhere_guard(scratch, scratch->match.nodes.keys[i], key, entry->guard.rule))
            return 0;
    }
    scratch->link.guarded = 1;
    link_note_above(scratch, key);
    return pk_set_add(&scratch->link.keys, key);
}

PK_FUNCTION int link_carry_step(struct scratch *scratch, __u64 key)
{
    return scratch && is_step_key(key) && pk_set_add(&scratch->link.keys, key);
}

/* Call after walk_location() for a link. Collects and counts the keys that its target inherits. */
PK_FUNCTION int link_carry(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct link_scratch *link = &scratch->link;

    pk_set_clear(&link->keys);
    pk_set_clear(&link->above);
    link->named = link->guarded = link->denies_below = 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->match.nodes.count; i++)
        link->named |= is_explicit_node(scratch->match.policy, scratch->match.nodes.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->match.nodes.count; i++)
        link_carry_node(scratch, scratch->match.nodes.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->match.guards.count; i++)
        link_carry_guard(scratch, scratch->match.guards.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->linked.found.count; i++)
        link_carry_step(scratch, scratch->linked.found.keys[i]);
    link->denies_below |= !link->guarded && scratch->linked.found.count;
    return (int)link->keys.count;
}

/* The step of a link's own inode holds the keys with which a scan has followed the link. */
PK_FUNCTION int link_is_scanned_with(struct scratch *scratch, __u64 step, __u64 key)
{
    const struct pk_label *label = scratch ? step_find(scratch, step) : NULL;

    for (int i = 0; label && i < PK_SET_MAX; i++) {
        if (label->keys[i] == key)
            return 1;
    }
    return 0;
}

PK_FUNCTION int link_is_scanned(struct scratch *scratch, __u64 inode)
{
    __u64 step = inode_step_key(inode);

    for (__u32 i = 0; scratch && i < PK_SET_MAX && i < scratch->link.keys.count; i++) {
        if (!link_is_scanned_with(scratch, step, scratch->link.keys.keys[i]))
            return 0;
    }
    return 1;
}

PK_STEP link_climb(__u64 turn, void *context)
{
    struct link_scratch *link = &scratch_of(context)->link;

    if (link->folder.dentry == link->root)
        return 1;
    enum climb climb = location_climb(&link->folder);

    /* Without a mount, the parent of a filesystem's root is unknown. */
    link->unknown |= climb == CLIMB_TOP && !link->folder.mount;
    return climb != CLIMB_MOUNT;
}

PK_FUNCTION int link_take_name(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct link_scratch *link = &scratch->link;
    const struct pk_name *name = &scratch->match.name;
    __u64 word = name->size < 8 ? name->words[0] & ((1ULL << name->size * 8) - 1) : 0;

    if (!name->size || word == WORD("."))
        return 0;
    if (word == WORD("..")) {
        /* If a name precedes "..", that name may be a symlink, so the result is unknown. */
        link->unknown |= link->count;
        scratch_loop(scratch, PK_DEPTH_MAX, link_climb);
        return 0;
    }
    link->unknown |= link->count == LINK_NAMES_MAX;
    link->words[pk_index(link->count, LINK_NAMES_MAX)] = word;
    link->hashes[pk_index(link->count, LINK_NAMES_MAX)] =
        pk_hash_name(&scratch->match.hasher, name);
    link->count++;
    return 0;
}

PK_STEP link_target_byte(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct pk_name *name = &scratch->match.name;

    if (pathname_take_byte(scratch, turn))
        return 0;
    link_take_name(scratch);
    name->size = 0;
    return 0;
}

/*
 * Whether the link's target should be left unguarded. People disable shell history and systemd
 * units with a link to /dev/null. A guarded tree may also contain a link to installed software,
 * which the scan skips too.
 */
PK_FUNCTION int link_is_harmless(const struct scratch *scratch)
{
    if (!scratch || !scratch->link.count)
        return 0;
    const struct link_scratch *link = &scratch->link;
    __u64 top = link->folder.dentry == link->root ? link->words[0] : 0;
    __u64 second = link->count > 1 ? link->words[1] : 0;

    if (top == WORD("proc") || top == WORD("sys") || (top == WORD("dev") && second != WORD("shm")))
        return 1;
    if (link->named || !link->guarded)
        return 0;
    if (top == WORD("usr") || top == WORD("lib") || top == WORD("lib64") || top == WORD("bin") ||
        top == WORD("sbin") || (top == WORD("nix") && second == WORD("store")))
        return 1;
    return link->count > 1 ? link->words[pk_index(link->count - 2, LINK_NAMES_MAX)] == WORD("bin")
                           : dentry_is(link->folder.dentry, "bin");
}

PK_STEP link_store_name(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct link_scratch *link = &scratch->link;

    link->step = step_key(link->step, link->hashes[pk_index(turn, LINK_NAMES_MAX)]);
    link->no_room |= !step_add_all(scratch, link->step, &link->above, STEP_ABOVE_MAX);
    return 0;
}

/*
 * Stores a link's steps. Call after link_carry(), with the link's target in scratch->name. `root`
 * is the address of the struct path that "/" refers to. Returns an enum link_result.
 */
PK_FUNCTION int link_store(struct scratch *scratch, const struct location *location, __u64 root)
{
    if (!scratch || !location || !scratch->name_size)
        return LINK_UNKNOWN;
    struct link_scratch *link = &scratch->link;

    link->root = KPOINTER(path, root, dentry);
    link->folder = (struct location){KPOINTER(dentry, location->dentry, d_parent), location->mount};
    if (scratch->name[0] == '/')
        link->folder.dentry = link->root;
    link->count = link->unknown = scratch->match.name.size = 0;
    scratch_loop(scratch, scratch->name_size + 1, link_target_byte);
    if (link->unknown)
        return LINK_UNKNOWN;
    if (link_is_harmless(scratch))
        return LINK_FOLLOWED;
    link->step = inode_step_register(KPOINTER(dentry, link->folder.dentry, d_inode));
    link->no_room = !step_add(scratch, link->step, 0, PK_SET_MAX);
    scratch_loop(scratch, link->count, link_store_name);
    return step_add_all(scratch, link->step, &link->keys, PK_SET_MAX) && !link->no_room
               ? LINK_FOLLOWED
               : LINK_NO_ROOM;
}

PK_INLINE void link_count_loss(void)
{
    struct pk_globals *shared = globals_of();

    if (shared)
        __sync_fetch_and_add(&shared->labels_lost, 1);
}
