/* A member's socket is marked with its session, since it can send outside any task's context. */
#pragma once

#include "lib/emit.h"
#include "logic/egress.h"

/* How far net/proxy.h has read a connection. */
struct proxy_socket {
    __u32 next; /* TCP: the sequence number of the first byte that has not been read */
    enum {
        PROXY_UNUSED,
        PROXY_DONE,
        PROXY_CONNECTING,
        PROXY_READING,
    } state;
};

struct socket_mark {
    __u64 session;
    __u64 program;
    __u64 cleared;  /* destination_hash() of where it was last allowed to send */
    __u64 recorded; /* a hash of its last connect's destination and verdict */
    /* Its cookie while hooks/hold.h holds it; not a flag, since accept() copies the mark. */
    __u64 held;
    __u64 is_unlisted; /* it is held, but did not fit in held_streams */
    struct pk_subject subject;
    struct pk_actor actor;
    __u32 slot;
    __u32 net_namespace;
    struct dns_socket dns;
    struct proxy_socket proxy;
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct socket_mark);
} socket_marks SEC(".maps");

PK_INLINE struct socket_mark *mark_of(void *sock)
{
    return bpf_sk_storage_get(&socket_marks, sock, NULL, 0);
}

PK_FUNCTION int mark_fill(struct socket_mark *mark, const struct pk_member *member, __u64 sock)
{
    if (!mark || !member)
        return 0;
    if (mark->session == member->session && mark->actor.process.pid == member->pid &&
        mark->actor.process.exec_id == member->exec_id)
        return 0;
    mark->slot = member->slot;
    mark->session = member->session;
    mark->program = member->program;
    mark->subject = member->subject;
    mark->cleared = mark->recorded = 0;
    mark->net_namespace = KREAD(net, KPOINTER(sock, sock, __sk_common.skc_net.net), ns.inum);
    actor_set_member(&mark->actor, member);
    describe_actor(&mark->actor, bpf_get_current_task());
    return 0;
}

/* Marks a socket as used by `member`, the current task. Returns null if memory is short. */
PK_INLINE struct socket_mark *mark_claim(void *sock, const struct pk_member *member)
{
    struct socket_mark *mark =
        bpf_sk_storage_get(&socket_marks, sock, NULL, BPF_SK_STORAGE_GET_F_CREATE);

    if (mark)
        mark_fill(mark, member, address_of(sock));
    else
        scratch_missing(member->session, member->slot);
    return mark;
}

/* Like scratch_for(), for a record about a socket's owner. */
PK_INLINE struct scratch *scratch_for_socket(const struct socket_mark *mark, __u32 type)
{
    struct scratch *scratch = scratch_claim();

    if (scratch) {
        scratch->session = mark->session;
        scratch->slot = mark->slot;
        scratch->task = 0;
        scratch->subject = mark->subject;
        scratch->record.actor = mark->actor;
        scratch_reset(scratch, type);
        scratch->record.detail.net.net_namespace = mark->net_namespace;
    }
    return scratch;
}

struct destination {
    union pk_address address;
    __u16 port;
    __u8 protocol;
};

PK_INLINE void address_from_ipv4(union pk_address *address, __u32 ipv4)
{
    address->halves[0] = 0;
    address->words[2] = bpf_htonl(0xffff);
    address->words[3] = ipv4;
}

PK_INLINE bool is_ipv4(const union pk_address *address)
{
    return !address->halves[0] && address->words[2] == bpf_htonl(0xffff);
}

PK_INLINE __u64 destination_key(const struct destination *to)
{
    const struct pk_globals *shared = globals_of();
    __u64 hash = pk_mix(shared ? shared->seed[1] : 0, to->address.halves[0]);

    return pk_mix(pk_mix(hash, to->address.halves[1]), to->protocol << 16 | to->port);
}

PK_INLINE __u64 destination_hash(const struct destination *to)
{
    return pk_mix(epoch_hash(), destination_key(to));
}

struct packet {
    struct destination remote;
    __u16 local_port;
    __u16 transport; /* the offset of the transport header */
};

PK_INLINE struct bpf_sock *packet_sock(struct __sk_buff *skb)
{
    struct bpf_sock *sock = skb->sk;

    return sock ? bpf_sk_fullsock(sock) : NULL;
}

PK_INLINE bool is_icmp(__u16 protocol)
{
    return protocol == PROTOCOL_ICMP || protocol == PROTOCOL_ICMPV6;
}

/* Whether a socket of this kind receives copies of other sockets' packets, or their IPsec keys. */
PK_INLINE bool is_tap(__u32 family, __u32 type, __u32 protocol)
{
    const __u32 ipsec_keys = 15, send_only = 255;

    if (family == AF_INET || family == AF_INET6)
        return type == SOCK_RAW && !is_icmp(protocol) && protocol != send_only;
    return family == AF_PACKET || family == AF_XDP || family == ipsec_keys;
}

/* The return value of a cgroup program, in a form that the verifier can see is 0 or 1. */
PK_INLINE int cgroup_answer(bool denied)
{
    return (int)pk_index(!denied, 2);
}
