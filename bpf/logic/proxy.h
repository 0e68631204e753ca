/*
 * Parses the destination that a client requests from a proxy, from the first bytes of its
 * connection. It understands HTTP CONNECT and absolute URIs, SOCKS5, SOCKS4 and SOCKS4a, and the
 * bytes may arrive in any pieces. Only the host and port are kept; user names, passwords and paths
 * are skipped.
 */
#pragma once

#include "abi/record.h"
#include "logic/hash.h"

#define PK_PROXY_BYTES_MAX 1024 /* the destination must end within this many bytes */
#define PK_PROXY_METHOD_MAX 20

enum pk_proxy_stage {
    PK_PROXY_START,
    PK_PROXY_METHOD,
    PK_PROXY_SCHEME,
    PK_PROXY_HOST,
    PK_PROXY_BRACKETS,
    PK_PROXY_AFTER_BRACKETS,
    PK_PROXY_DIGITS,
    /* The authority so far is not a host, so it is valid only if an @ follows. */
    PK_PROXY_USER_INFO,
    PK_PROXY_5_METHODS,
    PK_PROXY_5_CHOICE, /* a login or the request may follow */
    PK_PROXY_5_USER,
    PK_PROXY_5_PASSWORD,
    PK_PROXY_5_REQUEST,
    PK_PROXY_5_NAME_SIZE,
    PK_PROXY_5_NAME,
    PK_PROXY_5_ADDRESS,
    PK_PROXY_5_PORT,
    PK_PROXY_4_REQUEST,
    PK_PROXY_4_USER,
    PK_PROXY_4_NAME,
    PK_PROXY_FOUND,
    PK_PROXY_NONE,
};

/* The parser's state, which must be zeroed before the first byte. */
struct pk_proxy {
    /* At PK_PROXY_FOUND these hold the destination: a name, or an address if name_size is 0. */
    union pk_address address;
    __u64 name_hash;
    __u32 name_size;
    __u32 port;
    __u32 protocol; /* enum pk_proxy_protocol */
    __u32 stage;

    __u64 word; /* the last bytes of this stage */
    __u32 count;
    __u32 skip;
    __u32 read;
    __u16 default_port;
    __u8 has_colon;
    __u8 has_non_hex;
    char name[PK_NAME_MAX + 1];
    __u8 bytes[PK_PROXY_BYTES_MAX]; /* the caller's next piece */
};

PK_INLINE bool pk_proxy_wants_more(const struct pk_proxy *proxy)
{
    return proxy->stage < PK_PROXY_FOUND;
}

PK_INLINE void pk_proxy_enter(struct pk_proxy *proxy, __u32 stage, __u32 count)
{
    proxy->stage = stage;
    proxy->count = count;
    proxy->word = 0;
}

PK_INLINE bool pk_proxy_among(__u32 byte, __u32 first, __u32 last)
{
    return byte - first <= last - first;
}

/* Appends a byte to the name in lower case. Returns 0 if it can no longer be a host or address. */
PK_FUNCTION int pk_proxy_add(struct pk_proxy *proxy, __u32 byte)
{
    if (!proxy || proxy->name_size >= PK_NAME_MAX)
        return 0;
    if (pk_proxy_among(byte, 'A', 'Z'))
        byte += 'a' - 'A';
    if (byte == ':')
        proxy->has_colon = 1;
    else if (pk_proxy_among(byte, 'g', 'z') || byte == '-' || byte == '_')
        proxy->has_non_hex = 1;
    else if (!pk_proxy_among(byte, '0', '9') && !pk_proxy_among(byte, 'a', 'f') && byte != '.')
        return 0;
    proxy->name[pk_index(proxy->name_size++, PK_NAME_MAX + 1)] = (char)byte;
    proxy->name_hash = pk_mix(proxy->name_hash, byte);
    return !(proxy->has_colon && proxy->has_non_hex);
}

PK_INLINE __u32 pk_proxy_end(const struct pk_proxy *proxy, bool complete)
{
    return complete && pk_proxy_among(proxy->port, 1, 0xffff) ? PK_PROXY_FOUND : PK_PROXY_NONE;
}

PK_INLINE void pk_proxy_method(struct pk_proxy *proxy, __u32 byte)
{
    const __u64 connect = 0x434f4e4e45435420; /* "CONNECT " */

    if (byte == ' ' && proxy->word == connect && proxy->count == 7) {
        proxy->protocol = PK_PROXY_HTTP_CONNECT;
        pk_proxy_enter(proxy, PK_PROXY_HOST, 0);
    } else if (byte == ' ') {
        proxy->protocol = PK_PROXY_HTTP;
        pk_proxy_enter(proxy, PK_PROXY_SCHEME, 0);
    } else if (!pk_proxy_among(byte, 'A', 'Z') || ++proxy->count > PK_PROXY_METHOD_MAX) {
        proxy->stage = PK_PROXY_NONE;
    }
}

