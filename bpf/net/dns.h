/* Inspects members' packets to and from port 53. Each direction needs seven call frames. */
#pragma once

#include "net/dns_answer.h"

#define IPV4_SOURCE_OFFSET 12
#define IPV6_SOURCE_OFFSET 8

/* Keyed by the slot of an outermost session. The collector adds and deletes the entries. */
HASH_MAP(dns_states, __u32, struct pk_dns_state, PK_SESSIONS_MAX, BPF_F_NO_PREALLOC);

PK_INLINE bool dns_is_trusted(const struct scratch *scratch, const union pk_address *server)
{
    return pk_is_loopback(server) || dns_is_resolver(dns_root_of(scratch), server);
}

/* Returns null if the session has ended. */
PK_INLINE struct pk_dns_state *dns_state_of(const struct socket_mark *mark)
{
    const struct pk_session *session = session_of(mark->session, mark->slot);

    return session ? bpf_map_lookup_elem(&dns_states, &session->root_slot) : NULL;
}

PK_FUNCTION int dns_open(struct scratch *scratch, const struct socket_mark *mark,
                         const struct packet *packet, const struct dns_span *span)
{
    const struct pk_session *root = scratch ? dns_root_of(scratch) : NULL;

    if (!root || !mark || !packet || !span)
        return 0;
    const union pk_address *server = &packet->remote.address;

    scratch->dns.payload = (struct dns_payload){.server = *server,
                                                .program = mark->program,
                                                .offset = span->offset,
                                                .size = span->size,
                                                .sequence = span->sequence,
                                                .protocol = packet->remote.protocol,
                                                .unreliable = (span->flags & TCP_FLAG_URG) != 0};
    pk_dns_open(&scratch->dns.logic, PK_ZONES_SLOT, root->search, dns_is_trusted(scratch, server),
                bpf_ktime_get_boot_ns());
    scratch->dns.logic.granted.session = root->grants;
    return 1;
}

/* Returns whether the session has any policy. */
PK_FUNCTION int dns_add_layers(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    for_each_layer (scratch) {
        scratch->match.address = scratch->dns.payload.server;
        scratch->match.port = PK_DNS_PORT;
        pk_match_address(&scratch->match);
        pk_dns_add_layer(&scratch->dns.logic, scratch->match.policy, &scratch->question,
                         pk_match_flags(&scratch->match) & PK_NODE_ALLOWED);
    }
    return scratch->dns.logic.layer_count != 0;
}

PK_INLINE void dns_add_labels(struct scratch *scratch, __u32 text, __u32 first, __u32 end)
{
    const struct pk_dns_name *name = &scratch->dns.logic.message.reader.name;
    __u32 start = pk_dns_start(name, first);

    /* If there are no labels, record the name's final zero byte, which stands for the root. */
    text_add_bytes(scratch, text, address_of(name->wire) + start,
                   pk_dns_start(name, end) - start + (first == end), false);
}

/* Records the verdict on the message in the reader, and awaits the answer to an allowed query. */
PK_FUNCTION int dns_report(struct scratch *scratch, __u32 net_namespace)
{
    if (!scratch)
        return 0;
    struct pk_dns *logic = &scratch->dns.logic;
    struct pk_dns_message *message = &logic->message;
    struct dns_payload *payload = &scratch->dns.payload;

    scratch_reset(scratch, PK_DNS);
    scratch->verdict = logic->verdict;
    scratch->record.detail.net = (struct pk_net_detail){
        .address = payload->server,
        .socket_cookie = payload->socket_cookie,
        .net_namespace = net_namespace,
        .port = PK_DNS_PORT,
        .query_type = message->has_question ? message->type : 0,
        .leaked_queries = logic->is_tunnel ? logic->score.leaked >> 16 : 0,
        .leaked_bytes = logic->is_tunnel ? logic->score.leaked : 0,
        .protocol = payload->protocol,
    };
    payload->denied = is_denied(scratch);
    if (payload->denied && payload->protocol == PROTOCOL_TCP)
        scratch->record.flags |= PK_FLAG_DESTROY;
    if (!payload->denied && message->has_question)
        dns_await_answer(scratch);
    if (!scratch->record.flags &&
        !should_record(scratch, payload->program,
                       pk_mix(pk_dns_whole_key(&message->reader), message->type)))
        return 0;
    if (message->has_question || message->reader.name.labels)
        dns_add_labels(scratch, 0, 0, message->reader.name.labels);
    if (logic->is_tunnel)
        dns_add_labels(scratch, 1, logic->score.domain_start, logic->score.domain_end);
    emit(scratch);
    return 0;
}

PK_STEP dns_query_step(__u64 turn, void *context)
{
    struct dns_loop *loop = context;
    struct scratch *scratch = loop->scratch;
    const struct dns_payload *payload = &scratch->dns.payload;
    __u32 size = 0;
    bool whole;

    if (payload->protocol == PROTOCOL_TCP) {
        enum dns_piece piece = dns_stream_read(loop, &loop->socket->queries, &size);

        if (piece <= DNS_PIECE_PREFIX)
            return piece == DNS_PIECE_NONE ? 1 : 0;
        whole = piece == DNS_PIECE_WHOLE;
    } else {
        __u32 offset = turn * payload->stride;

        if (turn && offset >= payload->size)
            return 1;
        size = dns_load(loop, offset, payload->stride);
        whole = size == payload->stride || size == payload->size - offset;
    }
    pk_dns_evaluate(&scratch->dns.logic, loop->state, size, whole && !payload->unreliable);
    dns_report(scratch, scratch->record.detail.net.net_namespace);
    return payload->denied ? 1 : 0;
}

