/* Storing the body of a symbolic link as steps (lib/step.h), so that its target is guarded. */
#pragma once

#include "lib/follow.h"

/* Keys of these kinds only add to what a step does, so they must leave room for the others. */
#define STEP_ABOVE_MAX 4
#define STEP_PINNED_MAX 6

enum link_result {
    LINK_FOLLOWED, /* or it needed no steps */
    LINK_UNKNOWN,  /* the body alone does not say where it leads */
    LINK_NO_ROOM,
};

/* Adds a key to a step, which is made if need be, unless it holds `limit` keys. Gives 0 if full. */
PK_FUNCTION int step_add(struct work *work, __u64 step, __u64 key, __u32 limit)
{
    if (!work)
        return 0;
    struct pk_label_key where = step_map_key(step, work->match.image);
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

PK_FUNCTION int step_add_all(struct work *work, __u64 step, const struct pk_set *keys, __u32 limit)
{
    if (!keys)
        return 0;
    int added = step_add(work, step, 0, limit);

    for (__u32 i = 0; i < PK_SET_MAX && i < keys->count; i++)
        added &= step_add(work, step, keys->keys[i], limit);
    return added && !keys->overflowed;
}

PK_FUNCTION __u64 anchor_announce(__u64 inode)
{
    struct pk_globals *shared = globals_of();
    __u64 bit;

    if (shared) {
        __u64 *word = filter_word(shared, anchor_number(inode), &bit);

        __sync_fetch_and_or(word, bit);
    }
    return anchor_key(inode);
}

/* After walk_place(): a folder keeps what links gave it there, wherever it is seen later. */
PK_FUNCTION int folder_pin(struct work *work, __u64 inode, __u32 limit)
{
    return !work || !work->linked.found.count ||
           step_add_all(work, anchor_announce(inode), &work->linked.found, limit);
}

PK_FUNCTION int link_note_above(struct work *work, __u64 key)
{
    const struct pk_entry *entry = work ? pk_find(work->match.image, key) : NULL;

    if (entry && entry->guard.action == PK_ACTION_DENY && entry->guard.access & PK_ACCESS_WRITE)
        pk_set_add(&work->link.above, pk_above_key(entry->guard.rule));
    return 0;
}

PK_FUNCTION int is_spelled_node(pk_image image, __u64 node)
{
    return (pk_node_flags(image, node) & (PK_NODE_OPEN_ENDED | PK_NODE_TO_GUARD)) ==
           PK_NODE_TO_GUARD;
}

PK_FUNCTION int is_lifted_guard(const struct work *work, __u64 node, __u32 index)
{
    const struct pk_entry *item =
        work ? pk_find(work->match.image, pk_key(PK_KEY_GUARD_ITEM, node, index)) : NULL;

    return item && !pk_set_holds(&work->match.guards, item->item);
}

PK_FUNCTION int link_carry_node(struct work *work, __u64 key)
{
    if (!work)
        return 0;
    if (is_above_key(key))
        return pk_set_add(&work->link.above, key);
    const struct pk_entry *entry = pk_find(work->match.image, key);
    __u32 flags = entry ? entry->node.flags : 0;

    if (!entry || flags & PK_NODE_ANYWHERE || !(flags & PK_NODE_TO_GUARD))
        return 0;
    /* Any link in a large tree may lead to a name after `**`. Those are left to the scan. */
    if (flags & PK_NODE_DEEP && !work->link.named && !work->linked.found.count)
        return 0;
    /* A node with no children has only its guards to give. */
    if (!(flags & PK_NODE_HAS_NAMES) && !entry->node.shapes)
        return 0;
    /* At the target, the node would bring back a guard that an exception lifts from the link. */
    for (__u32 i = 0; i < PK_SET_MAX && i < entry->node.guards; i++) {
        if (is_lifted_guard(work, key, i))
            return 0;
    }
    work->link.denies_below |= (flags & (PK_NODE_TO_DENY | PK_NODE_DEEP)) == PK_NODE_TO_DENY;
    entry = pk_find(work->match.image, pk_key(PK_KEY_BELOW, key, PK_ACCESS_WRITE));
    if (entry)
        link_note_above(work, entry->item);
    return pk_set_add(&work->link.keys, key);
}

PK_FUNCTION int is_anywhere_guard(const struct work *work, __u64 node, __u64 key, __u64 rule)
{
    return work && pk_key(PK_KEY_GUARD, node, rule) == key &&
           pk_node_flags(work->match.image, node) & PK_NODE_ANYWHERE;
}

/* A pattern that starts with `**` is about a file's own names, not a link's. */
PK_FUNCTION int link_carry_guard(struct work *work, __u64 key)
{
    const struct pk_entry *entry = work ? pk_find(work->match.image, key) : NULL;

    if (!entry || !is_worth_following(&entry->guard))
        return 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < work->match.nodes.count; i++) {
        if (is_anywhere_guard(work, work->match.nodes.keys[i], key, entry->guard.rule))
            return 0;
    }
    work->link.guarded = 1;
    link_note_above(work, key);
    return pk_set_add(&work->link.keys, key);
}

PK_FUNCTION int link_carry_step(struct work *work, __u64 key)
{
    return work && is_step_key(key) && pk_set_add(&work->link.keys, key);
}

