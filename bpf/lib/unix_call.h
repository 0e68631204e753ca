/*
 * Evaluates a unix socket by the name that was passed to the system call, which is all that the
 * cgroup hooks see.
 */
#pragma once

#include "lib/unix.h"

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
            /*
             * This compares only the base name. The full path is checked against the grant when the
             * call returns.
             */
            lift_only(scratch, PK_GRANT_SOCKET_NAME, scratch->match.name_hash, 0);
        } else {
            abstract_match(scratch);
        }
        layer_decide(scratch, PK_ACCESS_CONNECT);
        known |= is_known_socket(scratch);
    }
    return known;
}
