/*
 * A denied TCP segment stays in its socket's send queue, and the kernel retransmits it even after
 * the socket is closed. So a socket is marked as held if its queue may contain denied bytes or DNS
 * queries that have not been evaluated. The two programs here stay attached after picket unloads,
 * for as long as a held socket exists that could not be destroyed.
 */
#pragma once

#include "abi/hold.h"
#include "net/socket.h"

/* Lists the sockets to destroy, by cookie, with their remote ports. Only marks drop packets. */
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

/* Whether the socket keeps and retransmits data that it could not send. */
PK_INLINE bool has_send_queue(const struct bpf_sock *sock)
{
    if (sock->type == SOCK_DGRAM || sock->type == SOCK_RAW)
        return false;
    return sock->protocol != PROTOCOL_TCP ||
           (sock->state != BPF_TCP_CLOSE && sock->state != BPF_TCP_LISTEN);
}

/* Holds or releases the socket after the verdict on a packet. Returns whether to drop it. */
PK_FUNCTION int hold_update(struct __sk_buff *skb, struct socket_mark *mark,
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
    /* If the session has ended, no policy is left to deny the queued bytes, so drop them here. */
    if (mark->held == cookie && !session_of(mark->session, mark->slot))
        return 1;
    /* If a SYN is allowed, the connection is new and nothing on it has been denied. */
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

/* The kernel purges the send queue right after this tracepoint. */
SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_held_end, struct sock *sock)
{
    struct socket_mark *mark = sock ? mark_of(sock) : NULL;

    if (mark && mark->held)
        stream_release(mark, bpf_get_socket_cookie(sock));
    return 0;
}
