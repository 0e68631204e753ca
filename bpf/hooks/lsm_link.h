/*
 * lsm: keeps the steps of symbolic links up to date without the collector. Steps are stored when a
 * link is created at or moved to a path that leads to a guard, and again when a member follows the
 * link. The second case covers a link that existed before its path was guarded.
 */
#pragma once

#include "lib/link.h"
#include "lib/open.h"
#include "lib/syscall.h"

/*
 * Only some filesystems keep a link's target where a BPF program can read it. A link is usually
 * renamed into place just after it is created, so recent targets are cached by the folder entry
 * that they were created at.
 */
struct link_body {
    char bytes[256];
};

LRU_MAP(link_bodies, struct link_body, 1024);

PK_INLINE __u64 link_body_key(__u64 dentry)
{
    return pk_mix(KPOINTER(dentry, dentry, d_parent), KREAD(dentry, dentry, d_name.hash));
}

PK_FUNCTION int link_body_keep(__u64 dentry, __u64 text)
{
    struct link_body body = {0};
    __u64 key = link_body_key(dentry);

    if (bpf_probe_read_kernel_str(body.bytes, sizeof(body), (void *)text) == sizeof(body))
        body.bytes[0] = '\0';
    bpf_map_update_elem(&link_bodies, &key, &body, BPF_ANY);
    return 0;
}

/* Reads the target of a link that gets a new name into scratch->name, left empty if unknown. */
PK_FUNCTION int link_body_read(struct scratch *scratch, __u64 dentry)
{
    __u64 key = link_body_key(dentry);
    const struct link_body *body = bpf_map_lookup_elem(&link_bodies, &key);

    if (!scratch)
        return 0;
    name_read(scratch, KPOINTER(inode, KPOINTER(dentry, dentry, d_inode), i_link), false);
    if (!scratch->name_size && body)
        name_read(scratch, address_of(body), false);
    bpf_map_delete_elem(&link_bodies, &key);
    return 0;
}

PK_INLINE bool is_policy(__u64 policy)
{
    return policy != PK_ZONES_SLOT && pk_header_of(policy);
}

PK_FUNCTION int is_scanned_node(pk_policy policy, __u64 node)
{
    return (pk_node_flags(policy, node) & (PK_NODE_SCANNED | PK_NODE_ANYWHERE)) == PK_NODE_SCANNED;
}

/* Call after walk_location(). Whether a scan for the current policy could find more below there. */
PK_FUNCTION int is_scanned_location(const struct scratch *scratch)
{
    for (__u32 i = 0; scratch && i < PK_SET_MAX && i < scratch->match.nodes.count; i++) {
        if (is_scanned_node(scratch->match.policy, scratch->match.nodes.keys[i]))
            return 1;
    }
    return scratch && scratch->linked.found.count;
}

/* Asks the collector for a scan of the current policy once the change at new_location is done. */
PK_FUNCTION int scan_request(const struct scratch *scratch)
{
    struct pk_globals *shared = globals_of();
    __u32 nothing = 0;

    if (!scratch || !shared)
        return 0;
    pending_add(
        KPOINTER(dentry, KPOINTER(dentry, scratch->new_location.dentry, d_parent), d_inode));
    __sync_fetch_and_add(&shared->scans_asked[pk_index(scratch->match.policy, PK_POLICIES_MAX)], 1);
    bpf_ringbuf_output(&scan_bell, &nothing, sizeof(nothing), 0);
    return 0;
}

/* Call after walk_location() for a link's new_location, with its target in scratch->name. */
PK_INLINE void link_at_new_name(struct scratch *scratch)
{
    bool scanned = is_scanned_location(scratch);

    if (link_carry(scratch) && link_store(scratch, &scratch->new_location,
                                          task_root(bpf_get_current_task())) == LINK_NO_ROOM)
        link_count_loss();
    if (scanned || scratch->link.keys.count)
        scan_request(scratch);
}

PK_STEP symlink_in_policy(__u64 policy, void *context)
{
    struct scratch *scratch = scratch_of(context);

    if (!is_policy(policy))
        return 0;
    pk_match_open(&scratch->match, policy);
    walk_location(scratch, &scratch->new_location, 0);
    link_at_new_name(scratch);
    return 0;
}