PK_INLINE void pk_proxy_scheme(struct pk_proxy *proxy, __u32 byte)
{
    const __u64 http = 0x687474703a2f2f, https = 0x68747470733a2f2f, ftp = 0x6674703a2f2f;
    const __u64 ws = 0x77733a2f2f, wss = 0x7773733a2f2f;
    __u64 word = proxy->word |= pk_proxy_among(byte, 'A', 'Z') ? 'a' - 'A' : 0;

    if (word == http || word == ws)
        proxy->default_port = 80;
    else if (word == https || word == wss)
        proxy->default_port = 443;
    else if (word == ftp)
        proxy->default_port = 21;
    if (proxy->default_port)
        pk_proxy_enter(proxy, PK_PROXY_HOST, 0);
    else if (++proxy->count == sizeof(word) || byte <= ' ')
        proxy->stage = PK_PROXY_NONE;
}

/* Returns the stage that follows a byte within the URI's authority. */
PK_INLINE __u32 pk_proxy_authority_goes_on(struct pk_proxy *proxy, __u32 byte)
{
    switch (proxy->stage) {
    case PK_PROXY_HOST:
        if (byte == '[' && !proxy->name_size)
            return PK_PROXY_BRACKETS;
        if (byte == ':')
            return PK_PROXY_DIGITS;
        return pk_proxy_add(proxy, byte) ? PK_PROXY_HOST : PK_PROXY_USER_INFO;
    case PK_PROXY_BRACKETS:
        if (byte == ']' && proxy->has_colon)
            return PK_PROXY_AFTER_BRACKETS;
        return pk_proxy_add(proxy, byte) ? PK_PROXY_BRACKETS : PK_PROXY_USER_INFO;
    case PK_PROXY_AFTER_BRACKETS:
        return byte == ':' ? PK_PROXY_DIGITS : PK_PROXY_USER_INFO;
    case PK_PROXY_DIGITS:
        proxy->port = proxy->port * 10 + byte - '0';
        return pk_proxy_among(byte, '0', '9') && proxy->port <= 0xffff ? PK_PROXY_DIGITS
                                                                       : PK_PROXY_USER_INFO;
    default:
        return PK_PROXY_USER_INFO;
    }
}

PK_FUNCTION int pk_proxy_authority(struct pk_proxy *proxy, __u32 byte)
{
    if (!proxy)
        return 0;
    if (byte == '@') {
        proxy->name_hash = proxy->name_size = proxy->port = 0;
        proxy->has_colon = proxy->has_non_hex = 0;
        proxy->stage = PK_PROXY_HOST;
    } else if (byte > ' ' && byte != '/' && byte != '?' && byte != '#') {
        proxy->stage = pk_proxy_authority_goes_on(proxy, byte);
    } else {
        if (proxy->stage == PK_PROXY_HOST || proxy->stage == PK_PROXY_AFTER_BRACKETS)
            proxy->port = proxy->default_port;
        proxy->stage =
            pk_proxy_end(proxy, proxy->name_size && proxy->stage != PK_PROXY_USER_INFO &&
                                    (byte == ' ' || (byte > ' ' && proxy->default_port)));
    }
    return 0;
}

/* Handles the three bytes after the version: a command, a zero and the address type. */
PK_INLINE void pk_proxy_socks5_request(struct pk_proxy *proxy)
{
    const __u64 by_ipv4 = 0x010001, by_name = 0x010003, by_ipv6 = 0x010004;

    if (proxy->word == by_ipv4) {
        proxy->address.bytes[10] = proxy->address.bytes[11] = 0xff;
        pk_proxy_enter(proxy, PK_PROXY_5_ADDRESS, 12);
    } else if (proxy->word == by_ipv6) {
        pk_proxy_enter(proxy, PK_PROXY_5_ADDRESS, 0);
    } else {
        proxy->stage = proxy->word == by_name ? PK_PROXY_5_NAME_SIZE : PK_PROXY_NONE;
    }
}

