/* Judging a unix socket that a member connects or sends to. */
#pragma once

#include "lib/open.h"

/* Where the name starts in a struct sockaddr_un. */
#define SUN_PATH 2
#define SUN_PATH_MAX 108

/* Reads an abstract name into w->name, after an @. `size` counts the NUL that it starts with. */
PK_INLINE void abstract_read(struct work *work, __u64 sun_path, __u32 size)
{
    work->name_size = size < SUN_PATH_MAX ? size : SUN_PATH_MAX;
    bpf_probe_read_kernel(work->name, pk_index(work->name_size, 128), (void *)sun_path);
    work->name[0] = '@';
    work->place.dentry = 0;
}

/* Reads the name in a struct sockaddr_un into w->name. Gives false for an abstract one. */
PK_INLINE bool socket_name_read(struct work *work, __u64 sun_path, __u32 size)
{
    if (!(__u8)read_word(sun_path)) {
        abstract_read(work, sun_path, size);
        return false;
    }
    name_read(work, sun_path, false);
    if (work->name_size > size)
        work->name_size = size;
    return true;
}

PK_INLINE void abstract_match(struct work *work)
{
    struct pk_name *name = &work->match.name;

    name->size = work->name_size - 1;
    bpf_probe_read_kernel(name->bytes, pk_index(name->size, 128), work->name + 1);
    pk_match_start(&work->match, pk_root_key(PK_ROOT_ABSTRACT));
    pk_match_step(&work->match);
    work->hash = work->match.name_hash;
    pk_match_collect(&work->match);
    lift_only(work, PK_GRANT_ABSTRACT, work->hash, 0);
}

/* Reads what the socket is bound to. Gives 0 if it has no name, as in a socket pair. */
PK_FUNCTION int unix_prepare(struct work *work, __u64 sock)
{
    __u64 address = KPOINTER(unix_sock, sock, addr);

    if (!work || !address)
        return 0;
    work->record.type = PK_UNIX;
    place_set(&work->place, sock + KOFFSET(unix_sock, path));
    work->inode = KPOINTER(dentry, work->place.dentry, d_inode);
    if (!work->place.dentry)
        abstract_read(work, address + KOFFSET(unix_address, name) + SUN_PATH,
                      KREAD(unix_address, address, len) - SUN_PATH);
    return 1;
}

/* Weighs the prepared socket, and leaves a hash of it in w->hash. */
PK_INLINE void unix_weigh(struct work *work)
{
    work->hash = inode_identity(work->inode);
    for_each_layer (work) {
        if (work->place.dentry) {
            walk_place(work, &work->place, work->inode);
            lift_guarded_path(work, &work->place);
        } else {
            abstract_match(work);
        }
        layer_decide(work, PK_ACCESS_CONNECT);
    }
}

PK_FUNCTION int unix_report(struct work *work, __u64 program)
{
    if (!work || !is_news(work, program, work->hash + (work->record.flags & PK_FLAG_OUTSIDE)))
        return 0;
    if (work->place.dentry)
        text_add_path(work, 0, &work->place);
    else
        text_add_bytes(work, 0, address_of(work->name), work->name_size, false);
    return emit(work);
}
