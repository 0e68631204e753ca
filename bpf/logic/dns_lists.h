/* Matches a name against one policy's dns.allow, dns.deny and egress.allow. */
#pragma once

#include "logic/dns_name.h"
#include "logic/set.h"

struct pk_dns_listing {
    __u32 lists;          /* enum pk_dns_list_flag */
    struct pk_set egress; /* the entries of egress.allow that match */
    /* Working state. */
    pk_policy policy;
    __u32 labels;
    __u64 key;
};

PK_INLINE void pk_dns_listing_open(struct pk_dns_listing *listing, pk_policy policy)
{
    listing->policy = policy;
    listing->lists = 0;
    pk_set_clear(&listing->egress);
}

PK_INLINE void pk_dns_list_entry(struct pk_dns_listing *listing, __u64 key)
{
    const struct pk_entry *entry = pk_find(listing->policy, key);

    if (!entry)
        return;
    listing->lists |= entry->words[0];
    if (entry->words[0] & PK_DNS_EGRESS)
        pk_set_add(&listing->egress, key);
}

struct pk_dns_list_loop {
    struct pk_dns_listing *listing;
    const struct pk_dns_name *name;
};

PK_STEP pk_dns_list_step(__u64 index, void *context)
{
    struct pk_dns_list_loop *loop = context;
    struct pk_dns_listing *listing = loop->listing;
    __u32 label = listing->labels - 1 - index;

    listing->key = pk_dns_child_key(listing->key, pk_dns_label_hash(loop->name, label));
    pk_dns_list_entry(listing,
                      pk_key(label ? PK_KEY_DNS_BELOW : PK_KEY_DNS_EXACT, listing->key, 0));
    return 0;
}

/* Adds the list entries that match the name formed by the first `labels` labels. */
PK_FUNCTION int pk_dns_match(struct pk_dns_listing *listing, const struct pk_dns_name *name,
                             __u32 labels)
{
    struct pk_dns_list_loop loop = {listing, name};

    if (!listing || !name)
        return 0;
    listing->labels = labels;
    listing->key = 0;
    pk_loop(labels, pk_dns_list_step, &loop);
    return 0;
}

/* Whether an entry of egress.allow, as pk_dns_match() found it, covers the port. */
PK_FUNCTION int pk_dns_opens_port(pk_policy policy, __u64 entry, __u32 port)
{
    return pk_find_index(policy, pk_key(PK_KEY_DNS_PORT, entry, port)) ||
           pk_find_index(policy, pk_key(PK_KEY_DNS_PORT, entry, 0));
}