LSM_HOOK(inode_symlink, follow_symlink, struct inode *folder, struct dentry *dentry,
         const char *body)
{
    const struct pk_globals *shared = globals_of();
    struct scratch *scratch = shared ? scratch_claim() : NULL;

    link_body_keep(address_of(dentry), address_of(body));
    if (!scratch) {
        link_count_loss();
        return 0;
    }
    scratch_reset(scratch, PK_FILE);
    scratch->new_location = (struct location){.dentry = address_of(dentry)};
    name_read(scratch, address_of(body), false);
    scratch_loop(scratch, shared->policy_end, symlink_in_policy);
    scratch_release(scratch);
    return 0;
}

PK_INLINE bool awaits_scan(__u32 policy)
{
    const struct pk_globals *shared = globals_of();
    __u64 index = pk_index(policy, PK_POLICIES_MAX);

    return !shared || shared->scans_asked[index] != shared->scans_done[index];
}

/*
 * Call after walk_location() for the link that a member is following. Returns 0 if the target may
 * lack the link's guards. If a scan has skipped the link, as on a network mount, the link is
 * guarded only by its own name.
 */
PK_FUNCTION int link_is_safe(struct scratch *scratch)
{
    if (!scratch || !link_carry(scratch))
        return 1;
    name_read(scratch, KPOINTER(inode, scratch->inode, i_link), false);
    /* Each sandbox has its own root, so storing an absolute target again would add more steps. */
    if ((!scratch->name_size || scratch->name[0] == '/') &&
        link_is_scanned(scratch, scratch->inode))
        return 1;
    int result = link_store(scratch, &scratch->location, task_root(scratch->task));

    if (result == LINK_UNKNOWN)
        return !awaits_scan(scratch->match.policy) || link_is_scanned(scratch, scratch->inode);
    return result == LINK_FOLLOWED;
}

/* Returns the access that the system call which is following a link may make to the target. */
PK_FUNCTION int link_access(__u64 task)
{
    switch (task_call(task)) {
    case CALL_OPEN:
        return open_access(task_argument(task, 1) & ~OPEN_FOR_EXEC);
    case CALL_OPENAT:
        return open_access(task_argument(task, 2) & ~OPEN_FOR_EXEC);
    case CALL_EXEC:
        return PK_ACCESS_READ | PK_ACCESS_EXEC;
    case CALL_STAT:
        return PK_ACCESS_READ;
    default:
        return PK_ACCESS_READ | PK_ACCESS_WRITE;
    }
}

PK_INLINE int link_denied(struct scratch *scratch, const struct pk_member *member, __u64 dentry,
                          __u64 mount, __u64 hash)
{
    scratch->location = (struct location){dentry, mount};
    scratch->inode = KPOINTER(dentry, dentry, d_inode);
    scratch->hash = hash;
    for_each_layer (scratch) {
        walk_location(scratch, &scratch->location, 0);
        if (link_is_safe(scratch))
            continue;
        scratch->hash = 0;
        lift_guarded_path(scratch, &scratch->location);
        scratch->record.detail.file.access = link_access(scratch->task);
        layer_decide(scratch, scratch->record.detail.file.access);
        if (scratch->link.denies_below)
            pk_deny_at_limit(&scratch->question, &scratch->verdict);
    }
    if (scratch->hash && scratch->epoch && !may_move_unseen(dentry))
        cache_put(scratch->hash);
    if (scratch->verdict.outcome < PK_WOULD_DENY)
        return 0;
    scratch->record.detail.file.op = PK_FILE_OPEN;
    scratch->record.detail.file.inode = KREAD(inode, scratch->inode, i_ino);
    scratch->record.detail.file.mode = S_IFLNK;
    open_report(scratch, member->program);
    return is_denied(scratch);
}

PK_INLINE int check_link(struct dentry *link, const struct inode *inode)
{
    const struct pk_member *member = current_member();

    if (!member)
        return 0;
    __u64 dentry = address_of(link);
    __u64 lookup = task_lookup(bpf_get_current_task());
    __u64 mount = mount_of(KPOINTER(nameidata, lookup, path.mnt));
    __u64 folder = folder_life(KPOINTER(dentry, KPOINTER(dentry, dentry, d_parent), d_inode));
    __u64 hash = open_hash(member, folder, mount + (mount_changes(mount) << 32), link->d_name.hash,
                           inode_hash(inode->i_ino, inode->i_generation, inode->i_sb->s_dev), 0);

    if (cache_has(hash))
        return 0;
    return EVALUATE(member, PK_FILE, link_denied(scratch, member, dentry, mount, hash)) ? -EPERM
                                                                                        : 0;
}
