/* Finds the DNS messages in a packet. */
#pragma once

#include "net/socket.h"

#define UDP_HEADER_SIZE 8
#define TCP_FLAG_SYN 0x02
#define TCP_FLAG_URG 0x20
#define SKBFL_ZEROCOPY_ENABLE 1
#define SKB_FRAGS_MAX 48
/* A fragment starts with its page pointer, whose field name varies by kernel. */
#define SKB_FRAG_SIZE 16

/*
 * Whether the page is a socket or pipe buffer, which belongs to no file and is mapped by no
 * process. Its map count is then -1, or less if the kernel stores the page's type there.
 */
PK_FUNCTION int dns_page_is_private(__u64 page)
{
    bool is_tail = read_word(page + sizeof(long)) & 1;

    return !is_tail && !KPOINTER(page, page, mapping) && KREAD(page, page, _mapcount).counter < 0;
}

/* Whether the sender can still change the payload, as after MSG_ZEROCOPY, sendfile or vmsplice. */
PK_FUNCTION int dns_payload_can_change(__u64 skb)
{
    __u64 shared = KPOINTER(sk_buff, skb, head) + KREAD(sk_buff, skb, end);
    __u32 count = KREAD(skb_shared_info, shared, nr_frags);
    __u64 frags = shared + KOFFSET(skb_shared_info, frags);

    if (KREAD(skb_shared_info, shared, flags) & SKBFL_ZEROCOPY_ENABLE ||
        KPOINTER(skb_shared_info, shared, frag_list) || count > SKB_FRAGS_MAX)
        return 1;
    for (__u64 i = 0; i < SKB_FRAGS_MAX && i < count; i++) {
        if (!dns_page_is_private(read_word(frags + i * SKB_FRAG_SIZE)))
            return 1;
    }
    return 0;
}

struct tcp_start {
    __u16 ports[2];
    __u32 sequence;
    __u32 acknowledged;
    __u8 words;
    __u8 flags;
    __u16 window;
};

struct dns_span {
    __u32 offset;
    __u32 size;
    __u32 sequence;
    __u32 flags; /* TCP flags */
};

PK_INLINE bool dns_find_span(struct __sk_buff *skb, const struct packet *packet,
                             struct dns_span *span)
{
    struct tcp_start tcp;

    *span = (struct dns_span){.offset = packet->transport + UDP_HEADER_SIZE};
    if (packet->remote.protocol == PROTOCOL_TCP) {
        if (bpf_skb_load_bytes(skb, packet->transport, &tcp, sizeof(tcp)))
            return false;
        span->offset = packet->transport + (tcp.words >> 4) * 4;
        span->flags = tcp.flags;
        span->sequence = bpf_ntohl(tcp.sequence) + (tcp.flags & TCP_FLAG_SYN ? 1 : 0);
    }
    span->size = skb->len - span->offset;
    return span->offset <= skb->len;
}

/* Whether a segment holds bytes of the stream that have not been read yet. */
PK_INLINE bool dns_stream_advances(struct dns_stream *stream, const struct dns_span *span)
{
    if (!stream->started)
        *stream = (struct dns_stream){.next = span->sequence, .started = 1};
    return span->size && (__s32)(span->sequence + span->size - stream->next) > 0;
}

struct dns_loop {
    struct __sk_buff *skb;
    struct scratch *scratch;
    struct pk_dns_state *state;
    struct dns_socket *socket;
};

/* Copies as much of a message as the payload holds into the reader. Returns the number of bytes. */
PK_INLINE __u32 dns_load(struct dns_loop *loop, __u32 offset, __u32 size)
{
    const struct dns_payload *payload = &loop->scratch->dns.payload;
    __u64 loaded = size < payload->size - offset ? size : payload->size - offset;

    loaded = loaded < PK_DNS_MESSAGE_MAX ? loaded : PK_DNS_MESSAGE_MAX;
    if (!loaded || bpf_skb_load_bytes(loop->skb, payload->offset + offset,
                                      loop->scratch->dns.logic.message.reader.bytes,
                                      pk_index(loaded - 1, PK_DNS_MESSAGE_MAX) + 1))
        return 0;
    return loaded;
}

enum dns_piece {
    DNS_PIECE_NONE, /* the payload is used up */
    DNS_PIECE_PREFIX,
    DNS_PIECE_WHOLE,
    DNS_PIECE_PART, /* part of a message that continues in a later segment */
};

/* Consumes one byte of a length prefix, or one message, of which it loads `*loaded` bytes. */
PK_INLINE enum dns_piece dns_stream_read(struct dns_loop *loop, struct dns_stream *stream,
                                         __u32 *loaded)
{
    const struct dns_payload *payload = &loop->scratch->dns.payload;
    __u32 offset = stream->next - payload->sequence;
    __u32 size = stream->size;
    __u8 byte = 0;

    if (offset >= payload->size)
        return DNS_PIECE_NONE;
    if (stream->prefix_bytes < 2) {
        bpf_skb_load_bytes(loop->skb, payload->offset + offset, &byte, 1);
        stream->size = size << 8 | byte;
        stream->prefix_bytes++;
        stream->next++;
        return DNS_PIECE_PREFIX;
    }
    *loaded = dns_load(loop, offset, size);
    *stream = (struct dns_stream){.next = stream->next + size, .started = 1};
    return *loaded == size ? DNS_PIECE_WHOLE : DNS_PIECE_PART;
}
