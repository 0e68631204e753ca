/*
 * Decides whether a query is part of a tunnel. Data can reach an attacker only through labels below
 * a domain that the attacker controls, so each new subdomain is charged to its domain and to the
 * session. docs/dns.md describes the method.
 */
#pragma once

#include "logic/dns_budget.h"
#include "logic/dns_penalty.h"
#include "logic/dns_query.h"
#include "logic/dns_search.h"

#define PK_DNS_NAME_COST 4
#define PK_DNS_TYPE_COST 16       /* a charged name, queried again with an unusual type */
#define PK_DNS_EXTRA_COST 128     /* for each byte */
#define PK_DNS_HEADER_COST 2      /* the id of a query to an untrusted server */
#define PK_DNS_REVERSE6_COST 24   /* for the bits of an IPv6 address that its owner chooses */
#define PK_DNS_REVERSE6_LABELS 34 /* nibbles, ip6 and arpa */
#define PK_DNS_REVERSE4_LABELS 6

struct pk_dns_score {
    /* Inputs. */
    pk_policy zones;
    __u64 now;
    __u32 trusted; /* the query goes to one of the session's resolvers */
    __u32 labels;  /* the number of labels without a configured search suffix */
    /* For a tunnel: the labels that are its domain, and how much reached that domain before. */
    __u32 domain_start;
    __u32 domain_end;
    __u32 leaked;
    /* Working state. */
    __u32 data_labels;
    /* `labels` excludes a learned suffix, whose owner can read all the other labels. */
    __u32 suffixed;
    __u32 has_domain;
    __u64 domain_key;
    __u64 name_key;
    struct pk_dns_zone zone;
    struct pk_dns_search search;
    struct pk_dns_look look;
};

/* Finds the registered domain of the first score->labels labels. Returns whether it is shut. */
PK_FUNCTION int pk_dns_locate_domain(struct pk_dns_score *score, struct pk_dns_reader *reader,
                                     struct pk_dns_state *state)
{
    if (!score || !reader || !state)
        return 0;
    pk_zone_of(score->zones, &reader->name, score->labels, &score->zone);
    score->domain_start = score->labels > score->zone.depth ? score->labels - score->zone.depth : 0;
    score->domain_end = score->labels;
    score->leaked = 0;
    score->domain_key = pk_dns_key(reader, score->labels, score->zone.depth);
    score->has_domain = !(score->trusted && score->zone.flags & PK_ZONE_PROVIDER);
    __u32 number = pk_dns_find_domain(state, score->domain_key, false);

    if (!score->has_domain || number == PK_DNS_NO_DOMAIN)
        return 0;
    score->leaked = pk_dns_domain_at(state, number)->leaked;
    return pk_dns_is_shut(pk_dns_domain_at(state, number));
}

/* Whether the name is a well-formed reverse look-up, which has no room for other data. */
PK_FUNCTION int pk_dns_is_reverse(struct pk_dns_score *score, const struct pk_dns_name *name)
{
    if (!score || !name || score->labels < 2 ||
        !(score->zone.flags & (PK_ZONE_REVERSE4 | PK_ZONE_REVERSE6)))
        return 0;
    __u32 parts = score->labels - 2;

    pk_dns_look_over(&score->look, name, parts);
    if (score->zone.flags & PK_ZONE_REVERSE6)
        return score->labels <= PK_DNS_REVERSE6_LABELS && score->look.data_size == 2 * parts &&
               !score->look.not_hex;
    return score->labels <= PK_DNS_REVERSE4_LABELS && !score->look.not_octets;
}

/* Charges the domain and the session. Returns whether the name may pass. */
PK_FUNCTION int pk_dns_pay(struct pk_dns_score *score, struct pk_dns_state *state,
                           __u32 domain_units, __u32 session_units)
{
    if (!score || !state)
        return 0;
    __u32 spent = PK_DNS_RATION + 1;

    if (domain_units) {
        struct pk_dns_domain *domain =
            pk_dns_domain_at(state, pk_dns_find_domain(state, score->domain_key, true));

        score->leaked = domain->leaked;
        if (pk_dns_is_shut(domain))
            return 0;
        spent = __sync_fetch_and_add(&domain->spent, domain_units) + domain_units;
        if (spent > PK_DNS_DOMAIN_BUDGET)
            return 0;
    }
    if (!score->suffixed && !pk_dns_extend_run(state, score->look.penalty))
        return 0;
    return pk_dns_spend(state, PK_DNS_BUDGET_NAMES, session_units, score->now) ||
           (spent <= PK_DNS_RATION && session_units <= PK_DNS_RATION);
}

/* Charges a new name. Afterwards score->look describes the labels that the session paid for. */
PK_FUNCTION int pk_dns_charge_name(struct pk_dns_score *score, const struct pk_dns_name *name,
                                   struct pk_dns_state *state)
{
    if (!score || !name || !state)
        return 0;
    __u32 domain_units = 0;

    if (score->has_domain && score->domain_start) {
        pk_dns_look_over(&score->look, name, score->domain_start);
        domain_units = PK_DNS_NAME_COST + score->look.data_size + score->look.penalty;
    }
    pk_dns_look_over(&score->look, name, score->data_labels);
    if (!pk_dns_pay(score, state, domain_units,
                    PK_DNS_NAME_COST + score->look.data_size + score->look.penalty))
        return 0;
    if (domain_units)
        pk_dns_count_leak(
            &pk_dns_domain_at(state, pk_dns_find_domain(state, score->domain_key, true))->leaked,
            pk_dns_start(name, score->domain_start) - 1);
    return 1;
}

