/* Judging a unix socket by the name in a call, as the cgroup hooks see it. */
#pragma once

#include "lib/unix.h"

/* Whether the last scan found a socket that one of the open layer's guards covers. */
PK_FUNCTION int is_known_socket(struct work *work)
{
    if (!work)
        return 0;
    struct pk_label_key key = {.policy = work->match.image};

    for (__u32 i = 0; i < PK_SET_MAX && i < work->match.guards.count; i++) {
        key.inode.number = work->match.guards.keys[i];
        if (bpf_map_lookup_elem(&labels, &key))
            return 1;
    }
    return 0;
}

PK_INLINE void spelled_read(struct work *work, __u64 call)
{
    __u64 sun_path = KPOINTER(bpf_sock_addr_kern, call, uaddr) + SUN_PATH;
    __u32 size = KREAD(bpf_sock_addr_kern, call, uaddrlen) - SUN_PATH;

    if (socket_name_read(work, sun_path, size))
        place_set(&work->place, current_folder());
}

/* Gives is_known_socket() of any layer. */
PK_FUNCTION int spelled_weigh(struct work *work, __u32 own_server)
{
    bool known = false;

    if (!work)
        return 0;
    work->verdict = (struct pk_verdict){0};
    work->question.own_server = own_server;
    for_each_layer (work) {
        if (work->place.dentry) {
            walk_spelled(work, &work->place);
            pk_match_collect(&work->match);
            /* Whether it is the very socket that was granted is judged as the call returns. */
            lift_only(work, PK_GRANT_SOCKET_NAME, work->match.name_hash, 0);
        } else {
            abstract_match(work);
        }
        layer_decide(work, PK_ACCESS_CONNECT);
        known |= is_known_socket(work);
    }
    return known;
}
