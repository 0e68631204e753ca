/* The collector's requests about symbolic links. */
#pragma once

#include "lib/link.h"
#include "lib/open.h"

PK_INLINE int scan_step_store(struct scratch *scratch, __u64 root)
{
    if (inode_type(scratch->inode) == S_IFDIR)
        return folder_pin(scratch, scratch->inode, STEP_PINNED_MAX);
    if (!link_carry(scratch))
        return 1;
    return link_store(scratch, &scratch->location, file_path(root)) != LINK_NO_ROOM &&
           step_add_all(scratch, inode_step_register(scratch->inode), &scratch->link.keys,
                        PK_SET_MAX);
}

/* Stores the steps for a link that a scan found, or for a folder on the way to its target. */
PK_INLINE int request_step(int fd, int root_fd, __u64 body, __u32 policy)
{
    __u64 file = current_file(fd), root = current_file(root_fd);

    if (!file || !root)
        return EBADF;
    struct scratch *scratch = scratch_claim();

    if (!scratch)
        return EAGAIN;
    scratch_reset(scratch, PK_FILE);
    location_set(&scratch->location, file_path(file));
    scratch->inode = KPOINTER(file, file, f_inode);
    pk_match_open(&scratch->match, policy);
    walk_location(scratch, &scratch->location, 0);
    name_read(scratch, body, true);
    int stored = scan_step_store(scratch, root);

    scratch_release(scratch);
    return stored ? 0 : ENOSPC;
}

#if PK_COMPAT

/* Reports that a session read a file before the file was known to be guarded. */
PK_INLINE int request_exposure(int fd, __u32 slot)
{
    const struct pk_session *session = session_at(slot);
    __u64 file = current_file(fd);

    if (!session || !file)
        return EBADF;
    __u64 key = reader_key(KPOINTER(file, file, f_inode), session->id);
    const struct reader *reader = bpf_map_lookup_elem(&readers, &key);
    struct scratch *scratch = reader ? scratch_claim() : NULL;

    if (!scratch)
        return reader ? EAGAIN : 0;
    scratch->session = session->id;
    scratch->slot = slot;
    scratch->task = 0;
    scratch->subject = reader->subject;
    scratch->record.actor = reader->actor;
    scratch_reset(scratch, PK_FILE);
    open_prepare(scratch, file, PK_ACCESS_READ);
    for_each_layer (scratch) {
        walk_location(scratch, &scratch->location, scratch->inode);
        lift_guarded_path(scratch, &scratch->location);
        layer_decide(scratch, PK_ACCESS_READ);
    }
    if (scratch->verdict.outcome >= PK_WOULD_DENY) {
        verdict_unheld(scratch);
        note_exposure(scratch);
        text_add_path(scratch, 0, &scratch->location);
        if (emit(scratch))
            bpf_map_delete_elem(&readers, &key);
    }
    scratch_release(scratch);
    return 0;
}

#endif
