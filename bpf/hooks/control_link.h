/* The collector's requests about symbolic links. */
#pragma once

#include "lib/link.h"
#include "lib/open.h"
#include "lib/syscall.h"

PK_INLINE int scan_step_store(struct work *work, __u64 root)
{
    if (inode_type(work->inode) == S_IFDIR)
        return folder_pin(work, work->inode, STEP_PINNED_MAX);
    if (!link_carry(work))
        return 1;
    return link_store(work, &work->place, file_path(root)) != LINK_NO_ROOM &&
           step_add_all(work, anchor_announce(work->inode), &work->link.keys, PK_SET_MAX);
}

/* A scan has come to a link, or to a folder on the way to a link's target. */
PK_INLINE int request_step(int fd, int root_fd, __u64 body, __u32 policy)
{
    __u64 file = current_file(fd), root = current_file(root_fd);

    if (!file || !root)
        return EBADF;
    struct work *work = work_claim();

    if (!work)
        return EAGAIN;
    work_reset(work, PK_FILE);
    place_set(&work->place, file_path(file));
    work->inode = KPOINTER(file, file, f_inode);
    pk_match_open(&work->match, policy);
    walk_place(work, &work->place, 0);
    name_read(work, body, true);
    int stored = scan_step_store(work, root);

    work_release(work);
    return stored ? 0 : ENOSPC;
}

#if PK_COMPAT

/* Reports a session's read of a file that was not yet known to be guarded. */
PK_INLINE int request_exposure(int fd, __u32 slot)
{
    const struct pk_session *session = session_at(slot);
    __u64 file = current_file(fd);

    if (!session || !file)
        return EBADF;
    __u64 key = reader_key(KPOINTER(file, file, f_inode), session->id);
    const struct reader *reader = bpf_map_lookup_elem(&readers, &key);
    struct work *work = reader ? work_claim() : NULL;

    if (!work)
        return reader ? EAGAIN : 0;
    work->session = session->id;
    work->slot = slot;
    work->task = 0;
    work->subject = reader->subject;
    work->record.actor = reader->actor;
    work_reset(work, PK_FILE);
    open_prepare(work, file, PK_ACCESS_READ);
    for_each_layer (work) {
        walk_place(work, &work->place, work->inode);
        lift_guarded_path(work, &work->place);
        layer_decide(work, PK_ACCESS_READ);
    }
    if (work->verdict.outcome >= PK_WOULD_DENY) {
        verdict_unheld(work);
        note_exposure(work);
        text_add_path(work, 0, &work->place);
        if (emit(work))
            bpf_map_delete_elem(&readers, &key);
    }
    work_release(work);
    return 0;
}

#endif
