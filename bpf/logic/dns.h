/*
 * Computes the verdict on one message to port 53, under each of a session's policies.
 *
 *     pk_dns_open(dns, zones, ...);
 *     for each policy: pk_dns_add_layer(dns, policy, &question);
 *     for each message: put it in dns->message.reader.bytes, then pk_dns_evaluate(dns, ...);
 */
#pragma once

#include "logic/dns_lists.h"
#include "logic/dns_tunnel.h"
#include "logic/verdict.h"

/* One policy's verdict for each way in which a query can be wrong. */
struct pk_dns_layer {
    pk_policy policy;
    __u32 features;
    __u16 refuses_server;
    __u16 exempts; /* working state: the name is exempt from tunnel detection */
    struct pk_verdict name;
    struct pk_verdict tunnel;
    struct pk_verdict malformed;
};

struct pk_dns_granted {
    __u64 session; /* as `grants` in struct pk_session */
    __u64 host;    /* pk_host_key() of the most specific grant found, or 0 */
    __u64 key;     /* working state */
    struct pk_lift lift;
};

struct pk_dns {
    struct pk_dns_granted granted;
    struct pk_dns_message message;
    struct pk_dns_score score;
    struct pk_dns_listing listing;
    struct pk_dns_layer layers[PK_LAYERS_MAX];
    __u32 layer_count;
    __u32 enforcing; /* some layer is not in audit mode */
    __u32 scored;    /* some layer wants the name scored */
    __u32 is_tunnel; /* the verdict is for a tunnel, which `score` describes */
    struct pk_verdict verdict;
};

/* `search` may be null. `trusted` is whether the server is one of the session's resolvers. */
PK_INLINE void pk_dns_open(struct pk_dns *dns, pk_policy zones, const __u64 *search, bool trusted,
                           __u64 now)
{
    dns->score.zones = zones;
    dns->score.trusted = trusted;
    dns->score.now = now;
    for (int i = 0; i < PK_DNS_SEARCH_MAX; i++)
        dns->score.search.configured[i] = search && trusted ? search[i] : 0;
    dns->granted.session = 0;
    dns->layer_count = 0;
    dns->enforcing = 0;
}

PK_INLINE bool pk_dns_stricter(struct pk_verdict *verdict, const struct pk_verdict *other)
{
    __u8 locks = verdict->locks | other->locks;
    bool stricter = other->rank > verdict->rank;

    if (stricter)
        *verdict = *other;
    verdict->locks = locks;
    return stricter;
}

/* Like pk_decide_operation(), which nests more calls than a packet hook has frames left for. */
PK_FUNCTION int pk_dns_decide_operation(pk_policy policy, __u32 operation,
                                        const struct pk_question *question,
                                        struct pk_verdict *verdict)
{
    __u64 node = pk_key(PK_KEY_OPERATION, operation, 0);

    if (!question || !verdict)
        return 0;
    for (__u32 i = 0; i <= PK_SET_MAX; i++) {
        const struct pk_entry *item = pk_find(policy, pk_key(PK_KEY_GUARD_ITEM, node, i));

        if (!item && pk_header_of(policy))
            return 0;
        if (!item)
            break;
        pk_evaluate_guard(policy, item->item, question, verdict);
    }
    pk_deny_at_limit(question, verdict);
    return 0;
}

/* Adds a policy. `server_listed` is whether its egress.allow contains the server's address. */
PK_FUNCTION int pk_dns_add_layer(struct pk_dns *dns, pk_policy policy, struct pk_question *question,
                                 __u32 server_listed)
{
    if (!dns || !question)
        return 0;
    struct pk_dns_layer *layer = &dns->layers[pk_index(dns->layer_count++, PK_LAYERS_MAX)];

    *layer = (struct pk_dns_layer){.policy = policy, .features = pk_features(policy)};
    if (!pk_header_of(policy))
        layer->features = PK_FEATURE_DNS_DENY;
    dns->enforcing |= !question->audit;
    question->access = PK_ACCESS_PERFORM;
    pk_dns_decide_operation(policy, PK_OP_DNS_TUNNEL, question, &layer->tunnel);
    pk_dns_decide_operation(policy, PK_OP_DNS_MALFORMED, question, &layer->malformed);
    if (layer->features & (PK_FEATURE_DNS_DENY | PK_FEATURE_DNS_DENY_LIST))
        pk_dns_decide_operation(policy, PK_OP_DNS_NAME, question, &layer->name);
    layer->refuses_server =
        layer->features & PK_FEATURE_DNS_DENY && !dns->score.trusted && !server_listed;
    return 0;
}

/* Sets score.labels to the number of labels in the reader's name before its search suffix. */
PK_FUNCTION int pk_dns_strip(struct pk_dns *dns)
{
    if (!dns)
        return 0;
    struct pk_dns_score *score = &dns->score;
    struct pk_dns_reader *reader = &dns->message.reader;

    score->labels = reader->name.labels;
    if (score->search.configured[0]) {
        pk_zone_of(score->zones, &reader->name, score->labels, &score->zone);
        score->labels = pk_dns_strip_configured(&score->search, reader, &score->zone);
    }
    return 0;
}

/* Call after pk_dns_strip(). Fills dns->listing for the name with and without its search suffix. */
PK_INLINE __u32 pk_dns_lists(struct pk_dns *dns, pk_policy policy)
{
    const struct pk_dns_name *name = &dns->message.reader.name;

    pk_dns_listing_open(&dns->listing, policy);
    pk_dns_match(&dns->listing, name, name->labels);
    if (dns->score.labels != name->labels)
        pk_dns_match(&dns->listing, name, dns->score.labels);
    return dns->listing.lists;
}

