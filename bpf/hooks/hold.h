/*
 * A refused segment stays in its socket's queue, and the kernel goes on trying to send it, even
 * after the socket is closed. So a socket is held if it may have such bytes, or queries that are
 * yet to be judged. These two programs stay in the kernel after picket unloads, for as long as a
 * held socket exists that could not be destroyed.
 */
#pragma once

#include "abi/hold.h"
#include "lib/socket.h"

/* From a socket's cookie to its remote port. The mark decides; this only lists what to destroy. */
HASH_MAP(held_streams, __u64, __u16, PK_HELD_STREAMS_MAX, 0);
ARRAY_MAP(hold, __u64, PK_HOLD_COUNT, 0);

PK_INLINE __u64 *hold_entry(__u32 index)
{
    return bpf_map_lookup_elem(&hold, &index);
}

PK_INLINE void stream_hold(struct socket_mark *mark, __u64 cookie, __u16 port)
{
    if (__sync_lock_test_and_set(&mark->held, cookie) == cookie)
        return;
    __u64 *unlisted = hold_entry(PK_HOLD_UNLISTED);

    mark->is_unlisted = bpf_map_update_elem(&held_streams, &cookie, &port, BPF_ANY) != 0;
    if (mark->is_unlisted && unlisted)
        __sync_fetch_and_add(unlisted, 1);
}

PK_INLINE void stream_release(struct socket_mark *mark, __u64 cookie)
{
    if (__sync_val_compare_and_swap(&mark->held, cookie, 0) != cookie)
        return;
    __u64 *unlisted = hold_entry(PK_HOLD_UNLISTED);

    if (!mark->is_unlisted)
        bpf_map_delete_elem(&held_streams, &cookie);
    else if (unlisted)
        __sync_fetch_and_add(unlisted, -1);
}

/* Whether the socket keeps what it could not send. */
PK_INLINE bool has_send_queue(const struct bpf_sock *sock)
{
    if (sock->type == SOCK_DGRAM || sock->type == SOCK_RAW)
        return false;
    return sock->protocol != PROTOCOL_TCP ||
           (sock->state != BPF_TCP_CLOSE && sock->state != BPF_TCP_LISTEN);
}

/* Holds or releases the socket after the verdict on a packet. Gives whether that one is denied. */
PK_FUNCTION int hold_settle(struct __sk_buff *skb, struct socket_mark *mark,
                            const struct packet *packet, int denied)
{
    struct bpf_sock *sock = packet_sock(skb);

    if (!sock || !mark || !packet || !has_send_queue(sock))
        return denied;
    __u64 cookie = bpf_get_socket_cookie(skb);

    if (denied || (packet->remote.port == PK_DNS_PORT && is_enforcing(mark->session, mark->slot))) {
        stream_hold(mark, cookie, bpf_ntohs(sock->dst_port));
        return denied;
    }
    /* A session that has ended has no policy left to refuse the bytes again. */
    if (mark->held == cookie && !session_of(mark->session, mark->slot))
        return 1;
    /* A connection that is allowed to start has had nothing refused. */
    if (packet->remote.protocol == PROTOCOL_TCP && sock->state == BPF_TCP_SYN_SENT)
        stream_release(mark, cookie);
    return 0;
}

SEC("cgroup_skb/egress")
int on_held_egress(struct __sk_buff *skb)
{
    const __u64 *active = hold_entry(PK_HOLD_ACTIVE);
    struct bpf_sock *sock = active && *active ? packet_sock(skb) : NULL;
    const struct socket_mark *mark = sock ? mark_of(sock) : NULL;

    return cgroup_answer(mark && mark->held && mark->held == bpf_get_socket_cookie(skb));
}

/* The kernel empties the queue right after this. */
SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_held_end, struct sock *sock)
{
    struct socket_mark *mark = sock ? mark_of(sock) : NULL;

    if (mark && mark->held)
        stream_release(mark, bpf_get_socket_cookie(sock));
    return 0;
}
