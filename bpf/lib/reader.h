/*
 * compat: remembers who recently read each unguarded file. compat learns of a new link only from a
 * scan, and uses this to report the reads that happened before that scan.
 */
#pragma once

#include "lib/location.h"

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

/*
 * If the filesystem has no generation numbers, the inode's address distinguishes it from an earlier
 * inode with the same number.
 */
PK_INLINE __u64 reader_key(__u64 inode, __u64 session)
{
    __u64 number = KREAD(inode, inode, i_ino), generation = KREAD(inode, inode, i_generation);

    return pk_mix(pk_mix(number, generation ?: inode), KPOINTER(inode, inode, i_sb) + session);
}

PK_FUNCTION int reader_note(const struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 key = reader_key(scratch->inode, scratch->session);
    struct reader reader = {scratch->record.actor, scratch->subject};

    describe_actor(&reader.actor, scratch->task);
    bpf_map_update_elem(&readers, &key, &reader, BPF_ANY);
    return 0;
}
