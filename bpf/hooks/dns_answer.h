/* Learning from answers. One counts only if a resolver of the session's sent it, when asked. */
#pragma once

#include "hooks/dns_destination.h"
#include "hooks/dns_packet.h"

#define DNS_PENDING_NS (60 * NS_PER_SECOND)
#define DNS_FORGERY_NS (10 * NS_PER_SECOND)
/* Seconds, so that even with a TTL of zero the connect that follows gets through. */
#define DNS_TTL_LEAST 2

/* When each query that awaits its answer was sent. */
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

/* Of the question in the reader, on this socket and to this server. */
PK_INLINE __u64 dns_pending_key(struct work *work)
{
    const struct dns_payload *payload = &work->dns.payload;

    return pk_mix(pk_dns_exchange_key(&work->dns.logic.message),
                  dns_address_key(work, payload->socket_cookie, &payload->server));
}

PK_FUNCTION int dns_await_answer(struct work *work)
{
    if (!work)
        return 0;
    __u64 key = dns_pending_key(work);
    __u64 now = work->dns.logic.score.now;

    bpf_map_update_elem(&dns_pending, &key, &now, BPF_ANY);
    return 0;
}

PK_FUNCTION int dns_claim_answer(struct work *work)
{
    if (!work)
        return 0;
    __u64 key = dns_pending_key(work);
    const __u64 *sent = bpf_map_lookup_elem(&dns_pending, &key);

    return sent && work->dns.logic.score.now < *sent + DNS_PENDING_NS &&
           bpf_map_delete_elem(&dns_pending, &key) == 0;
}

PK_STEP dns_put_dot(__u64 index, void *context)
{
    struct dns_work *dns = &work_of(context)->dns;
    __u32 start = pk_dns_start(&dns->logic.message.reader.name, index + 1);

    dns->label.text[pk_index(start - 1, PK_NAME_MAX + 1)] = '.';
    return 0;
}

PK_STEP dns_label_address(__u64 index, void *context)
{
    struct work *work = work_of(context);
    __u64 key = dns_address_key(work, work->session,
                                &work->dns.answer.addresses[pk_index(index, PK_DNS_ADDRESSES_MAX)]);
    __u64 own_key = dns_asker_key(key, &work->record.actor.process);
    struct dns_label *label = &work->dns.label;

    label->is_one_of_many = 0;
    bpf_map_update_elem(&dns_labels, &own_key, label, BPF_ANY);
    const struct dns_label *last = bpf_map_lookup_elem(&dns_labels, &key);

    label->is_one_of_many = last && (last->is_one_of_many || last->key != label->key);
    bpf_map_update_elem(&dns_labels, &key, label, BPF_ANY);
    return 0;
}

/* Inline, since Linux 6.1 takes no map value from a global function's argument. */
PK_INLINE void dns_label_addresses(struct work *work)
{
    struct pk_dns_reader *reader = &work->dns.logic.message.reader;
    struct dns_label *label = &work->dns.label;

    label->key = pk_dns_whole_key(reader);
    label->granted = work->dns.logic.granted.host;
    label->size = reader->name.size ? reader->name.size - 1 : 0;
    pk_copy(label->text, &reader->name.wire[1], sizeof(label->text));
    work_loop(work, reader->name.labels, dns_put_dot);
    work_loop(work, work->dns.answer.count, dns_label_address);
}

/* Goes through each address with each matching entry of egress.allow. */
PK_STEP dns_grant_address(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    const struct pk_dns *logic = &work->dns.logic;
    const struct pk_header *header = pk_header_of(logic->listing.image);
    __u64 index = pk_index(turn, PK_DNS_ADDRESSES_MAX);
    __u64 ttl = work->dns.answer.ttls[index];

    if (!header || index >= work->dns.answer.count)
        return 0;
    ttl = ttl > header->min_ttl ? ttl : header->min_ttl;
    ttl = ttl > DNS_TTL_LEAST ? ttl : DNS_TTL_LEAST;
    dns_grant(dns_address_key(work, work->session, &work->dns.answer.addresses[index]),
              pk_set_at(&logic->listing.egress, turn / PK_DNS_ADDRESSES_MAX), logic->score.now,
              logic->score.now + ttl * NS_PER_SECOND);
    return 0;
}

PK_FUNCTION int dns_grant_addresses(struct work *work, pk_image image)
{
    if (!work || !(pk_features(image) & PK_FEATURE_EGRESS_NAMES))
        return 0;
    pk_dns_lists(&work->dns.logic, image);
    work_loop(work, work->dns.logic.listing.egress.count * PK_DNS_ADDRESSES_MAX, dns_grant_address);
    return 0;
}

/* Reads the `size` bytes in the reader, and gives whether they hold addresses that count. */
PK_FUNCTION int dns_read_answer(struct work *work, struct pk_dns_state *state, __u32 size)
{
    if (!work || !state)
        return 0;
    struct pk_dns_message *message = &work->dns.logic.message;

    pk_dns_reader_open(&message->reader, PK_ZONES_SLOT, size);
    if (!pk_dns_read_reply(message) || !dns_claim_answer(work))
        return 0;
    pk_dns_read_answer(message, &work->dns.answer);
    if (message->options.server_cookie)
        *pk_dns_cookie_slot(state, message->options.server_cookie) = message->options.server_cookie;
    return work->dns.answer.count != 0;
}

PK_INLINE void dns_take_answer(struct dns_loop *loop, __u32 size)
{
    struct work *work = loop->work;

    if (!dns_read_answer(work, loop->state, size))
        return;
    pk_dns_strip(&work->dns.logic);
    pk_dns_find_grants(&work->dns.logic);
    dns_label_addresses(work);
    for_each_layer (work)
        dns_grant_addresses(work, work->match.image);
}

PK_STEP dns_answer_step(__u64 turn, void *context)
{
    struct dns_loop *loop = context;
    const struct dns_payload *payload = &loop->work->dns.payload;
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
