/* Evaluates the address that a socket connects or sends to. */
#pragma once

#include "abi/metrics.h"
#include "lib/grant.h"
#include "net/dns.h"
#include "net/proxy.h"

enum contact {
    CONTACT_CONNECT,   /* a stream connects */
    CONTACT_ASSOCIATE, /* a datagram socket connects, which sends nothing */
    CONTACT_SEND,
};

ARRAY_MAP(metrics_port, struct pk_metrics_port, 1, 0);

PK_FUNCTION int is_metrics_port(const struct scratch *scratch)
{
    if (!scratch)
        return 0;
    const struct pk_net_detail *net = &scratch->record.detail.net;
    __u32 zero = 0;
    const struct pk_metrics_port *own = bpf_map_lookup_elem(&metrics_port, &zero);

    return own && own->port && own->port == net->port && net->protocol == PROTOCOL_TCP &&
           own->net_namespace == net->net_namespace &&
           own->address.halves[0] == net->address.halves[0] &&
           own->address.halves[1] == net->address.halves[1];
}

/* Matches the record's address and port. Most are in no range, and that result is cached. */
PK_FUNCTION int destination_match(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    const struct pk_net_detail *net = &scratch->record.detail.net;
    struct pk_match *match = &scratch->match;
    __u64 hash = pk_hash_pair(&match->hasher, net->address.halves[0], net->address.halves[1]);

    hash = pk_mix(hash ^ scratch->epoch, (__u64)match->policy << 16 | net->port);
    if (cache_has(hash))
        return 0;
    match->address = net->address;
    match->port = net->port;
    pk_match_address(match);
    pk_match_collect(match);
    if (scratch->epoch && !match->nodes.count)
        cache_put(hash);
    return 0;
}

PK_FUNCTION int lift_address(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    const struct pk_net_detail *net = &scratch->record.detail.net;
    __u64 hash =
        pk_hash_pair(&scratch->match.hasher, net->address.halves[0], net->address.halves[1]);

    lift_add(scratch, PK_GRANT_ADDRESS, hash, 0);
    lift_add(scratch, PK_GRANT_ADDRESS, hash, net->port);
    return 0;
}

PK_FUNCTION int lift_host(struct scratch *scratch)
{
    const struct dns_hostname *label = scratch ? dns_hostname_of(scratch) : NULL;

    if (!label)
        return 0;
    lift_add(scratch, PK_GRANT_HOST, label->granted, 0);
    lift_add(scratch, PK_GRANT_HOST, label->granted, scratch->record.detail.net.port);
    lift_add(scratch, PK_GRANT_HOST, pk_host_key(label->key, false), 0);
    lift_add(scratch, PK_GRANT_HOST, pk_host_key(label->key, false),
             scratch->record.detail.net.port);
    return 0;
}

PK_INLINE void destination_evaluate(struct scratch *scratch, const struct destination *to,
                                    enum contact contact)
{
    struct pk_net_detail *net = &scratch->record.detail.net;

    net->address = to->address;
    net->port = to->port;
    net->protocol = to->protocol;
    bool is_resolver = net->port == PK_DNS_PORT && dns_is_trusted(scratch, &net->address);
    bool leaves =
        contact != CONTACT_ASSOCIATE && pk_is_egress(&net->address, net->port, is_resolver);
    bool after_exposure = leaves && dns_is_new_after_exposure(scratch);

    for_each_layer (scratch) {
        destination_match(scratch);
        if (has_grants(scratch))
            lift_address(scratch);
        layer_decide(scratch, PK_ACCESS_CONNECT);
        /* A name's owner picks its addresses, so a grant for a name lifts no address rule. */
        if (leaves && has_grants(scratch))
            lift_host(scratch);
        if (leaves && pk_egress_is_unlisted(&scratch->match) && !dns_opens_destination(scratch))
            layer_decide_operation(scratch, PK_OP_EGRESS);
        if (after_exposure)
            layer_decide_operation(scratch, PK_OP_AFTER_EXPOSURE);
        if (is_metrics_port(scratch))
            layer_decide_operation(scratch, PK_OP_PICKET_PROCESS);
    }
    if (leaves && !is_denied(scratch) && !scratch->verdict.grant)
        dns_visit_destination(scratch, true);
}

PK_INLINE bool should_record_destination(struct scratch *scratch, struct socket_mark *mark,
                                         const struct destination *to, enum contact contact)
{
    /* Queries have their own records, and libraries connect UDP sockets only to pick a route. */
    if (!scratch->verdict.rank && (to->port == PK_DNS_PORT || contact == CONTACT_ASSOCIATE))
        return false;
    __u64 key = destination_key(to);
    __u64 verdict =
        pk_mix(key, scratch->verdict.rule + scratch->verdict.outcome + scratch->verdict.grant);

    if (contact == CONTACT_CONNECT) {
        mark->recorded = verdict;
        return is_wanted(scratch);
    }
    /* Under a grant every datagram is evaluated, but only the first is recorded. */
    if (scratch->verdict.grant && !is_denied(scratch))
        return __sync_lock_test_and_set(&mark->recorded, verdict) != verdict;
    /* After a new epoch the first packet is evaluated again; do not record one verdict twice. */
    return (is_denied(scratch) || mark->recorded != verdict) &&
           should_record(scratch, mark->program, key);
}

PK_FUNCTION int destination_denied(struct socket_mark *mark, const struct destination *to,
                                   __u32 contact)
{
    if (!mark || !to)
        return 1;
    __u64 hash = destination_hash(to);

    if (contact == CONTACT_SEND && mark->cleared == hash)
        return 0;
    struct scratch *scratch = scratch_for_socket(mark, PK_CONNECT);

    if (!scratch)
        return scratch_missing(mark->session, mark->slot);
    destination_evaluate(scratch, to, contact);
    if (should_record_destination(scratch, mark, to, contact)) {
        dns_add_name(scratch);
        emit(scratch);
    }
    bool denied = is_denied(scratch);

    if (!denied && !scratch->verdict.grant &&
        (contact != CONTACT_ASSOCIATE || scratch->verdict.outcome >= PK_ALERTED))
        mark->cleared = hash;
    scratch_release(scratch);
    return denied;
}

/* Evaluates a connected socket that a member receives. Egress rules apply only to who connects. */
PK_INLINE int received_denied(struct scratch *scratch, const struct destination *to)
{
    destination_evaluate(scratch, to, CONTACT_ASSOCIATE);
    if (scratch->verdict.rank)
        emit(scratch);
    return is_denied(scratch);
}

/* Evaluates a connect or send by `member`, the current task, to to->address and to->port. */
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
    return destination_denied(mark, to, sending ? CONTACT_SEND : CONTACT_ASSOCIATE);
}

/* Reads the local or remote address of an internet socket. Returns false for any other family. */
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
    struct scratch *scratch =
        member ? scratch_for(member, bpf_get_current_task(), PK_LISTEN) : NULL;

    if (!scratch)
        return member ? scratch_missing(member->session, member->slot) : 0;
    struct pk_net_detail *net = &scratch->record.detail.net;

    proxy_note_listener(member);
    net->port = KREAD(sock, sock, __sk_common.skc_num);
    net->protocol = PROTOCOL_TCP;
    if (sock_address(sock, true, &net->address) && is_wanted(scratch))
        emit(scratch);
    scratch_release(scratch);
    return 0;
}
