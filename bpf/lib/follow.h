/* A thing that gets a new name keeps its guards: what the old name gave it becomes its label. */
#pragma once

#include "lib/walk.h"

PK_INLINE void follow_keep_old(struct work *work)
{
    work->old_nodes = work->match.nodes;
    work->old_guards = work->match.guards;
    pk_set_clear(&work->match.guards);
}

PK_INLINE bool is_worth_following(const struct pk_guard *guard)
{
    return guard->action >= PK_ACTION_ALERT || guard->flags & PK_RULE_SECRET;
}

enum follow {
    FOLLOW_FOLDER,
    FOLLOW_MOVE,
    FOLLOW_TRUSTED_MOVE, /* by an outsider, who may put a file where a rule leaves it out */
    FOLLOW_LINK,
};

/* Puts a node or guard of the old name in w->label, unless the new name gives it too. */
PK_FUNCTION int follow_key(struct work *work, __u64 key, __u32 kind)
{
    const struct pk_entry *entry = work ? pk_find(work->match.image, key) : NULL;

    if (!entry)
        return 0;
    if (kind == FOLLOW_FOLDER) {
        if (key == pk_anywhere_key() || pk_set_holds(&work->match.nodes, key) ||
            !(entry->node.flags & (PK_NODE_TO_GUARD | PK_NODE_TO_EXCEPT)))
            return 0;
    } else if (!is_worth_following(&entry->guard) ||
               (kind != FOLLOW_LINK && pk_set_holds(&work->match.guards, key)) ||
               (kind == FOLLOW_TRUSTED_MOVE && pk_match_excepts(&work->match, entry->guard.rule))) {
        return 0;
    }
    work->label.keys[pk_index(work->cursor++, PK_SET_MAX)] = key;
    return 1;
}

PK_FUNCTION int follow_set(struct work *work, const struct pk_set *set, __u32 kind)
{
    for (__u32 i = 0; work && set && i < PK_SET_MAX && i < set->count; i++)
        follow_key(work, set->keys[i], kind);
    return 0;
}

/*
 * With the old name's nodes and guards kept, and the new name's in the matcher: labels w->inode.
 * Gives 0 if it could not.
 */
PK_FUNCTION int follow_label(struct work *work, __u32 kind)
{
    if (!work)
        return 0;
    work->label = (struct pk_label){0};
    work->cursor = 0;
    follow_set(work, kind == FOLLOW_FOLDER ? &work->old_nodes : &work->old_guards, kind);
    /* A file that is linked into a guarded place is guarded under its first name too. */
    if (kind == FOLLOW_LINK)
        follow_set(work, &work->match.guards, kind);
    if (work->cursor > PK_SET_MAX)
        return 0;
    return !work->cursor || label_add(work, work->inode, work->match.image);
}

PK_FUNCTION int follow_is_excepted(const struct work *work, __u64 key)
{
    const struct pk_entry *entry = work && key ? pk_find(work->match.image, key) : NULL;

    return entry && entry->guard.access && pk_match_excepts(&work->match, entry->guard.rule);
}

/* An editor's draft in ~/.ssh is guarded, and stops being so when it is renamed to `config`. */
PK_FUNCTION int follow_release(struct work *work)
{
    struct pk_label *label = work ? label_find(work, work->inode) : NULL;

    if (!label || KREAD(inode, work->inode, i_nlink) > 1)
        return 0;
    for (int i = 0; i < PK_SET_MAX; i++) {
        if (follow_is_excepted(work, label->keys[i]))
            label->keys[i] = 0;
    }
    return 0;
}
