/*
 * Records the destinations that members request from a proxy on loopback or on a unix socket. The
 * sender controls these bytes, so they are never enforced on. A connection is read only until its
 * first bytes have been identified.
 */
#pragma once

#include "lib/syscall.h"
#include "lib/unix.h"
#include "logic/proxy.h"
#include "net/dns.h"

#define RELAY_NS (30 * 1000000000ULL)
#define PROXY_VECTORS_MAX 4

/* The parser state of a connection, which exists only while the connection is being read. */
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct pk_proxy);
} proxy_readers SEC(".maps");

struct proxy_claim {
    __u64 via; /* a hash of the proxy that was asked */
    __u64 time;
};

/* Keyed by session and destination. After an eviction, a bridge's request is merely recorded. */
LRU_MAP(proxy_claims, struct proxy_claim, PK_PROXY_CLAIMS_MAX);
/* Keyed by the exec id of a process that has listened on a socket. */
LRU_MAP(proxy_listeners, __u8, PK_PROXY_CLAIMS_MAX);

PK_INLINE void proxy_note_listener(const struct pk_member *member)
{
    __u64 exec_id = member->exec_id;
    __u8 yes = 1;

    bpf_map_update_elem(&proxy_listeners, &exec_id, &yes, BPF_NOEXIST);
}

/* Whether the sender is a bridge, which asks another proxy for what its session just requested. */
PK_FUNCTION int proxy_is_relayed(const struct socket_mark *mark, const struct pk_proxy *proxy,
                                 __u64 via)
{
    const struct pk_session *session = mark ? session_of(mark->session, mark->slot) : NULL;
    const struct pk_session *root = session ? session_at(session->root_slot) : NULL;

    if (!root || !proxy)
        return 0;
    __u64 key = pk_mix(pk_mix(root->id, proxy->name_hash), proxy->port);
    __u64 exec_id = mark->actor.process.exec_id;

    key = pk_mix(pk_mix(key, proxy->address.halves[0]), proxy->address.halves[1]);
    const struct proxy_claim *last = bpf_map_lookup_elem(&proxy_claims, &key);
    struct proxy_claim claim = {via, bpf_ktime_get_ns()};

    if (last && last->via != via && claim.time - last->time < RELAY_NS &&
        bpf_map_lookup_elem(&proxy_listeners, &exec_id))
        return 1;
    bpf_map_update_elem(&proxy_claims, &key, &claim, BPF_ANY);
    return 0;
}

/* Returns a scratch area with the request in its record, or null if there is nothing to report. */
PK_INLINE struct scratch *proxy_record(const struct socket_mark *mark, const struct pk_proxy *proxy,
                                       __u64 via)
{
    if (!mark || !proxy || proxy->stage != PK_PROXY_FOUND || proxy_is_relayed(mark, proxy, via))
        return NULL;
    struct scratch *scratch = scratch_for_socket(mark, PK_PROXY);

    if (!scratch) {
        scratch_missing(mark->session, mark->slot);
        return NULL;
    }
    scratch->record.flags = PK_FLAG_CLAIMED;
    scratch->record.detail.proxy = (struct pk_proxy_detail){
        .address = proxy->address, .port = proxy->port, .protocol = proxy->protocol};
    text_add_bytes(scratch, 0, address_of(proxy->name), proxy->name_size, false);
    return scratch;
}

PK_INLINE void proxy_send(struct scratch *scratch)
{
    if (is_wanted(scratch))
        emit(scratch);
    scratch_release(scratch);
}

PK_FUNCTION int proxy_report_tcp(const struct socket_mark *mark, const struct pk_proxy *proxy,
                                 const struct destination *to)
{
    if (!mark || !to)
        return 0;
    struct scratch *scratch = proxy_record(mark, proxy, destination_key(to) + mark->net_namespace);

    if (scratch) {
        scratch->record.detail.proxy.via = to->address;
        scratch->record.detail.proxy.via_port = to->port;
        proxy_send(scratch);
    }
    return 0;
}

PK_FUNCTION int proxy_report_unix(const struct socket_mark *mark, const struct pk_proxy *proxy,
                                  __u64 peer)
{
    struct scratch *scratch = proxy_record(mark, proxy, KPOINTER(unix_sock, peer, addr));

    if (!scratch)
        return 0;
    unix_prepare(scratch, peer);
    scratch->record.type = PK_PROXY;
    if (scratch->location.dentry)
        text_add_path(scratch, 1, &scratch->location);
    else
        text_add_bytes(scratch, 1, address_of(scratch->name), scratch->name_size, false);
    proxy_send(scratch);
    return 0;
}

PK_INLINE struct pk_proxy *proxy_reader(void *sock, const struct socket_mark *mark)
{
    struct pk_proxy *proxy =
        bpf_sk_storage_get(&proxy_readers, sock, NULL, BPF_SK_STORAGE_GET_F_CREATE);

    if (!proxy)
        scratch_missing(mark->session, mark->slot);
    return proxy;
}