/* After walk_place() for a link: finds the keys that its target inherits, and gives how many. */
PK_FUNCTION int link_carry(struct work *work)
{
    if (!work)
        return 0;
    struct link_work *link = &work->link;

    pk_set_clear(&link->keys);
    pk_set_clear(&link->above);
    link->named = link->guarded = link->denies_below = 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < work->match.nodes.count; i++)
        link->named |= is_spelled_node(work->match.image, work->match.nodes.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < work->match.nodes.count; i++)
        link_carry_node(work, work->match.nodes.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < work->match.guards.count; i++)
        link_carry_guard(work, work->match.guards.keys[i]);
    for (__u32 i = 0; i < PK_SET_MAX && i < work->linked.found.count; i++)
        link_carry_step(work, work->linked.found.keys[i]);
    link->denies_below |= !link->guarded && work->linked.found.count;
    return (int)link->keys.count;
}

/* A link's own anchor holds the keys with which a scan has followed it. */
PK_FUNCTION int link_is_scanned_with(struct work *work, __u64 anchor, __u64 key)
{
    const struct pk_label *label = work ? step_find(work, anchor) : NULL;

    for (int i = 0; label && i < PK_SET_MAX; i++) {
        if (label->keys[i] == key)
            return 1;
    }
    return 0;
}

PK_FUNCTION int link_is_scanned(struct work *work, __u64 inode)
{
    __u64 anchor = anchor_key(inode);

    for (__u32 i = 0; work && i < PK_SET_MAX && i < work->link.keys.count; i++) {
        if (!link_is_scanned_with(work, anchor, work->link.keys.keys[i]))
            return 0;
    }
    return 1;
}

PK_STEP link_climb(__u64 turn, void *context)
{
    struct link_work *link = &work_of(context)->link;

    (void)turn;
    if (link->folder.dentry == link->root)
        return 1;
    enum climb climb = place_climb(&link->folder);

    /* Without a mount, nothing says what is above a filesystem. */
    link->unknown |= climb == CLIMB_TOP && !link->folder.mount;
    return climb != CLIMB_MOUNT;
}

PK_FUNCTION int link_take_name(struct work *work)
{
    if (!work)
        return 0;
    struct link_work *link = &work->link;
    const struct pk_name *name = &work->match.name;
    __u64 word = name->size < 8 ? name->words[0] & ((1ULL << name->size * 8) - 1) : 0;

    if (!name->size || word == WORD("."))
        return 0;
    if (word == WORD("..")) {
        /* The name before it may be a link. */
        link->unknown |= link->count;
        work_loop(work, PK_DEPTH_MAX, link_climb);
        return 0;
    }
    link->unknown |= link->count == LINK_NAMES_MAX;
    link->words[pk_index(link->count, LINK_NAMES_MAX)] = word;
    link->hashes[pk_index(link->count, LINK_NAMES_MAX)] = pk_hash_name(&work->match.hasher, name);
    link->count++;
    return 0;
}

PK_STEP link_spelling(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct pk_name *name = &work->match.name;

    if (spelling_take_byte(work, turn))
        return 0;
    link_take_name(work);
    name->size = 0;
    return 0;
}

/*
 * History and units are switched off with a link to /dev/null. And a guarded tree may hold a link
 * to installed software, which policy/scan.c leaves alone too.
 */
PK_FUNCTION int link_is_harmless(const struct work *work)
{
    if (!work || !work->link.count)
        return 0;
    const struct link_work *link = &work->link;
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
    struct work *work = work_of(context);
    struct link_work *link = &work->link;

    link->step = step_key(link->step, link->hashes[pk_index(turn, LINK_NAMES_MAX)]);
    link->no_room |= !step_add_all(work, link->step, &link->above, STEP_ABOVE_MAX);
    return 0;
}

/*
 * After link_carry(), with the link's body in w->name: stores its steps. `root` is the address of
 * the struct path that "/" stands for. Gives an enum link_result.
 */
PK_FUNCTION int link_store(struct work *work, const struct place *place, __u64 root)
{
    if (!work || !place || !work->name_size)
        return LINK_UNKNOWN;
    struct link_work *link = &work->link;

    link->root = KPOINTER(path, root, dentry);
    link->folder = (struct place){KPOINTER(dentry, place->dentry, d_parent), place->mount};
    if (work->name[0] == '/')
        link->folder.dentry = link->root;
    link->count = link->unknown = work->match.name.size = 0;
    work_loop(work, work->name_size + 1, link_spelling);
    if (link->unknown)
        return LINK_UNKNOWN;
    if (link_is_harmless(work))
        return LINK_FOLLOWED;
    link->step = anchor_announce(KPOINTER(dentry, link->folder.dentry, d_inode));
    link->no_room = !step_add(work, link->step, 0, PK_SET_MAX);
    work_loop(work, link->count, link_store_name);
    return step_add_all(work, link->step, &link->keys, PK_SET_MAX) && !link->no_room ? LINK_FOLLOWED
                                                                                     : LINK_NO_ROOM;
}

/* Has the collector announce that a label or a step found no room. */
PK_INLINE void link_count_loss(void)
{
    struct pk_globals *shared = globals_of();

    if (shared)
        __sync_fetch_and_add(&shared->labels_lost, 1);
}
