/*
 * Keeps labels true as anyone renames, links and deletes. It goes by paths within a filesystem
 * alone, since any user can mount anything at any visible path in a namespace of their own.
 */
#pragma once

#include "lib/follow.h"

#define FOLDER_MOVE_NS 1000000000ULL

PK_INLINE bool is_policy(__u64 policy)
{
    return policy != PK_ZONES_SLOT && pk_header_of(policy);
}

/* A member's call is refused, so the thing keeps its name. An outsider's always goes ahead. */
PK_INLINE void follow_fail(__u64 inode, __u32 policy)
{
    struct pk_globals *shared = globals_of();

    if (!current_member())
        label_lose(inode, policy);
    else if (shared)
        __sync_fetch_and_add(&shared->labels_lost, 1);
}

PK_STEP follow_in_policy(__u64 policy, void *context)
{
    struct work *work = work_of(context);

    if (!is_policy(policy))
        return 0;
    pk_match_open(&work->match, policy);
    walk_place(work, &work->place, 0);
    follow_keep_old(work);
    walk_place(work, &work->new_place, 0);
    /* What guards the old name is not known, as below a folder that lost its label. */
    if (work->old_nodes.overflowed || work->old_guards.overflowed)
        label_lose(work->inode, policy);
    if (!follow_label(work, work->hash)) {
        follow_fail(work->inode, policy);
        work->verdict.outcome = PK_DENIED;
    }
    if (work->hash == FOLLOW_TRUSTED_MOVE)
        follow_release(work);
    return 0;
}

PK_STEP fail_in_policy(__u64 policy, void *inode)
{
    if (is_policy(policy))
        follow_fail(*(__u64 *)inode, policy);
    return 0;
}

/* Gives whether a label could not be stored. */
PK_INLINE bool follow_everywhere(struct dentry *old, struct dentry *new, enum follow kind)
{
    const struct pk_globals *shared = globals_of();
    __u64 inode = address_of(old->d_inode);

    if (!shared)
        return true;
    struct work *work = work_claim();

    if (!work) {
        bpf_loop(shared->policy_end, fail_in_policy, &inode, 0);
        return true;
    }
    work_reset(work, PK_FILE);
    work->place = (struct place){.dentry = address_of(old)};
    work->new_place = (struct place){.dentry = address_of(new)};
    work->inode = inode;
    work->hash = kind;
    work_loop(work, shared->policy_end, follow_in_policy);
    bool failed = is_denied(work);

    work_release(work);
    return failed;
}

LSM_HOOK(inode_rename, follow_rename, struct inode *old_folder, struct dentry *old,
         struct inode *new_folder, struct dentry *new)
{
    struct pk_globals *shared = globals_of();
    bool member = current_member() != NULL;
    enum follow kind = member ? FOLLOW_MOVE : FOLLOW_TRUSTED_MOVE;

    if (shared && inode_type(address_of(old->d_inode)) == S_IFDIR) {
        /* No hook runs after the rename, so the cache stays off until it must be over. */
        shared->unsettled = bpf_ktime_get_ns() + FOLDER_MOVE_NS;
        epoch_advance();
        kind = FOLLOW_FOLDER;
    }
    return follow_everywhere(old, new, kind) && member ? -ENOSPC : 0;
}

LSM_HOOK(inode_link, follow_link, struct dentry *old, struct inode *folder, struct dentry *new)
{
    return follow_everywhere(old, new, FOLLOW_LINK) && current_member() ? -ENOSPC : 0;
}

PK_STEP forget_in_policy(__u64 policy, void *context)
{
    struct pk_label_key *key = context;
    struct pk_globals *shared = globals_of();

    key->policy = policy;
    if (shared && bpf_map_delete_elem(&labels, key) == 0)
        __sync_fetch_and_add(&shared->labels[pk_index(policy, PK_POLICIES_MAX)], -1);
    return 0;
}

LSM_HOOK(inode_free_security, on_inode_free, struct inode *inode)
{
    const struct pk_globals *shared = globals_of();
    struct pk_label_key key = {0};

    if ((inode->i_mode & S_IFMT) == S_IFDIR)
        folder_life_end(address_of(inode));
    if (!shared || inode->i_nlink || !may_be_labelled(inode->i_ino))
        return 0;
    label_key_set(&key, address_of(inode), 0);
    bpf_loop(shared->policy_end, forget_in_policy, &key, 0);
    return 0;
}
