/*
 * Keeps the steps of symbolic links true with no help from the collector. A link is followed as it
 * arrives at a place that leads to a guard, and again when a member goes through it. The second
 * covers a link that was there before its place mattered.
 */
#pragma once

#include "lib/link.h"
#include "lib/open.h"
#include "lib/syscall.h"

/*
 * Only some filesystems keep a link's body where a program can read it. A link is mostly renamed
 * into place just after it is made, so the latest bodies are kept, by the entry they were made at.
 */
struct link_body {
    char bytes[256];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct link_body));
} link_bodies SEC(".maps");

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

/* Reads the body of a link that is getting a new name into w->name, which is empty if it cannot. */
PK_FUNCTION int link_body_read(struct work *work, __u64 dentry)
{
    __u64 key = link_body_key(dentry);
    const struct link_body *body = bpf_map_lookup_elem(&link_bodies, &key);

    if (!work)
        return 0;
    name_read(work, KPOINTER(inode, KPOINTER(dentry, dentry, d_inode), i_link), false);
    if (!work->name_size && body)
        name_read(work, address_of(body), false);
    bpf_map_delete_elem(&link_bodies, &key);
    return 0;
}

PK_INLINE bool is_policy(__u64 policy)
{
    return policy != PK_ZONES_SLOT && pk_header_of(policy);
}

PK_FUNCTION int is_scanned_node(pk_image image, __u64 node)
{
    return (pk_node_flags(image, node) & (PK_NODE_SCANNED | PK_NODE_ANYWHERE)) == PK_NODE_SCANNED;
}

/* After walk_place(): whether a scan of the open policy could find more below that place. */
PK_FUNCTION int is_scanned_place(const struct work *work)
{
    for (__u32 i = 0; work && i < PK_SET_MAX && i < work->match.nodes.count; i++) {
        if (is_scanned_node(work->match.image, work->match.nodes.keys[i]))
            return 1;
    }
    return work && work->linked.found.count;
}

/* Has the open policy scanned again, once the change to the folder of w->new_place is made. */
PK_FUNCTION int scan_request(const struct work *work)
{
    struct pk_globals *shared = globals_of();
    __u32 nothing = 0;

    if (!work || !shared)
        return 0;
    pending_add(KPOINTER(dentry, KPOINTER(dentry, work->new_place.dentry, d_parent), d_inode));
    __sync_fetch_and_add(&shared->scans_asked[pk_index(work->match.image, PK_POLICIES_MAX)], 1);
    bpf_ringbuf_output(&scan_bell, &nothing, sizeof(nothing), 0);
    return 0;
}

/* After walk_place() for w->new_place, where a link with the body in w->name arrives. */
PK_INLINE void link_arrive(struct work *work)
{
    bool scanned = is_scanned_place(work);

    if (link_carry(work) &&
        link_store(work, &work->new_place, task_root(bpf_get_current_task())) == LINK_NO_ROOM)
        link_count_loss();
    if (scanned || work->link.keys.count)
        scan_request(work);
}

PK_STEP symlink_in_policy(__u64 policy, void *context)
{
    struct work *work = work_of(context);

    if (!is_policy(policy))
        return 0;
    pk_match_open(&work->match, policy);
    walk_place(work, &work->new_place, 0);
    link_arrive(work);
    return 0;
}

LSM_HOOK(inode_symlink, follow_symlink, struct inode *folder, struct dentry *dentry,
         const char *body)
{
    const struct pk_globals *shared = globals_of();
    struct work *work = shared ? work_claim() : NULL;

    link_body_keep(address_of(dentry), address_of(body));
    if (!work) {
        link_count_loss();
        return 0;
    }
    work_reset(work, PK_FILE);
    work->new_place = (struct place){.dentry = address_of(dentry)};
    name_read(work, address_of(body), false);
    work_loop(work, shared->policy_end, symlink_in_policy);
    work_release(work);
    return 0;
}

PK_INLINE bool awaits_scan(__u32 policy)
{
    const struct pk_globals *shared = globals_of();
    __u64 index = pk_index(policy, PK_POLICIES_MAX);

    return !shared || shared->scans_asked[index] != shared->scans_done[index];
}

/*
 * After walk_place() for the link that a member is going through. Gives 0 if its target may lack
 * the link's guards. One that a scan has passed over, as on a network mount, is known by name
 * alone.
 */
PK_FUNCTION int link_is_safe(struct work *work)
{
    if (!work || !link_carry(work))
        return 1;
    name_read(work, KPOINTER(inode, work->inode, i_link), false);
    /* Each sandbox has a root of its own, and would add steps for the same link. */
    if ((!work->name_size || work->name[0] == '/') && link_is_scanned(work, work->inode))
        return 1;
    int result = link_store(work, &work->place, task_root(work->task));

    if (result == LINK_UNKNOWN)
        return !awaits_scan(work->match.image) || link_is_scanned(work, work->inode);
    return result == LINK_FOLLOWED;
}

/* What the call that is following a link may do to its target. */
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

PK_INLINE int link_denied(struct work *work, const struct pk_member *member, __u64 dentry,
                          __u64 mount, __u64 hash)
{
    work->place = (struct place){dentry, mount};
    work->inode = KPOINTER(dentry, dentry, d_inode);
    work->hash = hash;
    for_each_layer (work) {
        walk_place(work, &work->place, 0);
        if (link_is_safe(work))
            continue;
        work->hash = 0;
        lift_guarded_path(work, &work->place);
        work->record.detail.file.access = link_access(work->task);
        layer_decide(work, work->record.detail.file.access);
        if (work->link.denies_below)
            pk_weigh_bound(&work->question, &work->verdict);
    }
    if (work->hash && work->epoch && !may_move_unseen(dentry))
        memo_put(work->hash);
    if (work->verdict.outcome < PK_WOULD_DENY)
        return 0;
    work->record.detail.file.op = PK_FILE_OPEN;
    work->record.detail.file.inode = KREAD(inode, work->inode, i_ino);
    work->record.detail.file.mode = S_IFLNK;
    open_report(work, member->program);
    return is_denied(work);
}

/* For inode_follow_link. */
PK_INLINE int judge_link(struct dentry *link, const struct inode *inode)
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

    if (memo_has(hash))
        return 0;
    return JUDGE(member, PK_FILE, link_denied(work, member, dentry, mount, hash)) ? -EPERM : 0;
}
