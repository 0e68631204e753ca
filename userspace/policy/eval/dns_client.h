/* A session that exists only in memory, whose queries go through the kernel's own DNS logic. */
#pragma once

#include "base/text.h"
#include "logic/dns.h"
#include "policy/compile/compiled.h"
#include "policy/parse/dns_table.h"

struct dns_client {
    const union pk_cell *cells; /* of the policy; borrowed */
    struct compiled_policy zones;
    bool audit;
    bool to_stranger; /* it sends to a server that is not one of its resolvers */
    __u64 search[PK_DNS_SEARCH_MAX];
    struct pk_dns_state state;
    struct pk_dns dns;
};

int dns_client_new(const struct compiled_policy *compiled, bool audit, struct dns_client **out,
                   struct error *error);
void dns_client_free(struct dns_client *client);
DEFINE_CLEANUP(struct dns_client *, dns_client_free)

/* Resets it to a new session. */
void dns_client_restart(struct dns_client *client);
/* Returns the verdict on a message that a tool sends at `now`, in nanoseconds. */
struct pk_verdict dns_client_send(struct dns_client *client, const void *message, size_t size,
                                  uint64_t now);

/* What happens when a new session first looks a name up at its own resolver. */
struct dns_explanation {
    uint64_t rule;      /* 0 if no rule objects */
    uint8_t outcome;    /* enum pk_outcome */
    const char *reason; /* a phrase, such as "dns.allow lists it" */
    bool egress_listed; /* egress.allow opens its addresses, on the port asked about */
};

int dns_explain(const struct compiled_policy *compiled, bool audit, const char *name, uint16_t port,
                struct dns_explanation *out, struct error *error);