PK_INLINE void proxy_finish(struct socket_mark *mark, void *sock)
{
    mark->proxy.state = PROXY_DONE;
    bpf_sk_storage_delete(&proxy_readers, sock);
}

/* Clamps `size`, which must not be 0, to what the parser takes at once. */
PK_INLINE __u64 proxy_piece(__u64 size)
{
    return pk_index((size < PK_PROXY_BYTES_MAX ? size : PK_PROXY_BYTES_MAX) - 1,
                    PK_PROXY_BYTES_MAX) +
           1;
}

/* Called for a connection's SYN. */
PK_INLINE void proxy_connects(struct socket_mark *mark, const struct destination *to)
{
    if (to->protocol == PROTOCOL_TCP && pk_is_loopback(&to->address))
        mark->proxy = (struct proxy_socket){.state = PROXY_CONNECTING};
}

/* Called for each outgoing packet of a connection that is being read. */
PK_FUNCTION int proxy_packet(struct __sk_buff *skb, struct socket_mark *mark,
                             const struct packet *packet)
{
    struct bpf_sock *sock = packet_sock(skb);
    struct dns_span span;

    if (!sock || !mark || !packet || !dns_find_span(skb, packet, &span))
        return 0;
    if (mark->proxy.state == PROXY_CONNECTING)
        mark->proxy = (struct proxy_socket){.next = span.sequence, .state = PROXY_READING};
    __u32 old = mark->proxy.next - span.sequence;

    if (old >= span.size)
        return 0;
    struct pk_proxy *proxy = proxy_reader(sock, mark);
    __u64 size = proxy_piece(span.size - old);

    mark->proxy.next += size;
    if (proxy && !bpf_skb_load_bytes(skb, span.offset + old, proxy->bytes, size)) {
        pk_proxy_read(proxy, size);
        if (pk_proxy_wants_more(proxy))
            return 0;
        proxy_report_tcp(mark, proxy, &packet->remote);
    }
    proxy_finish(mark, sock);
    return 0;
}

PK_FUNCTION int proxy_read_user(struct pk_proxy *proxy, __u64 address, __u64 size)
{
    if (!proxy || !size || !pk_proxy_wants_more(proxy))
        return 0;
    size = proxy_piece(size);
    if (bpf_probe_read_user(proxy->bytes, size, (void *)address))
        proxy->stage = PK_PROXY_NONE;
    return pk_proxy_read(proxy, size);
}

PK_INLINE __u64 user_word(__u64 address, __u64 index)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (void *)(address + index * sizeof(word)));
    return word;
}

/* Parses the bytes that the current system call sends on `sock`. Returns 0 if some are missing. */
PK_FUNCTION int proxy_read_call(struct pk_proxy *proxy, __u64 sock)
{
    __u64 task = bpf_get_current_task();
    __u64 file = current_file((int)task_argument(task, 0));
    __u64 address = task_argument(task, 1), count = task_argument(task, 2);
    enum call call = task_call(task);

    if (KPOINTER(socket, KPOINTER(file, file, private_data), sk) != sock)
        return 0;
    if (call == CALL_WRITE)
        return !proxy_read_user(proxy, address, count);
    if (call == CALL_SENDMSG) {
        /* msg_iov and msg_iovlen are the third and fourth words of a struct msghdr. */
        count = user_word(address, 3);
        address = user_word(address, 2);
    } else if (call != CALL_WRITEV) {
        return 0;
    }
    for (__u64 i = 0; i < PROXY_VECTORS_MAX && i < count; i++)
        proxy_read_user(proxy, user_word(address, 2 * i), user_word(address, 2 * i + 1));
    return count <= PROXY_VECTORS_MAX;
}

/* A unix socket has no packet hook, so the bytes are read from the system call's buffers. */
PK_INLINE void proxy_unix_send(struct sock *sock, const struct pk_member *member)
{
    struct socket_mark *mark = mark_of(sock);

    if (sock->sk_type != SOCK_STREAM || (mark && mark->proxy.state == PROXY_DONE))
        return;
    __u64 self = address_of(sock), peer = KPOINTER(unix_sock, self, peer);

    mark = peer ? mark_claim(sock, member) : NULL;
    if (!mark)
        return;
    /* If the peer has no name, this is a server's end or a socket pair, and not a client. */
    struct pk_proxy *proxy = KPOINTER(unix_sock, peer, addr) ? proxy_reader(sock, mark) : NULL;

    if (proxy && proxy_read_call(proxy, self) && pk_proxy_wants_more(proxy))
        return;
    if (proxy)
        proxy_report_unix(mark, proxy, peer);
    proxy_finish(mark, sock);
}
