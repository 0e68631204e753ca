/*
 * What answers have taught about addresses, for the verdict on a connect. The tables forget the
 * oldest entries first. That can cause a denial or an alert, but never opens anything.
 */
#pragma once

#include "lib/socket.h"
#include "lib/text.h"

#define NS_PER_SECOND 1000000000ULL

#define LRU_MAP(name, value_type, entries)                                                         \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_LRU_HASH);                                                       \
        __uint(max_entries, entries);                                                              \
        __uint(key_size, sizeof(__u64));                                                           \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

/* These two are by session and address. A label is also kept for each process that asked. */
LRU_MAP(dns_grants, struct dns_grants, PK_DNS_GRANTS_MAX);
LRU_MAP(dns_labels, struct dns_label, PK_DNS_LABELLED_MAX);
/* The addresses and names that an outermost session has been to. */
LRU_MAP(dns_visits, __u8, PK_DNS_VISITS_MAX);

PK_FUNCTION __u64 dns_address_key(struct work *work, __u64 session, const union pk_address *address)
{
    const struct pk_globals *shared = globals_of();

    if (!work || !address || !shared)
        return 0;
    struct pk_hasher *hasher = &work->dns.logic.message.reader.hasher;

    hasher->seed[0] = shared->seed[0];
    hasher->seed[1] = shared->seed[1];
    return pk_mix(pk_hash_pair(hasher, address->halves[0], address->halves[1]), session);
}

PK_INLINE const struct pk_session *dns_root_of(const struct work *work)
{
    const struct pk_session *session = session_of(work->session, work->slot);

    return session ? session_at(session->root_slot) : NULL;
}

/* Lets an entry of egress.allow open the address with this key. */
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

/* Whether an answer has opened the record's destination, under the open layer's egress.allow. */
PK_FUNCTION int dns_opens_destination(struct work *work)
{
    if (!work)
        return 0;
    const struct pk_net_detail *net = &work->record.detail.net;
    __u64 key = dns_address_key(work, work->session, &net->address);
    const struct dns_grants *grants = bpf_map_lookup_elem(&dns_grants, &key);
    __u64 now = bpf_ktime_get_boot_ns();

    for (int i = 0; grants && i < DNS_GRANTS_MAX; i++) {
        if (now < grants->until[i] &&
            pk_dns_opens_port(work->match.image, grants->entries[i], net->port))
            return 1;
    }
    return 0;
}

PK_INLINE __u64 dns_asker_key(__u64 address_key, const struct pk_process *process)
{
    return pk_mix(pk_mix(address_key, process->image), process->pid);
}

/* The key of the label that the record's process asked for, else its parent, else the session. */
PK_FUNCTION __u64 dns_label_key(const struct work *work, __u64 address_key)
{
    if (!work)
        return 0;
    __u64 key = dns_asker_key(address_key, &work->record.actor.process);

    if (bpf_map_lookup_elem(&dns_labels, &key))
        return key;
    key = dns_asker_key(address_key, &work->record.actor.parent);
    return bpf_map_lookup_elem(&dns_labels, &key) ? key : address_key;
}

PK_INLINE const struct dns_label *dns_label_of(struct work *work)
{
    __u64 key =
        dns_label_key(work, dns_address_key(work, work->session, &work->record.detail.net.address));

    return bpf_map_lookup_elem(&dns_labels, &key);
}

/* Adds the name by which the record's address was found, if that is known. */
PK_FUNCTION int dns_add_name(struct work *work)
{
    const struct dns_label *label = work ? dns_label_of(work) : NULL;

    if (label && !label->is_one_of_many)
        text_add_bytes(work, 0, address_of(label->text), label->size, false);
    return 0;
}

/* Whether the session has been to `key`. With `note`, it has from now on. */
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
 * A destination is known by its name if it has one: a service with many addresses is one
 * destination, and an address with many services is several.
 */
PK_FUNCTION int dns_visit_destination(struct work *work, __u32 note)
{
    const struct pk_session *root = work ? dns_root_of(work) : NULL;

    if (!root)
        return 0;
    int known = dns_visit(dns_address_key(work, root->id, &work->record.detail.net.address), note);
    const struct dns_label *label = dns_label_of(work);

    return label ? dns_visit(pk_mix(label->key, root->id), note) : known;
}

PK_INLINE bool dns_is_new_after_exposure(struct work *work)
{
    const struct pk_session *root = dns_root_of(work);

    return root && root->exposed && !dns_visit_destination(work, false);
}

PK_INLINE void dns_note_destination(struct work *work)
{
    dns_visit_destination(work, true);
}
