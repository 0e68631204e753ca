/*
 * lsm: keeps labels up to date when any task renames, links or deletes a file. It uses only paths
 * within a filesystem, because in their own mount namespace any user can mount anything at any
 * path.
 */
#pragma once

#include "hooks/lsm_link.h"

/* How long caching stays off after a rename whose completion cannot be tracked. */
#define UNTRACKED_MOVE_NS (3600 * FOLDER_MOVE_NS)

/*
 * Handles a label that could not be stored. A member's call is refused, so the file keeps its name.
 * An outsider's call always proceeds, so the inode is marked as having lost its label.
 */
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

/* A link's target can resolve differently from its new folder, so its scan result is stale. */
PK_FUNCTION int link_forget_scan(__u64 inode, __u32 policy)
{
    struct pk_label_key key = step_map_key(inode_step_key(inode), policy);

    return label_forget(&key, policy);
}

/* Call with the matcher on the new name. A folder or a hard-linked file may need a scan. */
PK_INLINE void follow_new_name(struct scratch *scratch)
{
    __u16 type = inode_type(scratch->inode);

    if (type == S_IFLNK) {
        link_forget_scan(scratch->inode, scratch->match.policy);
        link_at_new_name(scratch);
    } else if ((type == S_IFDIR || KREAD(inode, scratch->inode, i_nlink) > 1) &&
               is_scanned_location(scratch)) {
        scan_request(scratch);
    }
}

PK_STEP follow_in_policy(__u64 policy, void *context)
{
    struct scratch *scratch = scratch_of(context);

    if (!is_policy(policy))
        return 0;
    pk_match_open(&scratch->match, policy);
    walk_location(scratch, &scratch->location, 0);
    bool pinned = scratch->hash != FOLLOW_FOLDER || folder_pin(scratch, scratch->inode, PK_SET_MAX);

    follow_keep_old(scratch);
    walk_location(scratch, &scratch->new_location, 0);
    /* The guards of the old name are unknown, for example below a folder that lost its label. */
    if (scratch->old_nodes.overflowed || scratch->old_guards.overflowed)
        label_lose(scratch->inode, policy);
    if (!follow_label(scratch, scratch->hash) || !pinned) {
        follow_fail(scratch->inode, policy);
        scratch->verdict.outcome = PK_DENIED;
    }
    if (scratch->hash == FOLLOW_TRUSTED_MOVE)
        follow_release(scratch);
    follow_new_name(scratch);
    return 0;
}

PK_STEP fail_in_policy(__u64 policy, void *inode)
{
    if (is_policy(policy))
        follow_fail(*(__u64 *)inode, policy);
    return 0;
}

/* Carries labels to the new name under every policy. Returns true if one could not be stored. */
PK_INLINE bool follow_everywhere(struct dentry *old, struct dentry *new, enum follow kind)
{
    const struct pk_globals *shared = globals_of();
    __u64 inode = address_of(old->d_inode);

    if (!shared)
        return true;
    struct scratch *scratch = scratch_claim();

    if (!scratch) {
        bpf_loop(shared->policy_end, fail_in_policy, &inode, 0);
        return true;
    }
    scratch_reset(scratch, PK_FILE);
    scratch->location = (struct location){.dentry = address_of(old)};
    scratch->new_location = (struct location){.dentry = address_of(new)};
    scratch->inode = inode;
    scratch->hash = kind;
    if (inode_type(inode) == S_IFLNK)
        link_body_read(scratch, scratch->location.dentry);
    scratch_loop(scratch, shared->policy_end, follow_in_policy);
    bool failed = is_denied(scratch);

    scratch_release(scratch);
    return failed;
}

LSM_HOOK(inode_rename, follow_rename, struct inode *old_folder, struct dentry *old,
         struct inode *new_folder, struct dentry *new)
{
    struct pk_globals *shared = globals_of();
    bool member = current_member() != NULL;
    enum follow kind = member ? FOLLOW_MOVE : FOLLOW_TRUSTED_MOVE;

    if (shared && inode_type(address_of(old->d_inode)) == S_IFDIR) {
        /* No hook runs after a rename, so caching stays off until it is seen to be complete. */
        __u64 pause = pending_add(address_of(old_folder)) ? FOLDER_MOVE_NS : UNTRACKED_MOVE_NS;
        __u64 until = bpf_ktime_get_ns() + pause;

        if (until > shared->cache_paused_until)
            shared->cache_paused_until = until;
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
        key = step_map_key(inode_step_key(address_of(inode)), 0);
        bpf_loop(shared->policy_end, forget_in_policy, &key, 0);
    }
    if (!may_be_labelled(inode->i_ino))
        return 0;
    label_key_set(&key, address_of(inode), 0);
    bpf_loop(shared->policy_end, forget_in_policy, &key, 0);
    return 0;
}
