/* The names in a policy's dns.allow, dns.deny and egress.allow. */
#pragma once

#include "abi/dns.h"
#include "policy/builder.h"
#include "policy/policy.h"

enum dns_list {
    DNS_LIST_ALLOW,
    DNS_LIST_DENY,
    DNS_LIST_EGRESS,
};

/*
 * A pattern is a name, or `*.` and a name for everything below it. Gives its one spelling, in lower
 * case with no final dot, which the caller frees; or says what is wrong with it.
 */
int dns_pattern_parse(const char *text, char **pattern, struct error *error);

/* Whether a parsed pattern is a wildcard over a zone where anyone can publish. */
bool dns_pattern_is_open(const char *pattern);

/*
 * Adds a parsed pattern to an image, with the header's features that follow from it. `port` is for
 * DNS_LIST_EGRESS, where 0 is every port.
 */
void dns_list_add(struct builder *builder, enum dns_list list, const char *pattern, uint16_t port);

/* The keys of the search domains in the text of a resolv.conf, then zeros. */
void dns_search_keys(const uint64_t seed[2], const char *resolv_conf, __u64 keys[PK_DNS_SEARCH_MAX]);

/* What a new session's first look-up of a name meets, at its own resolver. */
struct dns_explanation {
    uint64_t rule;      /* 0 if no rule objects */
    uint8_t outcome;    /* enum pk_outcome */
    const char *reason; /* a phrase, such as "dns.allow lists it" */
    bool egress_listed; /* egress.allow opens its addresses, on the port asked about */
};

int dns_explain(const struct image *image, bool audit, const char *name, uint16_t port,
                struct dns_explanation *out, struct error *error);
