/* Makes guards follow an inode to a new name, by storing the old name's guards as its label. */
#pragma once

#include "lib/walk.h"

PK_INLINE void follow_keep_old(struct scratch *scratch)
{
    scratch->old_nodes = scratch->match.nodes;
    scratch->old_guards = scratch->match.guards;
    pk_set_clear(&scratch->match.guards);
}

PK_INLINE bool is_worth_following(const struct pk_guard *guard)
{
    return guard->action >= PK_ACTION_ALERT || guard->flags & PK_RULE_SECRET;
}

enum follow {
    FOLLOW_FOLDER,
    FOLLOW_MOVE,
    /* A rename by an outsider, who may move a file to a path that a rule excepts. */
    FOLLOW_TRUSTED_MOVE,
    FOLLOW_LINK,
};

/* Adds a node or guard of the old name to scratch->label, unless the new name matches it too. */
PK_FUNCTION int follow_key(struct scratch *scratch, __u64 key, __u32 kind)
{
    const struct pk_entry *entry = scratch ? pk_find(scratch->match.policy, key) : NULL;

    if (!entry)
        return 0;
    if (kind == FOLLOW_FOLDER) {
        if (key == pk_anywhere_key() || pk_set_holds(&scratch->match.nodes, key) ||
            !(entry->node.flags & (PK_NODE_TO_GUARD | PK_NODE_TO_EXCEPT)))
            return 0;
    } else if (!is_worth_following(&entry->guard) ||
               (kind != FOLLOW_LINK && pk_set_holds(&scratch->match.guards, key)) ||
               (kind == FOLLOW_TRUSTED_MOVE &&
                pk_match_excepts(&scratch->match, entry->guard.rule))) {
        return 0;
    }
    scratch->label.keys[pk_index(scratch->cursor++, PK_SET_MAX)] = key;
    return 1;
}

PK_FUNCTION int follow_set(struct scratch *scratch, const struct pk_set *set, __u32 kind)
{
    for (__u32 i = 0; scratch && set && i < PK_SET_MAX && i < set->count; i++)
        follow_key(scratch, set->keys[i], kind);
    return 0;
}

/* Call after follow_keep_old(), with the matcher on the new name. Returns 0 if there is no room. */
PK_FUNCTION int follow_label(struct scratch *scratch, __u32 kind)
{
    if (!scratch)
        return 0;
    scratch->label = (struct pk_label){0};
    scratch->cursor = 0;
    follow_set(scratch, kind == FOLLOW_FOLDER ? &scratch->old_nodes : &scratch->old_guards, kind);
    /* If a file is linked into a guarded path, it becomes guarded under its first name too. */
    if (kind == FOLLOW_LINK)
        follow_set(scratch, &scratch->match.guards, kind);
    if (scratch->cursor > PK_SET_MAX)
        return 0;
    return !scratch->cursor || label_add(scratch, scratch->inode, scratch->match.policy);
}

PK_FUNCTION int follow_is_excepted(const struct scratch *scratch, __u64 key)
{
    const struct pk_entry *entry = scratch && key ? pk_find(scratch->match.policy, key) : NULL;

    return entry && entry->guard.access && pk_match_excepts(&scratch->match, entry->guard.rule);
}

/* Drops the guards that the new name is excepted from, as when ~/.ssh/tmp becomes ~/.ssh/config. */
PK_FUNCTION int follow_release(struct scratch *scratch)
{
    struct pk_label *label = scratch ? label_find(scratch, scratch->inode) : NULL;

    if (!label || KREAD(inode, scratch->inode, i_nlink) > 1)
        return 0;
    for (int i = 0; i < PK_SET_MAX; i++) {
        if (follow_is_excepted(scratch, label->keys[i]))
            label->keys[i] = 0;
    }
    return 0;
}
