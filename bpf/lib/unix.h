/* Evaluates a unix socket that a member connects or sends to. */
#pragma once

#include "lib/open.h"

/* Where the name starts in a struct sockaddr_un. */
#define SUN_PATH 2
#define SUN_PATH_MAX 108

/*
 * Reads an abstract name into scratch->name, with @ in place of its leading NUL. `size` includes
 * that NUL.
 */
PK_INLINE void abstract_read(struct scratch *scratch, __u64 sun_path, __u32 size)
{
    scratch->name_size = size < SUN_PATH_MAX ? size : SUN_PATH_MAX;
    bpf_probe_read_kernel(scratch->name, pk_index(scratch->name_size, 128), (void *)sun_path);
    scratch->name[0] = '@';
    scratch->location.dentry = 0;
}

/* Reads the name in a struct sockaddr_un into scratch->name. Returns false for an abstract one. */
PK_INLINE bool socket_name_read(struct scratch *scratch, __u64 sun_path, __u32 size)
{
    if (!(__u8)read_word(sun_path)) {
        abstract_read(scratch, sun_path, size);
        return false;
    }
    name_read(scratch, sun_path, false);
    if (scratch->name_size > size)
        scratch->name_size = size;
    return true;
}

PK_INLINE void abstract_match(struct scratch *scratch)
{
    struct pk_name *name = &scratch->match.name;

    name->size = scratch->name_size - 1;
    bpf_probe_read_kernel(name->bytes, pk_index(name->size, 128), scratch->name + 1);
    pk_match_start(&scratch->match, pk_root_key(PK_ROOT_ABSTRACT));
    pk_match_step(&scratch->match);
    scratch->hash = scratch->match.name_hash;
    pk_match_collect(&scratch->match);
    lift_only(scratch, PK_GRANT_ABSTRACT, scratch->hash, 0);
}

/*
 * Reads the address that the socket is bound to. Returns 0 if it is unbound, as in a socket pair.
 */
PK_FUNCTION int unix_prepare(struct scratch *scratch, __u64 sock)
{
    __u64 address = KPOINTER(unix_sock, sock, addr);

    if (!scratch || !address)
        return 0;
    scratch->record.type = PK_UNIX;
    location_set(&scratch->location, sock + KOFFSET(unix_sock, path));
    scratch->inode = KPOINTER(dentry, scratch->location.dentry, d_inode);
    if (!scratch->location.dentry)
        abstract_read(scratch, address + KOFFSET(unix_address, name) + SUN_PATH,
                      KREAD(unix_address, address, len) - SUN_PATH);
    return 1;
}

/*
 * Evaluates the socket after unix_prepare(), and leaves a hash that identifies it in scratch->hash.
 */
PK_INLINE void unix_evaluate(struct scratch *scratch)
{
    scratch->hash = inode_identity(scratch->inode);
    for_each_layer (scratch) {
        if (scratch->location.dentry) {
            walk_location(scratch, &scratch->location, scratch->inode);
            lift_guarded_path(scratch, &scratch->location);
        } else {
            abstract_match(scratch);
        }
        layer_decide(scratch, PK_ACCESS_CONNECT);
    }
}

PK_FUNCTION int unix_report(struct scratch *scratch, __u64 program)
{
    if (!scratch ||
        !should_record(scratch, program, scratch->hash + (scratch->record.flags & PK_FLAG_OUTSIDE)))
        return 0;
    if (scratch->location.dentry)
        text_add_path(scratch, 0, &scratch->location);
    else
        text_add_bytes(scratch, 0, address_of(scratch->name), scratch->name_size, false);
    return emit(scratch);
}