PK_STEP pk_dns_grant_step(__u64 index, void *context)
{
    struct pk_dns *dns = pk_loop_state(context);
    struct pk_dns_granted *granted = &dns->granted;
    __u32 label = dns->score.labels - 1 - index;

    granted->key =
        pk_dns_child_key(granted->key, pk_dns_label_hash(&dns->message.reader.name, label));
    __u64 host = pk_host_key(granted->key, label != 0);

    if (pk_lift_add(&granted->lift, granted->session, host))
        granted->host = host;
    return 0;
}

/* Call after pk_dns_strip(). An untrusted server can read every name, so no grant applies there. */
PK_FUNCTION int pk_dns_find_grants(struct pk_dns *dns)
{
    struct pk_loop_context loop = {dns};

    if (!dns)
        return 0;
    dns->granted.host = dns->granted.key = 0;
    if (!dns->granted.session || !dns->score.trusted)
        return 0;
    dns->granted.lift = (struct pk_lift){0};
    pk_loop(dns->score.labels, pk_dns_grant_step, &loop);
    return 0;
}

/* If a grant lifts this verdict, notes it in dns->verdict and returns its number; otherwise 0. */
PK_FUNCTION int pk_dns_lifts(struct pk_dns *dns, const struct pk_verdict *verdict)
{
    if (!dns || !verdict || !dns->granted.host || verdict->outcome < PK_WOULD_DENY ||
        verdict->flags & PK_FLAG_BOUND)
        return 0;
    __u16 grant = pk_lift_covers(&dns->granted.lift, PK_ACCESS_PERFORM, verdict->locks);

    if (grant && dns->verdict.rank < PK_RANK_GRANTED)
        dns->verdict = (struct pk_verdict){.rule = verdict->rule,
                                           .rank = PK_RANK_GRANTED,
                                           .layer = verdict->layer,
                                           .grant = grant};
    return grant;
}

PK_FUNCTION int pk_dns_evaluate_lists(struct pk_dns *dns, __u32 index)
{
    if (!dns)
        return 0;
    struct pk_dns_layer *layer = &dns->layers[pk_index(index, PK_LAYERS_MAX)];
    __u32 lists = pk_dns_lists(dns, layer->policy);
    bool refused = lists & PK_DNS_DENY || layer->refuses_server ||
                   (layer->features & PK_FEATURE_DNS_DENY && !(lists & PK_DNS_ALLOW));

    if (refused && !pk_dns_lifts(dns, &layer->name))
        pk_dns_stricter(&dns->verdict, &layer->name);
    layer->exempts =
        (lists & PK_DNS_ALLOW && dns->score.trusted) || pk_dns_lifts(dns, &layer->tunnel);
    dns->scored |= layer->tunnel.rank && !layer->exempts;
    return 0;
}

/* Bytes that are not a plain query could contain any name, so the rules for names apply too. */
PK_FUNCTION int pk_dns_evaluate_malformed(struct pk_dns *dns)
{
    if (!dns)
        return 0;
    dns->verdict = (struct pk_verdict){0};
    dns->is_tunnel = 0;
    for (__u32 i = 0; i < PK_LAYERS_MAX && i < dns->layer_count; i++)
        pk_dns_stricter(&dns->verdict, &dns->layers[i].malformed);
    struct pk_verdict unread = {0};

    for (__u32 i = 0; i < PK_LAYERS_MAX && i < dns->layer_count; i++)
        pk_dns_stricter(&unread, &dns->layers[i].name);
    if (unread.outcome > dns->verdict.outcome)
        dns->verdict = unread;
    return 0;
}

PK_FUNCTION int pk_dns_evaluate_tunnel(struct pk_dns *dns, __u32 by_name)
{
    for (__u32 i = 0; dns && i < PK_LAYERS_MAX && i < dns->layer_count; i++) {
        if (!(by_name && dns->layers[i].exempts))
            dns->is_tunnel |= pk_dns_stricter(&dns->verdict, &dns->layers[i].tunnel);
    }
    return 0;
}

/* Sets dns->verdict for the `size` bytes in the reader, which are a full message if `whole`. */
PK_FUNCTION int pk_dns_evaluate(struct pk_dns *dns, struct pk_dns_state *state, __u32 size,
                                __u32 whole)
{
    if (!dns || !state)
        return 0;
    struct pk_dns_score *score = &dns->score;

    pk_dns_reader_open(&dns->message.reader, score->zones, size);
    if (!pk_dns_read_query(&dns->message, size) || !whole)
        return pk_dns_evaluate_malformed(dns);
    dns->verdict = (struct pk_verdict){0};
    dns->is_tunnel = 0;
    dns->scored = 0;
    pk_dns_strip(dns);
    pk_dns_find_grants(dns);
    for (__u32 i = 0; i < PK_LAYERS_MAX && i < dns->layer_count; i++)
        pk_dns_evaluate_lists(dns, i);
    /*
     * A query that is denied is not charged. If every layer audits, one that would be denied is not
     * charged either, so both modes keep the same budgets.
     */
    if (dns->verdict.outcome >= (dns->enforcing ? PK_DENIED : PK_WOULD_DENY))
        return 0;
    if (!pk_dns_score_rest(score, &dns->message, state)) {
        pk_dns_locate_domain(score, &dns->message.reader, state);
        pk_dns_evaluate_tunnel(dns, false);
    } else if (dns->scored && !pk_dns_score_name(score, &dns->message, state)) {
        pk_dns_evaluate_tunnel(dns, true);
    }
    return 0;
}