/* Clients query these three types together for any host, so they carry no information. */
PK_INLINE bool pk_dns_is_usual_type(const struct pk_dns_message *message)
{
    return message->class == PK_DNS_CLASS_IN &&
           (message->type == PK_DNS_A || message->type == PK_DNS_AAAA ||
            message->type == PK_DNS_HTTPS);
}

/* Charges what is new about the query: its name, its type, or its letter case. */
PK_FUNCTION int pk_dns_charge(struct pk_dns_score *score, struct pk_dns_message *message,
                              struct pk_dns_state *state)
{
    if (!score || !message || !state)
        return 0;
    struct pk_dns_look *look = &score->look;
    __u64 typed = pk_mix(score->name_key, 1ULL << 32 | (__u64)message->type << 16 | message->class);

    pk_dns_look_over(look, &message->reader.name, 0);
    __u32 sighting = pk_dns_sight(state, score->name_key, look->spelling, false);
    bool paid = sighting == PK_DNS_NEW && score->data_labels;

    if (paid && !pk_dns_charge_name(score, &message->reader.name, state))
        return 0;
    if (paid)
        pk_dns_sight(state, score->name_key, look->spelling, true);
    else if (sighting != PK_DNS_REPEAT && look->rest_case == PK_CASE_MIXED &&
             !pk_dns_spend(state, PK_DNS_BUDGET_SIDE, look->letters / 8, score->now))
        return 0;
    if (pk_dns_is_usual_type(message) || pk_dns_sight(state, typed, 0, false) != PK_DNS_NEW)
        return 1;
    if (!paid && !pk_dns_pay(score, state, PK_DNS_TYPE_COST, PK_DNS_NAME_COST))
        return 0;
    pk_dns_sight(state, typed, 0, true);
    return 1;
}

/* Returns the number of labels that someone other than a registry or a provider can read. */
PK_FUNCTION __u32 pk_dns_data_labels(const struct pk_dns_score *score,
                                     const struct pk_dns_name *name)
{
    if (!score || !name)
        return 0;
    __u32 fixed = score->zone.public_depth + 1;

    if (score->suffixed || !score->trusted)
        fixed = score->zone.known_top ? score->zone.public_depth : 0;
    if (score->labels <= fixed)
        return 0;
    if (score->labels == fixed + 1 && pk_label_flags(score->zones, name, 0) & PK_ZONE_COMMON)
        return 0;
    return score->labels - fixed;
}

PK_INLINE bool pk_dns_charge_reverse(struct pk_dns_score *score, struct pk_dns_state *state)
{
    if (score->trusted && score->zone.flags & PK_ZONE_REVERSE4)
        return true;
    if (pk_dns_sight(state, score->name_key, 0, false) != PK_DNS_NEW)
        return true;
    if (!pk_dns_spend(state, PK_DNS_BUDGET_SIDE,
                      score->zone.flags & PK_ZONE_REVERSE6 ? PK_DNS_REVERSE6_COST : 4, score->now))
        return false;
    pk_dns_sight(state, score->name_key, 0, true);
    return true;
}

/* Charges the question. Returns whether it may pass. */
PK_FUNCTION int pk_dns_score_name(struct pk_dns_score *score, struct pk_dns_message *message,
                                  struct pk_dns_state *state)
{
    if (!score || !message || !state)
        return 0;
    struct pk_dns_reader *reader = &message->reader;
    bool shut = pk_dns_locate_domain(score, reader, state);

    score->suffixed = 0;
    score->name_key = pk_dns_key(reader, score->labels, score->labels);
    pk_dns_note_suffix(state, score->name_key, 0);
    if (!score->has_domain)
        return 1;
    if (pk_dns_is_reverse(score, &reader->name))
        return pk_dns_charge_reverse(score, state);
    if (shut)
        return 0;
    if (score->trusted && score->labels == reader->name.labels) {
        score->search.zones = score->zones;
        score->labels = pk_dns_strip_learned(&score->search, reader, &score->zone, state);
        score->suffixed = score->labels != reader->name.labels;
    }
    if (score->suffixed) {
        if (pk_dns_locate_domain(score, reader, state))
            return 0;
        /* The domain is charged when the name is queried without the suffix. */
        score->has_domain = 0;
        score->name_key = pk_dns_key(reader, score->labels, score->labels);
    }
    score->name_key = pk_mix(score->name_key, score->suffixed || !score->trusted);
    score->data_labels = pk_dns_data_labels(score, &reader->name);
    return pk_dns_charge(score, message, state);
}

/*
 * Charges the header and the EDNS options, and returns whether they may pass. A resolver does not
 * forward the header, so a header sent to one is free.
 */
PK_FUNCTION int pk_dns_score_rest(const struct pk_dns_score *score,
                                  const struct pk_dns_message *message, struct pk_dns_state *state)
{
    if (!score || !message || !state)
        return 0;
    const struct pk_dns_options *options = &message->options;
    __u64 extra = options->extra;
    __u64 side = PK_DNS_HEADER_COST + (options->cookie_size ? PK_DNS_CLIENT_COOKIE_SIZE : 0);

    if (options->server_cookie &&
        *pk_dns_cookie_slot(state, options->server_cookie) != options->server_cookie)
        extra += options->cookie_size - PK_DNS_CLIENT_COOKIE_SIZE;
    return pk_dns_spend(state, PK_DNS_BUDGET_EXTRA, extra * PK_DNS_EXTRA_COST, score->now) &&
           pk_dns_spend(state, PK_DNS_BUDGET_SIDE, score->trusted ? 0 : side, score->now);
}