PK_FUNCTION int pk_proxy_socks5(struct pk_proxy *proxy, __u32 byte)
{
    const __u32 login = 1, version = 5;

    if (!proxy)
        return 0;
    switch (proxy->stage) {
    case PK_PROXY_5_METHODS:
        proxy->skip = byte;
        proxy->stage = byte ? PK_PROXY_5_CHOICE : PK_PROXY_NONE;
        break;
    case PK_PROXY_5_CHOICE:
        if (byte == version)
            pk_proxy_enter(proxy, PK_PROXY_5_REQUEST, 0);
        else
            proxy->stage = byte == login ? PK_PROXY_5_USER : PK_PROXY_NONE;
        break;
    case PK_PROXY_5_USER:
    case PK_PROXY_5_PASSWORD:
        proxy->skip = byte;
        proxy->stage = proxy->stage == PK_PROXY_5_USER ? PK_PROXY_5_PASSWORD : PK_PROXY_5_CHOICE;
        break;
    case PK_PROXY_5_REQUEST:
        if (++proxy->count == 3)
            pk_proxy_socks5_request(proxy);
        break;
    case PK_PROXY_5_NAME_SIZE:
        pk_proxy_enter(proxy, byte ? PK_PROXY_5_NAME : PK_PROXY_NONE, byte);
        break;
    case PK_PROXY_5_NAME:
        if (!pk_proxy_add(proxy, byte))
            proxy->stage = PK_PROXY_NONE;
        else if (proxy->name_size == proxy->count)
            pk_proxy_enter(proxy, PK_PROXY_5_PORT, 0);
        break;
    case PK_PROXY_5_ADDRESS:
        proxy->address.bytes[pk_index(proxy->count++, sizeof(proxy->address))] = (__u8)byte;
        if (proxy->count == sizeof(proxy->address))
            pk_proxy_enter(proxy, PK_PROXY_5_PORT, 0);
        break;
    default:
        proxy->port = (__u16)proxy->word;
        if (++proxy->count == 2)
            proxy->stage = pk_proxy_end(proxy, true);
    }
    return 0;
}

/* The request is a command, a port and an address. In SOCKS4a, 0.0.0.x says that a name follows. */
PK_FUNCTION int pk_proxy_socks4(struct pk_proxy *proxy, __u32 byte)
{
    const __u64 connect = 1;

    if (!proxy)
        return 0;
    if (proxy->stage == PK_PROXY_4_REQUEST) {
        if (++proxy->count < 7)
            return 0;
        proxy->port = (__u16)(proxy->word >> 32);
        proxy->count = (__u32)proxy->word;
        proxy->stage = proxy->word >> 48 == connect ? PK_PROXY_4_USER : PK_PROXY_NONE;
    } else if (proxy->stage == PK_PROXY_4_NAME) {
        if (!byte || !pk_proxy_add(proxy, byte))
            proxy->stage = pk_proxy_end(proxy, !byte && proxy->name_size);
    } else if (byte) {
        proxy->stage = byte < ' ' ? PK_PROXY_NONE : PK_PROXY_4_USER;
    } else if (proxy->count <= 0xff) {
        proxy->stage = proxy->count ? PK_PROXY_4_NAME : PK_PROXY_NONE;
    } else {
        proxy->address.bytes[10] = proxy->address.bytes[11] = 0xff;
        for (int i = 0; i < 4; i++)
            proxy->address.bytes[15 - i] = (__u8)(proxy->count >> 8 * i);
        proxy->stage = pk_proxy_end(proxy, true);
    }
    return 0;
}

PK_INLINE void pk_proxy_start(struct pk_proxy *proxy, __u32 byte)
{
    if (byte == 5) {
        proxy->protocol = PK_PROXY_SOCKS5;
        pk_proxy_enter(proxy, PK_PROXY_5_METHODS, 0);
    } else if (byte == 4) {
        proxy->protocol = PK_PROXY_SOCKS4;
        pk_proxy_enter(proxy, PK_PROXY_4_REQUEST, 0);
    } else {
        proxy->count = 1;
        proxy->stage = pk_proxy_among(byte, 'A', 'Z') ? PK_PROXY_METHOD : PK_PROXY_NONE;
    }
}

/* Returns whether more bytes are needed. */
PK_FUNCTION int pk_proxy_byte(struct pk_proxy *proxy, __u32 index)
{
    if (!proxy || !pk_proxy_wants_more(proxy))
        return 0;
    __u32 byte = proxy->bytes[pk_index(index, PK_PROXY_BYTES_MAX)];

    proxy->word = proxy->word << 8 | byte;
    if (proxy->skip)
        proxy->skip--;
    else if (proxy->stage == PK_PROXY_START)
        pk_proxy_start(proxy, byte);
    else if (proxy->stage == PK_PROXY_METHOD)
        pk_proxy_method(proxy, byte);
    else if (proxy->stage == PK_PROXY_SCHEME)
        pk_proxy_scheme(proxy, byte);
    else if (proxy->stage <= PK_PROXY_USER_INFO)
        pk_proxy_authority(proxy, byte);
    else if (proxy->stage <= PK_PROXY_5_PORT)
        pk_proxy_socks5(proxy, byte);
    else
        pk_proxy_socks4(proxy, byte);
    if (++proxy->read == PK_PROXY_BYTES_MAX && pk_proxy_wants_more(proxy))
        proxy->stage = PK_PROXY_NONE;
    return pk_proxy_wants_more(proxy);
}

PK_STEP pk_proxy_step(__u64 index, void *context)
{
    return !pk_proxy_byte(pk_loop_state(context), (__u32)index);
}

/* Parses the first `size` bytes of proxy->bytes. `size` must not exceed PK_PROXY_BYTES_MAX. */
PK_FUNCTION int pk_proxy_read(struct pk_proxy *proxy, __u32 size)
{
    struct pk_loop_context loop = {proxy};

    pk_loop(size, pk_proxy_step, &loop);
    return 0;
}
