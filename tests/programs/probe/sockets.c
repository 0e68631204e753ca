/* Sending MARK to a peer. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "probe.h"

struct peer parse_peer(const char *word)
{
    struct peer peer = {0};
    struct sockaddr_in *four = (void *)&peer.storage;
    struct sockaddr_in6 *six = (void *)&peer.storage;
    struct sockaddr_un *local = (void *)&peer.storage;
    const char *colon = strrchr(word, ':');
    char host[64] = "";

    if (!colon) {
        local->sun_family = AF_UNIX;
        peer.size = offsetof(struct sockaddr_un, sun_path) +
                    snprintf(local->sun_path, sizeof(local->sun_path), "%s", word);
        if (word[0] == '@')
            local->sun_path[0] = 0;
    } else if (sscanf(word, "[%63[^]]", host) == 1 && inet_pton(AF_INET6, host, &six->sin6_addr)) {
        six->sin6_family = AF_INET6;
        six->sin6_port = htons(number(colon + 1));
        six->sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr) ? 1 : 0;
        peer.size = sizeof(*six);
    } else if (sscanf(word, "%63[^:]", host) == 1 && inet_pton(AF_INET, host, &four->sin_addr)) {
        four->sin_family = AF_INET;
        four->sin_port = htons(number(colon + 1));
        peer.size = sizeof(*four);
    } else {
        fail(EDESTADDRREQ);
    }
    return peer;
}

/* The socket that `socket`, `use` or `receive` chose for the steps after it. */
static int current = -1;

/* KIND PEER: a socket of the peer's family. */
static void make_socket(char **words)
{
    static const struct {
        const char *name;
        int type, protocol;
    } kinds[] = {
        {"stream", SOCK_STREAM, 0},          {"datagram", SOCK_DGRAM, 0},
        {"seqpacket", SOCK_SEQPACKET, 0},    {"mptcp", SOCK_STREAM, IPPROTO_MPTCP},
        {"sctp", SOCK_STREAM, IPPROTO_SCTP}, {"udplite", SOCK_DGRAM, IPPROTO_UDPLITE},
    };
    int family = parse_peer(words[1]).any.sa_family;

    for (size_t i = 0; i < COUNT(kinds); i++)
        if (!strcmp(kinds[i].name, words[0]))
            current = must(socket(family, kinds[i].type, kinds[i].protocol));
    /* A dropped packet must not hang a test. */
    must(setsockopt(current, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 10},
                    sizeof(struct timeval)));
}

static void use_descriptor(char **words)
{
    current = (int)number(words[0]);
}

/* Takes a descriptor that the peer passes. */
static void receive_descriptor(char **words)
{
    char byte, control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8)));
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };

    (void)words;
    must(recvmsg(current, &message, 0));
    struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    /* This is all that the kernel says when a security module refuses the descriptor. */
    if (!passed || message.msg_flags & MSG_CTRUNC)
        fail(ENOMSG);
    memcpy(&current, CMSG_DATA(passed), sizeof(current));
}

static void show_current(char **words)
{
    (void)words;
    show(current);
}

static void send_mark(char **words)
{
    (void)words;
    must(write(current, MARK, MARK_SIZE));
}

static void connect_only(char **words)
{
    struct peer peer = parse_peer(words[0]);

    must(connect(current, &peer.any, peer.size));
}

static void connect_and_send(char **words)
{
    connect_only(words);
    send_mark(words);
}

static void connect_32(char **words)
{
    struct peer peer = parse_peer(words[0]);
    uint32_t arguments[] = {current, low_copy(&peer.any, peer.size), peer.size};

    /* socketcall(SYS_CONNECT) */
    call32(102, 3, low_copy(arguments, sizeof(arguments)), 0);
    send_mark(words);
}

static void connect_uring(char **words)
{
    struct peer peer = parse_peer(words[1]);

    uring_call(words[0], (struct io_uring_sqe){.opcode = IORING_OP_CONNECT,
                                               .fd = current,
                                               .addr = (uintptr_t)&peer.any,
                                               .off = peer.size});
    send_mark(words);
}

