/* The per-session state of the DNS logic, and the formats of the tables that it reads. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

#define PK_DNS_PORT 53
#define PK_DNS_SEARCH_MAX 6

/* Sizes of the tables that all sessions share. */
#define PK_DNS_PENDING_MAX 4096   /* queries that await an answer */
#define PK_DNS_GRANTS_MAX 4096    /* addresses that DNS answers have allowed */
#define PK_DNS_HOSTNAMES_MAX 4096 /* host names of addresses, by session and by process */
#define PK_DNS_VISITS_MAX 8192    /* destinations that sessions have contacted */

/* Sizes of the per-session tables. Each is a power of two. */
#define PK_DNS_DOMAINS 512       /* domains with a budget of their own */
#define PK_DNS_SHARED_DOMAINS 64 /* budgets that the remaining domains share */
#define PK_DNS_SEEN 2048         /* names that have been charged, and so can be repeated for free */
#define PK_DNS_RECENT 32
#define PK_DNS_LEARNED 8
#define PK_DNS_COOKIES 16

/* Each of these budgets has PK_DNS_SESSION_BUDGET units. */
enum pk_dns_budget {
    PK_DNS_BUDGET_NAMES,
    PK_DNS_BUDGET_EXTRA, /* bytes outside the question */
    PK_DNS_BUDGET_SIDE,  /* letter case, reverse look-ups, headers sent to an untrusted server */
    PK_DNS_BUDGETS,
};

struct pk_dns_domain {
    __u32 tag;    /* 0 in a free entry */
    __u32 spent;  /* never falls; once it passes the budget, the domain is shut */
    __u32 leaked; /* queries << 16 | subdomain bytes */
};

/*
 * Each outermost session has one, zeroed at its start. Nothing that limits a session is ever
 * evicted. Senders update it concurrently, one word at a time.
 */
struct pk_dns_state {
    __u64 started;   /* CLOCK_BOOTTIME of the first query */
    __u64 forged_at; /* when a member last sent from a resolver's address and port */
    __u64 spent[PK_DNS_BUDGETS];
    __u64 recent[PK_DNS_RECENT]; /* recent names, with the search suffix that each was asked with */
    __u32 learned[PK_DNS_LEARNED];
    __u32 learned_count;
    __u32 run;          /* a leaky bucket of encoded-looking bytes, over all domains */
    __u32 run_refusals; /* after PK_DNS_RUN_REFUSALS of these, the bucket stops draining */
    __u32 unused;
    __u32 cookies[PK_DNS_COOKIES]; /* server cookies that resolvers have issued */
    __u32 seen[PK_DNS_SEEN]; /* a name's tag << 8 | a hash of its letter case when first seen */
    struct pk_dns_domain domains[PK_DNS_DOMAINS];
    struct pk_dns_domain shared[PK_DNS_SHARED_DOMAINS];
};
PK_ASSERT_SIZE(struct pk_dns_state, 15512);

/*
 * The zone table in PK_ZONES_SLOT has a denser layout than a policy. After the header, each cell is
 * a bucket of four words. Each word is a name's key, with these flags in its low byte.
 */
enum pk_zone_flag {
    PK_ZONE_SUFFIX = 1 << 0,    /* a public suffix: names are registered directly below it */
    PK_ZONE_WILDCARD = 1 << 1,  /* each name directly below it is a public suffix */
    PK_ZONE_EXCEPTION = 1 << 2, /* an exception to its parent's wildcard */
    PK_ZONE_PRIVATE = 1 << 3,   /* a company runs the suffix, and may read the queries */
    PK_ZONE_PROVIDER = 1 << 4,  /* only the provider runs name servers at or below it */
    PK_ZONE_COMMON = 1 << 5,    /* a single label that many domains have, such as www */
    PK_ZONE_REVERSE4 = 1 << 6,
    PK_ZONE_REVERSE6 = 1 << 7,
};

#define PK_ZONE_FLAGS 0xffULL
#define PK_ZONE_DEPTH_MAX 8 /* labels */
#define PK_ZONE_PROBES_MAX 32

/* In a compiled policy, a DNS name's entry has these flags in words[0]. */
enum pk_dns_list_flag {
    PK_DNS_ALLOW = 1 << 0,
    PK_DNS_DENY = 1 << 1,
    PK_DNS_EGRESS = 1 << 2,
};
