/*
 * What DNS answers have shown about addresses, for use in the verdict on a connect. The tables
 * evict their oldest entries. An eviction can cause a denial or an alert, but never allows a
 * connect.
 */
#pragma once

#include "lib/text.h"
#include "net/socket.h"

#define NS_PER_SECOND 1000000000ULL

/* Both maps are keyed by session and address. A host name is also kept for each asking process. */
LRU_MAP(dns_grants, struct dns_grants, PK_DNS_GRANTS_MAX);
LRU_MAP(dns_labels, struct dns_hostname, PK_DNS_HOSTNAMES_MAX);
/* The addresses and names that an outermost session has contacted. */
LRU_MAP(dns_visits, __u8, PK_DNS_VISITS_MAX);

PK_FUNCTION __u64 dns_address_key(struct scratch *scratch, __u64 session,
                                  const union pk_address *address)
{
    const struct pk_globals *shared = globals_of();

    if (!scratch || !address || !shared)
        return 0;
    struct pk_hasher *hasher = &scratch->dns.logic.message.reader.hasher;

    hasher->seed[0] = shared->seed[0];
    hasher->seed[1] = shared->seed[1];
    return pk_mix(pk_hash_pair(hasher, address->halves[0], address->halves[1]), session);
}

PK_INLINE const struct pk_session *dns_root_of(const struct scratch *scratch)
{
    const struct pk_session *session = session_of(scratch->session, scratch->slot);

    return session ? session_at(session->root_slot) : NULL;
}

/* Allows the address with this key until `until`, on behalf of an entry of egress.allow. */
PK_FUNCTION int dns_grant(__u64 key, __u64 entry, __u64 now, __u64 until)
{
    struct dns_grants none = {0};

    bpf_map_update_elem(&dns_grants, &key, &none, BPF_NOEXIST);
    struct dns_grants *grants = bpf_map_lookup_elem(&dns_grants, &key);

    for (int i = 0; grants && i < DNS_GRANTS_MAX; i++) {
        __u64 found = __sync_val_compare_and_swap(&grants->entries[i], 0, entry);

        if (found && found != entry && grants->until[i] && grants->until[i] < now)
            found =
                __sync_val_compare_and_swap(&grants->entries[i], found, entry) == found ? 0 : found;
        if (found && found != entry)
            continue;
        if (grants->until[i] < until)
            grants->until[i] = until;
        break;
    }
    return 0;
}

/* Whether a DNS answer has allowed the record's destination under the layer's egress.allow. */
PK_FUNCTION int dns_opens_destination(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    const struct pk_net_detail *net = &scratch->record.detail.net;
    __u64 key = dns_address_key(scratch, scratch->session, &net->address);
    const struct dns_grants *grants = bpf_map_lookup_elem(&dns_grants, &key);
    __u64 now = bpf_ktime_get_boot_ns();

    for (int i = 0; grants && i < DNS_GRANTS_MAX; i++) {
        if (now < grants->until[i] &&
            pk_dns_opens_port(scratch->match.policy, grants->entries[i], net->port))
            return 1;
    }
    return 0;
}

PK_INLINE __u64 dns_asker_key(__u64 address_key, const struct pk_process *process)
{
    return pk_mix(pk_mix(address_key, process->exec_id), process->pid);
}

/*
 * Returns the key of the host name that the record's process resolved to this address. It falls
 * back to the parent's, and then to the session's.
 */
PK_FUNCTION __u64 dns_hostname_key(const struct scratch *scratch, __u64 address_key)
{
    if (!scratch)
        return 0;
    __u64 key = dns_asker_key(address_key, &scratch->record.actor.process);

    if (bpf_map_lookup_elem(&dns_labels, &key))
        return key;
    key = dns_asker_key(address_key, &scratch->record.actor.parent);
    return bpf_map_lookup_elem(&dns_labels, &key) ? key : address_key;
}

PK_INLINE const struct dns_hostname *dns_hostname_of(struct scratch *scratch)
{
    __u64 key = dns_hostname_key(
        scratch, dns_address_key(scratch, scratch->session, &scratch->record.detail.net.address));

    return bpf_map_lookup_elem(&dns_labels, &key);
}

/* Adds the host name that resolved to the record's address, if exactly one is known. */
PK_FUNCTION int dns_add_name(struct scratch *scratch)
{
    const struct dns_hostname *label = scratch ? dns_hostname_of(scratch) : NULL;

    if (label && !label->is_one_of_many)
        text_add_bytes(scratch, 0, address_of(label->text), label->size, false);
    return 0;
}

/* Returns whether the session has contacted `key`. If `note` is set, also remembers that it has. */
PK_FUNCTION int dns_visit(__u64 key, __u32 note)
{
    __u8 present = 1;

    if (bpf_map_lookup_elem(&dns_visits, &key))
        return 1;
    if (note)
        bpf_map_update_elem(&dns_visits, &key, &present, BPF_ANY);
    return 0;
}

/*
 * If a destination has a host name, it is identified by that name. So a service with many addresses
 * is one destination, and an address with many services is several.
 */
PK_FUNCTION int dns_visit_destination(struct scratch *scratch, __u32 note)
{
    const struct pk_session *root = scratch ? dns_root_of(scratch) : NULL;

    if (!root)
        return 0;
    int known =
        dns_visit(dns_address_key(scratch, root->id, &scratch->record.detail.net.address), note);
    const struct dns_hostname *label = dns_hostname_of(scratch);

    return label ? dns_visit(pk_mix(label->key, root->id), note) : known;
}

PK_INLINE bool dns_is_new_after_exposure(struct scratch *scratch)
{
    const struct pk_session *root = dns_root_of(scratch);

    return root && root->exposed && !dns_visit_destination(scratch, false);
}