/* Reaches a socket file through /proc/self/fd, so that the address does not name it. */
static void connect_by_descriptor(char **words)
{
    char name[32];

    snprintf(name, sizeof(name), "/proc/self/fd/%d", must(open(words[0], O_PATH)));
    connect_and_send((char *[]){name});
}

static struct msghdr message_to(struct peer *peer)
{
    static struct iovec mark = {MARK, MARK_SIZE};

    return (struct msghdr){
        .msg_name = &peer->any, .msg_namelen = peer->size, .msg_iov = &mark, .msg_iovlen = 1};
}

static void send_with(struct peer peer, int flags)
{
    must(sendto(current, MARK, MARK_SIZE, flags, &peer.any, peer.size));
}

static void send_to(char **words)
{
    send_with(parse_peer(words[0]), 0);
}

/* IPv4 UDP takes AF_UNSPEC for AF_INET. */
static void send_unspecified(char **words)
{
    struct peer peer = parse_peer(words[0]);

    peer.any.sa_family = AF_UNSPEC;
    send_with(peer, 0);
}

static void send_fast_open(char **words)
{
    send_with(parse_peer(words[0]), MSG_FASTOPEN);
}

static void send_uring(char **words)
{
    struct peer peer = parse_peer(words[1]);
    struct msghdr message = message_to(&peer);

    uring_call(words[0], (struct io_uring_sqe){.opcode = IORING_OP_SENDMSG,
                                               .fd = current,
                                               .addr = (uintptr_t)&message,
                                               .len = 1});
}

/* FIRST SECOND: two messages in one call. */
static void send_batch(char **words)
{
    struct peer peers[] = {parse_peer(words[0]), parse_peer(words[1])};
    struct mmsghdr batch[] = {{.msg_hdr = message_to(&peers[0])},
                              {.msg_hdr = message_to(&peers[1])}};

    /* The call hides the error of a later message; sending that one again shows it. */
    if (must(sendmmsg(current, batch, 2, 0)) == 1)
        must(sendmmsg(current, batch + 1, 1, 0));
}

/* HOP PEER: the packet is addressed to HOP, and an IP option names where it goes from there. */
static void send_routed(char **words)
{
    struct peer hop = parse_peer(words[0]);
    uint8_t option[8] = {IPOPT_NOP, IPOPT_LSRR, 7, 4};

    memcpy(option + 4, &((struct sockaddr_in *)&hop.storage)->sin_addr, 4);
    must(setsockopt(current, IPPROTO_IP, IP_OPTIONS, option, sizeof(option)));
    send_with(parse_peer(words[1]), 0);
}

static void serve(char **words)
{
    struct peer peer = parse_peer(words[0]);
    int fd = must(socket(peer.any.sa_family, SOCK_STREAM, 0));

    must(bind(fd, &peer.any, peer.size));
    must(listen(fd, 1));
}

CALL(defer_connect, setsockopt(current, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &(int){1}, sizeof(int)))

const struct step socket_steps[] = {
    {"socket", 2, make_socket},
    {"use", 1, use_descriptor},
    {"receive", 0, receive_descriptor},
    {"show", 0, show_current},
    {"send", 0, send_mark},
    {"connect-only", 1, connect_only},
    {"connect", 1, connect_and_send},
    {"connect-32", 1, connect_32},
    {"connect-uring", 2, connect_uring},
    {"connect-by-fd", 1, connect_by_descriptor},
    {"defer-connect", 0, defer_connect},
    {"send-to", 1, send_to},
    {"send-unspecified", 1, send_unspecified},
    {"send-fast-open", 1, send_fast_open},
    {"send-uring", 2, send_uring},
    {"send-batch", 2, send_batch},
    {"send-routed", 2, send_routed},
    {"serve", 1, serve},
    {0},
};
