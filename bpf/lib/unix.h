/* Evaluates a unix socket that a member connects or sends to. */
#pragma once

#include "lib/open.h"

/* Where the name starts in a struct sockaddr_un. */
#define SUN_PATH 2
#define SUN_PATH_MAX 108

/* Reads an abstract name into scratch->name, with @ for its leading NUL, which `size` counts. */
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

/* Reads the address that the socket is bound to. Returns 0 if it has none, as in a socket pair. */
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

/* Call after unix_prepare(). Leaves a hash that identifies the socket in scratch->hash. */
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

/* Whether the last scan found a socket that one of the matcher's guards covers. */
PK_FUNCTION int is_known_socket(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct pk_label_key key = {.policy = scratch->match.policy};

    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->match.guards.count; i++) {
        key.inode.number = scratch->match.guards.keys[i];
        if (bpf_map_lookup_elem(&labels, &key))
            return 1;
    }
    return 0;
}

/* Reads the name that was passed to the system call, which is all that the cgroup hooks see. */
PK_INLINE void unix_name_read(struct scratch *scratch, __u64 call)
{
    __u64 sun_path = KPOINTER(bpf_sock_addr_kern, call, uaddr) + SUN_PATH;
    __u32 size = KREAD(bpf_sock_addr_kern, call, uaddrlen) - SUN_PATH;

    if (socket_name_read(scratch, sun_path, size))
        location_set(&scratch->location, current_folder());
}

/* Evaluates the name in scratch->name. Returns whether is_known_socket() is true for any layer. */
PK_FUNCTION int unix_name_evaluate(struct scratch *scratch, __u32 own_server)
{
    bool known = false;

    if (!scratch)
        return 0;
    scratch->verdict = (struct pk_verdict){0};
    scratch->question.own_server = own_server;
    for_each_layer (scratch) {
        if (scratch->location.dentry) {
            walk_pathname(scratch, &scratch->location);
            pk_match_collect(&scratch->match);
            /* Only the base name is compared here. The return hook checks the path. */
            lift_only(scratch, PK_GRANT_SOCKET_NAME, scratch->match.name_hash, 0);
        } else {
            abstract_match(scratch);
        }
        layer_decide(scratch, PK_ACCESS_CONNECT);
        known |= is_known_socket(scratch);
    }
    return known;
}
