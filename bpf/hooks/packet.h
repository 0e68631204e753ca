/* Packet hooks for members' sockets, on both engines. They see addresses after any rewriting. */
#pragma once

#include "hooks/hold.h"
#include "lib/operation.h"
#include "net/destination.h"

PK_INLINE bool has_ports(__u8 protocol)
{
    const __u8 dccp = 33, sctp = 132, udp_lite = 136;

    return protocol == PROTOCOL_TCP || protocol == PROTOCOL_UDP || protocol == dccp ||
           protocol == sctp || protocol == udp_lite;
}

/* Returns 0 for a packet with IP options or extension headers, which can hide its destination. */
PK_FUNCTION int packet_parse(struct __sk_buff *skb, struct packet *packet, int outgoing)
{
    const __u8 hop_options = 0, routing = 43, fragment = 44, end_options = 60;
    __u16 ports[2] = {0};
    __u8 start[10];

    if (!packet || bpf_skb_load_bytes(skb, 0, start, sizeof(start)))
        return 0;
    if (start[0] == 0x45) {
        __u32 address = 0;

        bpf_skb_load_bytes(skb, outgoing ? 16 : 12, &address, sizeof(address));
        address_from_ipv4(&packet->remote.address, address);
        packet->remote.protocol = start[9];
        packet->transport = 20;
    } else if (start[0] >> 4 == 6 && start[6] != hop_options && start[6] != routing &&
               start[6] != fragment && start[6] != end_options) {
        bpf_skb_load_bytes(skb, outgoing ? 24 : 8, &packet->remote.address, 16);
        packet->remote.protocol = start[6];
        packet->transport = 40;
    } else {
        return 0;
    }
    if (has_ports(packet->remote.protocol))
        bpf_skb_load_bytes(skb, packet->transport, ports, sizeof(ports));
    packet->remote.port = bpf_ntohs(outgoing ? ports[1] : ports[0]);
    packet->local_port = bpf_ntohs(outgoing ? ports[0] : ports[1]);
    return 1;
}

PK_FUNCTION int raw_packet_denied(const struct socket_mark *mark, __u32 family)
{
    struct scratch *scratch = mark ? scratch_for_socket(mark, PK_OPERATION) : NULL;

    if (!scratch)
        return mark ? scratch_missing(mark->session, mark->slot) : 1;
    scratch->record.detail.net.net_namespace = 0;
    operation_evaluate(scratch, PK_OP_RAW_NETWORK, 0, family);
    int denied = operation_report(scratch, mark->program);

    scratch_release(scratch);
    return denied;
}

/* Whether to evaluate the packet's destination. A TCP connection is evaluated only at its SYN. */
PK_INLINE bool starts_contact(struct __sk_buff *skb, const struct packet *packet)
{
    const __u8 syn = 0x02, ack = 0x10;
    __u8 flags = syn;

    if (packet->remote.protocol == PROTOCOL_TCP)
        bpf_skb_load_bytes(skb, packet->transport + 13, &flags, 1);
    return (flags & (syn | ack)) == syn;
}

/*
 * On a Docker network the resolver is 127.0.0.11, and it listens on an ephemeral port. A NAT rule
 * rewrites port 53 to that port before this hook runs, and a member can also find the port and use
 * it directly.
 */
PK_INLINE bool is_docker_resolver(const struct destination *to)
{
    const __u32 address = 0x7f00000b, first_ephemeral = 32768;

    return is_ipv4(&to->address) && to->address.words[3] == bpf_htonl(address) &&
           to->port >= first_ephemeral;
}

PK_INLINE bool egress_denied(struct __sk_buff *skb, const struct bpf_sock *sock,
                             struct socket_mark *mark, struct packet *packet)
{
    if (!packet_parse(skb, packet, true))
        return raw_packet_denied(mark, sock->family);
    if (is_docker_resolver(&packet->remote))
        packet->remote.port = PK_DNS_PORT;
    if (starts_contact(skb, packet)) {
        if (destination_denied(mark, &packet->remote, CONTACT_SEND))
            return true;
        proxy_connects(mark, &packet->remote);
    }
    if (mark->proxy.state >= PROXY_CONNECTING)
        proxy_packet(skb, mark, packet);
    /* With any protocol but ICMP, a raw socket can encapsulate a packet for any destination. */
    if (sock->type == SOCK_RAW && !is_icmp(packet->remote.protocol) &&
        raw_packet_denied(mark, sock->family))
        return true;
    return (packet->remote.port == PK_DNS_PORT || packet->local_port == PK_DNS_PORT) &&
           dns_send_denied(skb, mark, packet);
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *skb)
{
    struct bpf_sock *sock = packet_sock(skb);
    struct socket_mark *mark = sock ? mark_of(sock) : NULL;
    struct packet packet = {0};

    if (!mark)
        return cgroup_answer(false);
    bool denied = egress_denied(skb, sock, mark, &packet);

    if (denied || mark->held || packet.remote.port == PK_DNS_PORT)
        denied = hold_update(skb, mark, &packet, denied);
    return cgroup_answer(denied);
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *skb)
{
    struct bpf_sock *sock = packet_sock(skb);
    struct socket_mark *mark = sock ? mark_of(sock) : NULL;
    struct packet packet = {0};

    if (mark && packet_parse(skb, &packet, false) && packet.remote.port == PK_DNS_PORT)
        dns_receive(skb, mark, &packet);
    return cgroup_answer(false);
}
