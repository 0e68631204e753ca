/* What the DNS logic keeps for a session, and what it reads from images. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

#define PK_DNS_PORT 53
#define PK_DNS_SEARCH_MAX 6

/* Entries in the tables that all sessions share. */
#define PK_DNS_PENDING_MAX 4096  /* queries that await an answer */
#define PK_DNS_GRANTS_MAX 4096   /* addresses that answers have opened */
#define PK_DNS_LABELLED_MAX 4096 /* names of addresses, by session and by process */
#define PK_DNS_VISITS_MAX 8192   /* destinations that sessions have been to */

/* All are powers of two. */
#define PK_DNS_DOMAINS 512       /* domains with a budget of their own */
#define PK_DNS_SHARED_DOMAINS 64 /* budgets that later domains share */
#define PK_DNS_SEEN 2048         /* names that can be repeated for free */
#define PK_DNS_RECENT 32
#define PK_DNS_LEARNED 8
#define PK_DNS_COOKIES 16

/* Each has PK_DNS_SESSION_BUDGET units. */
enum pk_dns_budget {
    PK_DNS_BUDGET_NAMES,
    PK_DNS_BUDGET_EXTRA, /* bytes outside the question */
    PK_DNS_BUDGET_SIDE,  /* letter case, IPv6 reverse look-ups, headers sent to a stranger */
    PK_DNS_BUDGETS,
};

struct pk_dns_domain {
    __u32 tag;    /* 0 in a free entry */
    __u32 spent;  /* only rises; past the budget, the domain is shut */
    __u32 leaked; /* queries << 16 | subdomain bytes */
};

/*
 * One for each outermost session, all zero at its start. Nothing that limits a session is ever
 * evicted. Senders change it concurrently, one word at a time.
 */
struct pk_dns_state {
    __u64 started;   /* CLOCK_BOOTTIME of the first query */
    __u64 forged_at; /* when a member last sent from a resolver's address and port */
    __u64 spent[PK_DNS_BUDGETS];
    __u64 recent[PK_DNS_RECENT]; /* names, and the suffixes that they were asked with */
    __u32 learned[PK_DNS_LEARNED];
    __u32 learned_count;
    __u32 run;          /* encoded-looking bytes lately, over all domains */
    __u32 run_refusals; /* enough of them, and the run no longer drains */
    __u32 unused;
    __u32 cookies[PK_DNS_COOKIES]; /* server cookies that resolvers gave */
    __u32 seen[PK_DNS_SEEN];       /* a name's tag << 8 | a hash of its first spelling */
    struct pk_dns_domain domains[PK_DNS_DOMAINS];
    struct pk_dns_domain shared[PK_DNS_SHARED_DOMAINS];
};
PK_ASSERT_SIZE(struct pk_dns_state, 15512);

/*
 * The image in PK_ZONES_SLOT has a layout of its own, a quarter of the size: after the header, each
 * cell is a bucket of four words. A word is a name's key with these flags as its low byte.
 */
enum pk_zone_flag {
    PK_ZONE_SUFFIX = 1 << 0,    /* names are registered directly below it */
    PK_ZONE_WILDCARD = 1 << 1,  /* each name directly below it is such a suffix */
    PK_ZONE_EXCEPTION = 1 << 2, /* but not this one */
    PK_ZONE_PRIVATE = 1 << 3,   /* the suffix is a company's, which may read what is asked */
    PK_ZONE_PROVIDER = 1 << 4,  /* no stranger's name server is at or below it */
    PK_ZONE_COMMON = 1 << 5,    /* a single label that many domains have, such as www */
    PK_ZONE_REVERSE4 = 1 << 6,
    PK_ZONE_REVERSE6 = 1 << 7,
};

#define PK_ZONE_FLAGS 0xffULL
#define PK_ZONE_DEPTH_MAX 8 /* labels */
#define PK_ZONE_PROBES_MAX 32

/* In a policy image, a name's entry has these in words[0]. */
enum pk_dns_list_flag {
    PK_DNS_ALLOW = 1 << 0,
    PK_DNS_DENY = 1 << 1,
    PK_DNS_EGRESS = 1 << 2,
};
