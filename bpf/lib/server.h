/* Who serves a unix socket that a member connects to. */
#pragma once

#include "lib/arguments.h"
#include "lib/unix.h"

enum server_kind {
    SERVER_OWN,      /* a member of the session, or of one below it */
    SERVER_AGENT,    /* the session's agent, while the client is a tool */
    SERVER_OUTSIDER, /* a process of the client's user, which could do its work unwatched */
    SERVER_OTHER,
};

/*
 * An agent's server runs what it is asked to as the agent. So a tool that connects to it does not
 * count as reaching a server of its own.
 */
PK_INLINE enum server_kind server_within(const struct pk_member *client, __u8 role)
{
    return role == PK_ROLE_AGENT && client->subject.role != PK_ROLE_AGENT &&
                   own_features(client) & PK_FEATURE_AGENT
               ? SERVER_AGENT
               : SERVER_OWN;
}

/* `task` is the one that listened, or 0 if that is not known. */
PK_INLINE enum server_kind server_outside(__u64 task, __u32 uid)
{
    const struct pk_globals *shared = globals_of();
    __u64 client = KPOINTER(task_struct, bpf_get_current_task(), real_cred);

    if (task && shared && task_leader(task) == shared->watching.collector)
        return SERVER_OTHER;
    return uid == KREAD(cred, client, euid.val) ? SERVER_OUTSIDER : SERVER_OTHER;
}

/* Of a socket that is connected already. */
PK_FUNCTION __u32 server_connected(const struct pk_member *client, __u64 sock)
{
    __u64 task = task_of_pid(KPOINTER(sock, sock, sk_peer_pid));
    __u64 cred = KPOINTER(sock, sock, sk_peer_cred);
    const struct pk_member *server = member_of(task);

    if (client && server && session_holds(client->session, server->session, server->slot))
        return server_within(client, server->subject.role);
    return cred ? server_outside(task, KREAD(cred, cred, euid.val)) : SERVER_OTHER;
}

/* Weighs the prepared socket. */
PK_INLINE void server_weigh(struct work *work, enum server_kind server)
{
    work->question.own_server = server == SERVER_OWN;
    unix_weigh(work);
    if (server == SERVER_OUTSIDER && !work->verdict.rank)
        work->record.flags |= PK_FLAG_OUTSIDE;
}

#if PK_COMPAT

/*
 * The names that members listen on. The connect hook sees only a name, and a server that forks
 * after it listens leaves no task to ask. One that is pushed out counts as an outsider's.
 */
struct served {
    __u64 address; /* its struct unix_address, which accepted sockets share */
    __u64 role;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PK_SERVED_NAMES_MAX);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct served));
} served_names SEC(".maps");

/* For the name in w->name. */
PK_FUNCTION __u64 served_key(struct work *work)
{
    if (!work)
        return 0;
    work->hash = work->session;
    work_loop(work, work->name_size, hash_spelled);
    return work->hash;
}

PK_INLINE __u64 bound_key(struct work *work, __u64 address)
{
    socket_name_read(work, address + KOFFSET(unix_address, name) + SUN_PATH,
                     KREAD(unix_address, address, len) - SUN_PATH);
    return served_key(work);
}

PK_INLINE int served_add(struct work *work, __u64 sock)
{
    struct served served = {KPOINTER(unix_sock, sock, addr), work->subject.role};
    __u64 key = bound_key(work, served.address);

    bpf_map_update_elem(&served_names, &key, &served, BPF_ANY);
    return 0;
}

/* Whether the session has listened on the name in w->name. */
PK_INLINE bool is_served_name(struct work *work)
{
    __u64 key = served_key(work);

    return bpf_map_lookup_elem(&served_names, &key) != NULL;
}

/* As server_connected(), and also knows a member's socket whose first listener has exited. */
PK_INLINE enum server_kind server_listed(struct work *work, const struct pk_member *client,
                                         __u64 sock)
{
    __u64 address = KPOINTER(unix_sock, KPOINTER(unix_sock, sock, peer), addr);

    if (task_of_pid(KPOINTER(sock, sock, sk_peer_pid)))
        return server_connected(client, sock);
    __u64 key = bound_key(work, address);
    const struct served *served = bpf_map_lookup_elem(&served_names, &key);

    return served && served->address == address ? server_within(client, served->role)
                                                : server_connected(client, sock);
}

#endif
