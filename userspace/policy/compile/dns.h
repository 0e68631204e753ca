/* The names in a policy's dns.allow, dns.deny and egress.allow. */
#pragma once

#include "abi/dns.h"
#include "abi/session.h"
#include "policy/compile/builder.h"
#include "policy/policy.h"

/* Adds the lists' entries to the builder, and the features that they need to its header. */
void dns_compile_names(const struct policy *policy, struct builder *builder);

/* Stores the keys of the search domains in the text of a resolv.conf, followed by zeros. */
void dns_search_keys(const uint64_t seed[2], const char *resolv_conf,
                     __u64 keys[PK_DNS_SEARCH_MAX]);

/* Fills in the resolvers and the search domains from the resolv.conf below `root`. */
void dns_find_resolvers(const uint64_t seed[2], int root, struct pk_session *session);
bool dns_has_resolver(const struct pk_session *session, const union pk_address *address);
