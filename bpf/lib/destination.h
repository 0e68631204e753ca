/* Judging where a socket connects or sends to. */
#pragma once

#include "abi/metrics.h"
#include "hooks/dns.h"
#include "hooks/proxy.h"
#include "lib/grant.h"

enum contact {
    CONTACT_CONNECT, /* a stream connects */
    CONTACT_AIM,     /* a datagram socket connects, which sends nothing */
    CONTACT_SEND,
};

ARRAY_MAP(metrics_port, struct pk_metrics_port, 1, 0);

PK_FUNCTION int is_metrics_port(const struct work *work)
{
    if (!work)
        return 0;
    const struct pk_net_detail *net = &work->record.detail.net;
    __u32 zero = 0;
    const struct pk_metrics_port *own = bpf_map_lookup_elem(&metrics_port, &zero);

    return own && own->port && own->port == net->port && net->protocol == PROTOCOL_TCP &&
           own->net_namespace == net->net_namespace &&
           own->address.halves[0] == net->address.halves[0] &&
           own->address.halves[1] == net->address.halves[1];
}

/* Matches the record's address and port. Most are in no range, and the memo keeps those. */
PK_FUNCTION int destination_match(struct work *work)
{
    if (!work)
        return 0;
    const struct pk_net_detail *net = &work->record.detail.net;
    struct pk_match *match = &work->match;
    __u64 hash = pk_hash_pair(&match->hasher, net->address.halves[0], net->address.halves[1]);

    hash = pk_mix(hash ^ work->epoch, (__u64)match->image << 16 | net->port);
    if (memo_has(hash))
        return 0;
    match->address = net->address;
    match->port = net->port;
    pk_match_address(match);
    pk_match_collect(match);
    if (work->epoch && !match->nodes.count)
        memo_put(hash);
    return 0;
}

PK_FUNCTION int lift_address(struct work *work)
{
    if (!work)
        return 0;
    const struct pk_net_detail *net = &work->record.detail.net;
    __u64 hash = pk_hash_pair(&work->match.hasher, net->address.halves[0], net->address.halves[1]);

    lift_add(work, PK_GRANT_ADDRESS, hash, 0);
    lift_add(work, PK_GRANT_ADDRESS, hash, net->port);
    return 0;
}

/* For the name by which the record's address was found. */
PK_FUNCTION int lift_host(struct work *work)
{
    const struct dns_label *label = work ? dns_label_of(work) : NULL;

    if (!label)
        return 0;
    lift_add(work, PK_GRANT_HOST, label->granted, 0);
    lift_add(work, PK_GRANT_HOST, label->granted, work->record.detail.net.port);
    lift_add(work, PK_GRANT_HOST, pk_host_key(label->key, false), 0);
    lift_add(work, PK_GRANT_HOST, pk_host_key(label->key, false), work->record.detail.net.port);
    return 0;
}

/* Puts the destination in the record, and weighs it. */
PK_INLINE void destination_weigh(struct work *work, const struct destination *to,
                                 enum contact contact)
{
    struct pk_net_detail *net = &work->record.detail.net;

    net->address = to->address;
    net->port = to->port;
    net->protocol = to->protocol;
    bool is_resolver = net->port == PK_DNS_PORT && dns_is_trusted(work, &net->address);
    bool leaves = contact != CONTACT_AIM && pk_is_egress(&net->address, net->port, is_resolver);
    bool after_exposure = leaves && dns_is_new_after_exposure(work);

    for_each_layer (work) {
        destination_match(work);
        if (has_grants(work))
            lift_address(work);
        layer_decide(work, PK_ACCESS_CONNECT);
        /* A name's owner chooses its addresses, so its grant lifts no rule for an address. */
        if (leaves && has_grants(work))
            lift_host(work);
        if (leaves && pk_egress_is_unlisted(&work->match) && !dns_opens_destination(work))
            layer_decide_operation(work, PK_OP_EGRESS);
        if (after_exposure)
            layer_decide_operation(work, PK_OP_AFTER_EXPOSURE);
        if (is_metrics_port(work))
            layer_decide_operation(work, PK_OP_PICKET_PROCESS);
    }
    if (leaves && !is_denied(work) && !work->verdict.grant)
        dns_note_destination(work);
}

