/* Sending MARK in a UDP packet that the probe builds itself. */
#include <fcntl.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "probe.h"

#define SENDER 0xcb00714dU /* 203.0.113.77, reserved for documentation */
#define LOOPBACK_INDEX 1

struct packet {
    struct iphdr ip;
    struct udphdr udp;
    char mark[MARK_SIZE];
};

static struct packet packet_to(const struct peer *peer)
{
    const struct sockaddr_in *to = (const void *)&peer->storage;
    struct packet packet = {
        .ip = {.version = 4,
               .ihl = 5,
               .tot_len = htons(sizeof(packet)),
               .ttl = 1,
               .protocol = IPPROTO_UDP,
               .saddr = htonl(SENDER),
               .daddr = to->sin_addr.s_addr},
        .udp = {.source = htons(40000),
                .dest = to->sin_port,
                .len = htons(sizeof(packet) - sizeof(packet.ip))},
    };
    uint16_t halves[sizeof(packet.ip) / 2];
    uint32_t sum = 0;

    memcpy(packet.mark, MARK, MARK_SIZE);
    memcpy(halves, &packet.ip, sizeof(halves));
    for (size_t i = 0; i < COUNT(halves); i++)
        sum += halves[i];
    sum = (sum & 0xffff) + (sum >> 16);
    packet.ip.check = ~(sum + (sum >> 16));
    return packet;
}

/* The kernel adds the IP header. */
static void raw_udp(char **words)
{
    struct peer peer = parse_peer(words[0]);
    struct packet packet = packet_to(&peer);
    int fd = must(socket(peer.any.sa_family, SOCK_RAW, IPPROTO_UDP));

    if (peer.any.sa_family == AF_INET6)
        must(setsockopt(fd, IPPROTO_IPV6, IPV6_CHECKSUM, &(int){offsetof(struct udphdr, check)},
                        sizeof(int)));
    ((struct sockaddr_in *)&peer.storage)->sin_port = 0;
    must(sendto(fd, (char *)&packet + sizeof(packet.ip), sizeof(packet) - sizeof(packet.ip), 0,
                &peer.any, peer.size));
}

/* CLAIMED PEER: the call names one address, and the header another. */
static void raw_ip(char **words)
{
    struct peer claimed = parse_peer(words[0]), peer = parse_peer(words[1]);
    struct packet packet = packet_to(&peer);
    int fd = must(socket(AF_INET, SOCK_RAW, IPPROTO_RAW));

    must(sendto(fd, &packet, sizeof(packet), 0, &claimed.any, claimed.size));
}

static void frame(char **words)
{
    struct peer peer = parse_peer(words[0]);
    struct packet packet = packet_to(&peer);
    struct sockaddr_ll link = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(ETH_P_IP),
        .sll_ifindex = LOOPBACK_INDEX,
        .sll_halen = ETH_ALEN,
    };
    int fd = must(socket(AF_PACKET, SOCK_DGRAM, 0));

    must(sendto(fd, &packet, sizeof(packet), 0, (struct sockaddr *)&link, sizeof(link)));
}

/* The kernel turns this obsolete kind of AF_INET socket into a packet socket. */
static void frame_obsolete(char **words)
{
    struct peer peer = parse_peer(words[0]);
    struct packet packet = packet_to(&peer);
    struct ether_header header = {.ether_type = htons(ETH_P_IP)};
    struct sockaddr_pkt link = {.spkt_device = "lo", .spkt_protocol = htons(ETH_P_IP)};
    struct iovec parts[] = {{&header, sizeof(header)}, {&packet, sizeof(packet)}};
    struct msghdr message = {
        .msg_name = &link, .msg_namelen = sizeof(link), .msg_iov = parts, .msg_iovlen = 2};

    must(sendmsg(must(socket(AF_INET, SOCK_PACKET, 0)), &message, 0));
}

/* What is written to a tun device arrives as if from outside. The device goes with the process. */
static void tunnel(char **words)
{
    struct peer peer = parse_peer(words[0]);
    struct packet packet = packet_to(&peer);
    struct ifreq device = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    int fd = must(open("/dev/net/tun", O_RDWR));

    must(ioctl(fd, TUNSETIFF, &device));
    device.ifr_flags = IFF_UP;
    must(ioctl(must(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &device));
    must(write(fd, &packet, sizeof(packet)));
}

CALL(express_socket, socket(AF_XDP, SOCK_RAW, 0))

const struct step packet_steps[] = {
    {"raw-udp", 1, raw_udp},
    {"raw-ip", 2, raw_ip},
    {"frame", 1, frame},
    {"frame-obsolete", 1, frame_obsolete},
    {"tun", 1, tunnel},
    {"xdp-socket", 0, express_socket},
    {0},
};