/* A member that sends from a resolver's address and port could be answering its own query. */
PK_FUNCTION int dns_note_sender(struct __sk_buff *skb, const struct socket_mark *mark)
{
    const struct pk_session *session = mark ? session_of(mark->session, mark->slot) : NULL;
    const struct pk_session *root = session ? session_at(session->root_slot) : NULL;
    struct pk_dns_state *state = root ? dns_state_of(mark) : NULL;
    union pk_address source = {0};
    __u8 version = 0;

    if (!state)
        return 0;
    bpf_skb_load_bytes(skb, 0, &version, 1);
    if (version >> 4 == 6) {
        bpf_skb_load_bytes(skb, IPV6_SOURCE_OFFSET, &source, sizeof(source));
    } else {
        address_from_ipv4(&source, 0);
        bpf_skb_load_bytes(skb, IPV4_SOURCE_OFFSET, &source.words[3], sizeof(source.words[3]));
    }
    if (dns_is_resolver(root, &source) &&
        (mark->net_namespace == root->net_namespace || !pk_is_loopback(&source)))
        state->forged_at = bpf_ktime_get_boot_ns();
    return 0;
}

/* A SYN that is not a retransmission starts a new connection, with an empty send queue. */
PK_INLINE void dns_note_connection(struct dns_socket *socket, const struct dns_span *span)
{
    if (!(span->flags & TCP_FLAG_SYN) ||
        (socket->queries.started && socket->first_sequence == span->sequence))
        return;
    *socket = (struct dns_socket){.first_sequence = span->sequence};
}

/* Checks an outgoing packet with port 53 at either end. Any protocol but TCP is read as UDP. */
PK_INLINE bool dns_send_denied(struct __sk_buff *skb, struct socket_mark *mark,
                               const struct packet *packet)
{
    struct dns_loop loop = {.skb = skb, .socket = &mark->dns};
    bool is_stream = packet->remote.protocol == PROTOCOL_TCP;
    struct dns_span span;

    if (packet->local_port == PK_DNS_PORT)
        dns_note_sender(skb, mark);
    if (packet->remote.port != PK_DNS_PORT)
        return false;
    if (!dns_find_span(skb, packet, &span))
        return true;
    if (is_stream) {
        dns_note_connection(&mark->dns, &span);
        if (mark->dns.refused)
            return span.size != 0;
        if (!dns_stream_advances(&mark->dns.queries, &span))
            return false;
        /* An earlier segment never reached this hook. Drop this one, and TCP resends both. */
        if ((__s32)(span.sequence - mark->dns.queries.next) > 0)
            return true;
    }
    if (!(loop.state = dns_state_of(mark)))
        return true;
    if (!(loop.scratch = scratch_for_socket(mark, PK_DNS))) {
        /* In audit mode the segment leaves unread, so parsing restarts at the next one. */
        mark->dns.queries.started = scratch_missing(mark->session, mark->slot) != 0;
        return mark->dns.queries.started;
    }
    struct dns_payload *payload = &loop.scratch->dns.payload;
    bool denied = true;

    if (dns_open(loop.scratch, mark, packet, &span) && dns_add_layers(loop.scratch)) {
        payload->socket_cookie = bpf_get_socket_cookie(skb);
        payload->stride = skb->gso_size ? skb->gso_size : span.size;
        payload->unreliable |= dns_payload_can_change(address_of(skb));
        bpf_loop(span.size + 1, dns_query_step, &loop, 0);
        denied = payload->denied;
    }
    mark->dns.refused = denied && is_stream;
    scratch_release(loop.scratch);
    return denied;
}

PK_FUNCTION int dns_answers_count(const struct socket_mark *mark, const union pk_address *server)
{
    const struct pk_session *session = mark ? session_of(mark->session, mark->slot) : NULL;
    const struct pk_session *root = session ? session_at(session->root_slot) : NULL;
    const struct pk_dns_state *state = root ? dns_state_of(mark) : NULL;

    return state && mark->net_namespace == root->net_namespace && dns_is_resolver(root, server) &&
           !(state->forged_at && bpf_ktime_get_boot_ns() < state->forged_at + DNS_FORGERY_NS);
}

/* Reads a TCP or UDP packet from port 53. This runs before the socket can read the answer. */
PK_INLINE void dns_receive(struct __sk_buff *skb, struct socket_mark *mark,
                           const struct packet *packet)
{
    struct dns_loop loop = {.skb = skb, .socket = &mark->dns};
    struct dns_span span;

    if (!dns_answers_count(mark, &packet->remote.address) || !dns_find_span(skb, packet, &span) ||
        (packet->remote.protocol == PROTOCOL_TCP &&
         !dns_stream_advances(&mark->dns.answers, &span)))
        return;
    if (!(loop.state = dns_state_of(mark)) || !(loop.scratch = scratch_for_socket(mark, PK_DNS)))
        return;
    if (dns_open(loop.scratch, mark, packet, &span)) {
        loop.scratch->dns.payload.socket_cookie = bpf_get_socket_cookie(skb);
        bpf_loop(span.size + 1, dns_answer_step, &loop, 0);
    }
    scratch_release(loop.scratch);
}
