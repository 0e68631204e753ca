/* The DNS hooks' part of a scratch area and of a socket's mark. */
#pragma once

#include "logic/dns.h"
#include "logic/dns_answer.h"

#define DNS_GRANTS_MAX 8 /* entries of egress.allow that can allow one address at once */

/* One direction of a TCP connection, in which each message follows a two-byte length. */
struct dns_stream {
    __u32 next; /* the sequence number of the first byte that has not been read */
    __u16 size;
    __u8 prefix_bytes;
    __u8 started;
};

struct dns_socket {
    struct dns_stream queries;
    struct dns_stream answers;
    __u32 first_sequence;
    __u32 refused; /* a query was denied, so no more data may leave on this connection */
};

struct dns_grants {
    __u64 entries[DNS_GRANTS_MAX];
    __u64 until[DNS_GRANTS_MAX];
};

struct dns_hostname {
    __u64 key;
    __u64 granted; /* pk_host_key() of a grant that covered the name, or 0 */
    __u32 size;
    __u32 is_one_of_many; /* the session has also resolved another name to the address */
    char text[PK_NAME_MAX + 1];
};

struct dns_payload {
    union pk_address server;
    __u64 socket_cookie;
    __u64 program;
    __u32 offset;
    __u32 size;
    __u32 sequence; /* TCP: the sequence number of its first byte */
    __u32 stride;   /* UDP: the size of each datagram in it */
    __u8 protocol;
    __u8 unreliable; /* the server may receive other bytes than those read here */
    __u8 denied;
};

struct dns_scratch {
    struct pk_dns logic;
    struct pk_dns_answer answer;
    struct dns_payload payload;
    struct dns_hostname label;
};
