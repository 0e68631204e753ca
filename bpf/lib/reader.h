/*
 * compat: who has lately read which unguarded file. That engine learns of a new link only from a
 * scan, and can then report the reads that came before it.
 */
#pragma once

#include "lib/place.h"

struct reader {
    struct pk_actor actor;
    struct pk_subject subject;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PK_COMPAT ? PK_READERS_MAX : 1);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct reader));
} readers SEC(".maps");

/* The address of the inode tells it from an earlier one where there are no generations. */
PK_INLINE __u64 reader_key(__u64 inode, __u64 session)
{
    __u64 number = KREAD(inode, inode, i_ino), generation = KREAD(inode, inode, i_generation);

    return pk_mix(pk_mix(number, generation ?: inode), KPOINTER(inode, inode, i_sb) + session);
}

PK_FUNCTION int reader_note(const struct work *work)
{
    if (!work)
        return 0;
    __u64 key = reader_key(work->inode, work->session);
    struct reader reader = {work->record.actor, work->subject};

    describe_actor(&reader.actor, work->task);
    bpf_map_update_elem(&readers, &key, &reader, BPF_ANY);
    return 0;
}