PK_INLINE bool is_destination_news(struct work *work, struct socket_mark *mark,
                                   const struct destination *to, enum contact contact)
{
    /* Queries have records of their own, and resolvers aim sockets only to pick a route. */
    if (!work->verdict.rank && (to->port == PK_DNS_PORT || contact == CONTACT_AIM))
        return false;
    __u64 key = destination_key(to);
    __u64 verdict = pk_mix(key, work->verdict.rule + work->verdict.outcome + work->verdict.grant);

    if (contact == CONTACT_CONNECT) {
        mark->recorded = verdict;
        return is_wanted(work);
    }
    /* Each datagram under a grant is judged, and the first is recorded. */
    if (work->verdict.grant && !is_denied(work))
        return __sync_lock_test_and_set(&mark->recorded, verdict) != verdict;
    /* A connect's first packet is judged again if the epoch has moved on since the call. */
    return (is_denied(work) || mark->recorded != verdict) && is_news(work, mark->program, key);
}

/* Judges and records a contact, and gives whether it is denied. */
PK_FUNCTION int destination_denied(struct socket_mark *mark, const struct destination *to,
                                   __u32 contact)
{
    if (!mark || !to)
        return 1;
    __u64 hash = destination_hash(to);

    if (contact == CONTACT_SEND && mark->cleared == hash)
        return 0;
    struct work *work = work_for_socket(mark, PK_CONNECT);

    if (!work)
        return work_missing(mark->session, mark->slot);
    destination_weigh(work, to, contact);
    if (is_destination_news(work, mark, to, contact)) {
        dns_add_name(work);
        emit(work);
    }
    bool denied = is_denied(work);

    if (!denied && !work->verdict.grant &&
        (contact != CONTACT_AIM || work->verdict.outcome >= PK_ALERTED))
        mark->cleared = hash;
    work_release(work);
    return denied;
}

/* For a connected socket that is passed in. Egress rules are about who connects, so none apply. */
PK_INLINE int received_denied(struct work *work, const struct destination *to)
{
    destination_weigh(work, to, CONTACT_AIM);
    if (work->verdict.rank)
        emit(work);
    return is_denied(work);
}

/* For a system call by the current task, which is `member`. The caller sets address and port. */
PK_INLINE bool call_denied(void *sock, const struct pk_member *member, struct destination *to,
                           bool sending)
{
    struct socket_mark *mark = mark_claim(sock, member);
    __u64 address = address_of(sock);
    __u16 type = KREAD(sock, address, sk_type), protocol = KREAD(sock, address, sk_protocol);

    /* The kernel takes the unspecified address to mean loopback. */
    if (is_ipv4(&to->address) && !to->address.words[3])
        to->address.words[3] = bpf_htonl(0x7f000001);
    else if (!to->address.halves[0] && !to->address.halves[1])
        to->address.words[3] = bpf_htonl(1);
    to->protocol = protocol == PROTOCOL_MPTCP ? PROTOCOL_TCP : protocol;
    if (type == SOCK_RAW || is_icmp(protocol))
        to->port = 0;
    if (type == SOCK_STREAM)
        return destination_denied(mark, to, CONTACT_CONNECT);
    return destination_denied(mark, to, sending ? CONTACT_SEND : CONTACT_AIM);
}

/* One end of an internet socket. Gives false for any other. */
PK_INLINE bool sock_address(__u64 sock, bool local, union pk_address *address)
{
    const struct sock_common *common = (void *)(sock + KOFFSET(sock, __sk_common));
    __u16 family = KREAD(sock_common, common, skc_family);

    if (family == AF_INET)
        address_from_ipv4(address, local ? KREAD(sock_common, common, skc_rcv_saddr)
                                         : KREAD(sock_common, common, skc_daddr));
    else if (family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr))
        bpf_probe_read_kernel(address, sizeof(*address),
                              local ? &common->skc_v6_rcv_saddr : &common->skc_v6_daddr);
    return family == AF_INET || family == AF_INET6;
}

PK_FUNCTION int record_listen(const struct pk_member *member, __u64 sock)
{
    struct work *work = member ? work_for(member, bpf_get_current_task(), PK_LISTEN) : NULL;

    if (!work)
        return member ? work_missing(member->session, member->slot) : 0;
    struct pk_net_detail *net = &work->record.detail.net;

    proxy_note_listener(member);
    net->port = KREAD(sock, sock, __sk_common.skc_num);
    net->protocol = PROTOCOL_TCP;
    if (sock_address(sock, true, &net->address) && is_wanted(work))
        emit(work);
    work_release(work);
    return 0;
}
