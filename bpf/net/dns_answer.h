/* Learns addresses from the answers that the session's resolvers send to pending queries. */
#pragma once

#include "net/dns_destination.h"
#include "net/dns_packet.h"

#define DNS_PENDING_NS (60 * NS_PER_SECOND)
#define DNS_FORGERY_NS (10 * NS_PER_SECOND)
/* The least TTL in seconds, so that a connect still succeeds after an answer with a TTL of 0. */
#define DNS_TTL_LEAST 2

/* The time at which each unanswered query was sent. */
LRU_MAP(dns_pending, __u64, PK_DNS_PENDING_MAX);

PK_FUNCTION int dns_is_resolver(const struct pk_session *session, const union pk_address *address)
{
    for (int i = 0; session && address && i < PK_RESOLVERS_MAX && i < session->resolver_count;
         i++) {
        if (session->resolvers[i].halves[0] == address->halves[0] &&
            session->resolvers[i].halves[1] == address->halves[1])
            return 1;
    }
    return 0;
}

/* The key in dns_pending of the question in the reader, on this socket and to this server. */
PK_INLINE __u64 dns_pending_key(struct scratch *scratch)
{
    const struct dns_payload *payload = &scratch->dns.payload;

    return pk_mix(pk_dns_exchange_key(&scratch->dns.logic.message),
                  dns_address_key(scratch, payload->socket_cookie, &payload->server));
}

PK_FUNCTION int dns_await_answer(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 key = dns_pending_key(scratch);
    __u64 now = scratch->dns.logic.score.now;

    bpf_map_update_elem(&dns_pending, &key, &now, BPF_ANY);
    return 0;
}

PK_FUNCTION int dns_claim_answer(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 key = dns_pending_key(scratch);
    const __u64 *sent = bpf_map_lookup_elem(&dns_pending, &key);

    return sent && scratch->dns.logic.score.now < *sent + DNS_PENDING_NS &&
           bpf_map_delete_elem(&dns_pending, &key) == 0;
}

PK_STEP dns_put_dot(__u64 index, void *context)
{
    struct dns_scratch *dns = &scratch_of(context)->dns;
    __u32 start = pk_dns_start(&dns->logic.message.reader.name, index + 1);

    dns->label.text[pk_index(start - 1, PK_NAME_MAX + 1)] = '.';
    return 0;
}

PK_STEP dns_name_address(__u64 index, void *context)
{
    struct scratch *scratch = scratch_of(context);
    __u64 key =
        dns_address_key(scratch, scratch->session,
                        &scratch->dns.answer.addresses[pk_index(index, PK_DNS_ADDRESSES_MAX)]);
    __u64 own_key = dns_asker_key(key, &scratch->record.actor.process);
    struct dns_hostname *label = &scratch->dns.label;

    label->is_one_of_many = 0;
    bpf_map_update_elem(&dns_labels, &own_key, label, BPF_ANY);
    const struct dns_hostname *last = bpf_map_lookup_elem(&dns_labels, &key);

    label->is_one_of_many = last && (last->is_one_of_many || last->key != label->key);
    bpf_map_update_elem(&dns_labels, &key, label, BPF_ANY);
    return 0;
}

/* This is inlined because Linux 6.1 takes no map value from inside a global function's argument. */
PK_INLINE void dns_name_addresses(struct scratch *scratch)
{
    struct pk_dns_reader *reader = &scratch->dns.logic.message.reader;
    struct dns_hostname *label = &scratch->dns.label;

    label->key = pk_dns_whole_key(reader);
    label->granted = scratch->dns.logic.granted.host;
    label->size = reader->name.size ? reader->name.size - 1 : 0;
    pk_copy(label->text, &reader->name.wire[1], sizeof(label->text));
    scratch_loop(scratch, reader->name.labels, dns_put_dot);
    scratch_loop(scratch, scratch->dns.answer.count, dns_name_address);
}

/* Called once for each pair of an address in the answer and a matching entry of egress.allow. */
PK_STEP dns_grant_address(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    const struct pk_dns *logic = &scratch->dns.logic;
    const struct pk_header *header = pk_header_of(logic->listing.policy);
    __u64 index = pk_index(turn, PK_DNS_ADDRESSES_MAX);
    __u64 ttl = scratch->dns.answer.ttls[index];

    if (!header || index >= scratch->dns.answer.count)
        return 0;
    ttl = ttl > header->min_ttl ? ttl : header->min_ttl;
    ttl = ttl > DNS_TTL_LEAST ? ttl : DNS_TTL_LEAST;
    dns_grant(dns_address_key(scratch, scratch->session, &scratch->dns.answer.addresses[index]),
              pk_set_at(&logic->listing.egress, turn / PK_DNS_ADDRESSES_MAX), logic->score.now,
              logic->score.now + ttl * NS_PER_SECOND);
    return 0;
}

PK_FUNCTION int dns_grant_addresses(struct scratch *scratch, pk_policy policy)
{
    if (!scratch || !(pk_features(policy) & PK_FEATURE_EGRESS_NAMES))
        return 0;
    pk_dns_lists(&scratch->dns.logic, policy);
    scratch_loop(scratch, scratch->dns.logic.listing.egress.count * PK_DNS_ADDRESSES_MAX,
                 dns_grant_address);
    return 0;
}

/* Returns whether the `size` bytes in the reader answer a pending query with some address. */
PK_FUNCTION int dns_read_answer(struct scratch *scratch, struct pk_dns_state *state, __u32 size)
{
    if (!scratch || !state)
        return 0;
    struct pk_dns_message *message = &scratch->dns.logic.message;

    pk_dns_reader_open(&message->reader, PK_ZONES_SLOT, size);
    if (!pk_dns_read_reply(message) || !dns_claim_answer(scratch))
        return 0;
    pk_dns_read_answer(message, &scratch->dns.answer);
    if (message->options.server_cookie)
        *pk_dns_cookie_slot(state, message->options.server_cookie) = message->options.server_cookie;
    return scratch->dns.answer.count != 0;
}

PK_INLINE void dns_take_answer(struct dns_loop *loop, __u32 size)
{
    struct scratch *scratch = loop->scratch;

    if (!dns_read_answer(scratch, loop->state, size))
        return;
    pk_dns_strip(&scratch->dns.logic);
    pk_dns_find_grants(&scratch->dns.logic);
    dns_name_addresses(scratch);
    for_each_layer (scratch)
        dns_grant_addresses(scratch, scratch->match.policy);
}

PK_STEP dns_answer_step(__u64 turn, void *context)
{
    struct dns_loop *loop = context;
    const struct dns_payload *payload = &loop->scratch->dns.payload;
    enum dns_piece piece = turn ? DNS_PIECE_NONE : DNS_PIECE_WHOLE;
    __u32 size = 0;

    if (payload->protocol == PROTOCOL_TCP)
        piece = dns_stream_read(loop, &loop->socket->answers, &size);
    else if (!turn)
        size = dns_load(loop, 0, payload->size);
    if (size)
        dns_take_answer(loop, size);
    return piece == DNS_PIECE_NONE ? 1 : 0;
}
