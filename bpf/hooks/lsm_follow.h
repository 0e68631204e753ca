/*
 * Keeps labels true as anyone renames, links and deletes. It goes by paths within a filesystem
 * alone, since any user can mount anything at any visible path in a namespace of their own.
 */
#pragma once

#include "hooks/lsm_link.h"

/* The pause in caching for a rename whose end cannot be seen. */
#define UNTRACKED_MOVE_NS (3600 * FOLDER_MOVE_NS)

/* A member's call is refused, so the thing keeps its name. An outsider's always goes ahead. */
PK_INLINE void follow_fail(__u64 inode, __u32 policy)
{
    struct pk_globals *shared = globals_of();

    if (!current_member())
        label_lose(inode, policy);
    else if (shared)
        __sync_fetch_and_add(&shared->labels_lost, 1);
}

PK_FUNCTION int label_forget(struct pk_label_key *key, __u32 policy)
{
    struct pk_globals *shared = globals_of();

    if (!key || !shared)
        return 0;
    struct pk_label_key copy = *key;

    copy.policy = policy;
    if (bpf_map_delete_elem(&labels, &copy) == 0)
        __sync_fetch_and_add(&shared->labels[pk_index(policy, PK_POLICIES_MAX)], -1);
    return 0;
}

/* A link's body means something else in its new folder, so what a scan found no longer holds. */
PK_FUNCTION int link_forget_scan(__u64 inode, __u32 policy)
{
    struct pk_label_key key = step_map_key(anchor_key(inode), policy);

    return label_forget(&key, policy);
}

/* With the matcher on the new name. A folder may bring links along, and a file its other names. */
PK_INLINE void follow_arrive(struct work *work)
{
    __u16 type = inode_type(work->inode);

    if (type == S_IFLNK) {
        link_forget_scan(work->inode, work->match.image);
        link_arrive(work);
    } else if ((type == S_IFDIR || KREAD(inode, work->inode, i_nlink) > 1) &&
               is_scanned_place(work)) {
        scan_request(work);
    }
}

PK_STEP follow_in_policy(__u64 policy, void *context)
{
    struct work *work = work_of(context);

    if (!is_policy(policy))
        return 0;
    pk_match_open(&work->match, policy);
    walk_place(work, &work->place, 0);
    bool pinned = work->hash != FOLLOW_FOLDER || folder_pin(work, work->inode, PK_SET_MAX);

    follow_keep_old(work);
    walk_place(work, &work->new_place, 0);
    /* What guards the old name is not known, as below a folder that lost its label. */
    if (work->old_nodes.overflowed || work->old_guards.overflowed)
        label_lose(work->inode, policy);
    if (!follow_label(work, work->hash) || !pinned) {
        follow_fail(work->inode, policy);
        work->verdict.outcome = PK_DENIED;
    }
    if (work->hash == FOLLOW_TRUSTED_MOVE)
        follow_release(work);
    follow_arrive(work);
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
    if (inode_type(inode) == S_IFLNK)
        link_body_read(work, work->place.dentry);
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
        /* No hook runs after the rename, so the cache stays off until it is seen to be over. */
        __u64 pause = pending_add(address_of(old_folder)) ? FOLDER_MOVE_NS : UNTRACKED_MOVE_NS;
        __u64 until = bpf_ktime_get_ns() + pause;

        if (until > shared->unsettled)
            shared->unsettled = until;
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
    label_forget(context, policy);
    return 0;
}

LSM_HOOK(inode_free_security, on_inode_free, struct inode *inode)
{
    const struct pk_globals *shared = globals_of();
    struct pk_label_key key = {0};

    if ((inode->i_mode & S_IFMT) == S_IFDIR)
        folder_life_end(address_of(inode));
    if (!shared || inode->i_nlink)
        return 0;
    if ((inode->i_mode & S_IFMT) != S_IFREG && may_be_labelled(~inode->i_ino)) {
        key = step_map_key(anchor_key(address_of(inode)), 0);
        bpf_loop(shared->policy_end, forget_in_policy, &key, 0);
    }
    if (!may_be_labelled(inode->i_ino))
        return 0;
    label_key_set(&key, address_of(inode), 0);
    bpf_loop(shared->policy_end, forget_in_policy, &key, 0);
    return 0;
}
