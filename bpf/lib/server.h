/* Identifies who serves a unix socket that a member connects to. */
#pragma once

#include "lib/arguments.h"
#include "lib/unix.h"

enum server_kind {
    SERVER_OWN,      /* a member of the session, or of a nested one */
    SERVER_AGENT,    /* the session's agent, while the client is a tool */
    SERVER_OUTSIDER, /* an outsider of the client's user, which could act for it unmonitored */
    SERVER_OTHER,
};

/* A server inside the agent acts with the agent's role, so it is not a tool's own server. */
PK_INLINE enum server_kind server_within(const struct pk_member *client, __u8 role)
{
    return role == PK_ROLE_AGENT && client->subject.role != PK_ROLE_AGENT &&
                   own_features(client) & PK_FEATURE_AGENT
               ? SERVER_AGENT
               : SERVER_OWN;
}

/* `task` is the task that called listen(), or 0 if that is unknown. */
PK_INLINE enum server_kind server_outside(__u64 task, __u32 uid)
{
    const struct pk_globals *shared = globals_of();
    __u64 client = KPOINTER(task_struct, bpf_get_current_task(), real_cred);

    if (task && shared && task_leader(task) == shared->watching.collector)
        return SERVER_OTHER;
    return uid == KREAD(cred, client, euid.val) ? SERVER_OUTSIDER : SERVER_OTHER;
}

/* Returns the enum server_kind of a socket that is already connected. */
PK_FUNCTION __u32 server_connected(const struct pk_member *client, __u64 sock)
{
    __u64 task = task_of_pid(KPOINTER(sock, sock, sk_peer_pid));
    __u64 cred = KPOINTER(sock, sock, sk_peer_cred);
    const struct pk_member *server = member_of(task);

    if (client && server && session_holds(client->session, server->session, server->slot))
        return server_within(client, server->subject.role);
    return cred ? server_outside(task, KREAD(cred, cred, euid.val)) : SERVER_OTHER;
}

/* Call after unix_prepare(). */
PK_INLINE void server_evaluate(struct scratch *scratch, enum server_kind server)
{
    scratch->question.own_server = server == SERVER_OWN;
    unix_evaluate(scratch);
    if (server == SERVER_OUTSIDER && !scratch->verdict.rank)
        scratch->record.flags |= PK_FLAG_OUTSIDE;
}

#if PK_COMPAT

/*
 * The socket names that members listen on. The connect hook sees only a name, and if a server forks
 * and exits after listen() there is no task left to identify. If an entry is evicted, its socket
 * counts as an outsider's.
 */
struct served {
    __u64 address; /* its struct unix_address, which accepted sockets share */
    __u64 role;
};

LRU_MAP(served_names, struct served, PK_SERVED_NAMES_MAX);

PK_FUNCTION __u64 served_key(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    scratch->hash = scratch->session;
    scratch_loop(scratch, scratch->name_size, hash_name_byte);
    return scratch->hash;
}

PK_INLINE __u64 bound_key(struct scratch *scratch, __u64 address)
{
    socket_name_read(scratch, address + KOFFSET(unix_address, name) + SUN_PATH,
                     KREAD(unix_address, address, len) - SUN_PATH);
    return served_key(scratch);
}

PK_INLINE int served_add(struct scratch *scratch, __u64 sock)
{
    struct served served = {KPOINTER(unix_sock, sock, addr), scratch->subject.role};
    __u64 key = bound_key(scratch, served.address);

    bpf_map_update_elem(&served_names, &key, &served, BPF_ANY);
    return 0;
}

/* Whether the session has listened on the name in scratch->name. */
PK_INLINE bool is_served_name(struct scratch *scratch)
{
    __u64 key = served_key(scratch);

    return bpf_map_lookup_elem(&served_names, &key) != NULL;
}

/* Like server_connected(), but also knows a member's socket after its listener has exited. */
PK_INLINE enum server_kind server_listed(struct scratch *scratch, const struct pk_member *client,
                                         __u64 sock)
{
    __u64 address = KPOINTER(unix_sock, KPOINTER(unix_sock, sock, peer), addr);

    if (task_of_pid(KPOINTER(sock, sock, sk_peer_pid)))
        return server_connected(client, sock);
    __u64 key = bound_key(scratch, address);
    const struct served *served = bpf_map_lookup_elem(&served_names, &key);

    return served && served->address == address ? server_within(client, served->role)
                                                : server_connected(client, sock);
}

#endif
