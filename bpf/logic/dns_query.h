/* Parses a plain query, which has exactly one question and at most an EDNS record. */
#pragma once

#include "logic/dns_name.h"

#define PK_DNS_QUERY_FLAGS 0x0130 /* RD, AD and CD */
#define PK_DNS_EDNS_FLAGS 0xc000  /* DO and CO */
#define PK_DNS_OPTIONS_MAX 8
#define PK_DNS_OPTION_COOKIE 10
#define PK_DNS_OPTION_PADDING 12
#define PK_DNS_CLIENT_COOKIE_SIZE 8
#define PK_DNS_COOKIE_MAX 40

struct pk_dns_options {
    __u32 extra;         /* bytes that the sender was free to choose, other than cookies */
    __u32 cookie_size;   /* the size of the client and server cookies together */
    __u32 server_cookie; /* a hash, or 0 */
    /* Working state. */
    __u32 end;
    __u32 codes;
    __u32 set_bits;
};

struct pk_dns_message {
    struct pk_dns_reader reader;
    struct pk_dns_options options;
    __u16 id;
    __u16 type;
    __u16 class;
    __u16 has_question;
};

PK_STEP pk_dns_padding_step(__u64 index, void *context)
{
    struct pk_dns_message *message = pk_loop_state(context);

    message->options.set_bits |= pk_dns_byte(&message->reader, message->reader.at + index);
    return 0;
}

PK_INLINE void pk_dns_read_cookie(struct pk_dns_message *message, __u32 size)
{
    struct pk_dns_reader *reader = &message->reader;
    __u64 server_size = pk_index(size - PK_DNS_CLIENT_COOKIE_SIZE, PK_DNS_LABEL_MAX + 1);
    __u64 start = pk_index(reader->at + PK_DNS_CLIENT_COOKIE_SIZE, PK_DNS_MESSAGE_MAX);

    message->options.cookie_size = size;
    if (!server_size)
        return;
    pk_copy(reader->label.bytes, &reader->bytes[start], server_size);
    reader->label.size = server_size;
    message->options.server_cookie = (__u32)pk_hash_name(&reader->hasher, &reader->label) | 1;
}

PK_FUNCTION int pk_dns_read_option(struct pk_dns_message *message)
{
    struct pk_loop_context loop = {message};

    if (!message)
        return 0;
    struct pk_dns_reader *reader = &message->reader;
    struct pk_dns_options *options = &message->options;
    __u32 code = pk_dns_read16(reader);
    __u32 size = pk_dns_read16(reader);
    bool first = code < 32 && !(options->codes >> code & 1);

    if (reader->failed || reader->at + size > options->end) {
        reader->failed = 1;
        return 0;
    }
    options->codes |= first ? 1U << code : 0;
    if (first && code == PK_DNS_OPTION_COOKIE && size >= PK_DNS_CLIENT_COOKIE_SIZE &&
        size <= PK_DNS_COOKIE_MAX) {
        pk_dns_read_cookie(message, size);
    } else if (first && code == PK_DNS_OPTION_PADDING) {
        pk_loop(size, pk_dns_padding_step, &loop);
        options->extra += options->set_bits ? size : 0;
    } else if (!first || size) {
        options->extra += 2 + size;
    }
    reader->at += size;
    return 0;
}

PK_FUNCTION int pk_dns_read_options(struct pk_dns_message *message, __u32 size)
{
    if (!message)
        return 0;
    struct pk_dns_reader *reader = &message->reader;

    message->options.end = reader->at + size;
    reader->failed |= message->options.end > reader->size;
    for (int i = 0; i < PK_DNS_OPTIONS_MAX && reader->at < message->options.end; i++)
        pk_dns_read_option(message);
    reader->failed |= reader->at != message->options.end;
    return 0;
}

/* Reads the header and the first question, and returns the header's flags. */
PK_INLINE __u32 pk_dns_read_question(struct pk_dns_message *message)
{
    struct pk_dns_reader *reader = &message->reader;

    message->options = (struct pk_dns_options){0};
    message->id = pk_dns_read16(reader);
    __u32 flags = pk_dns_read16(reader);
    __u32 questions = pk_dns_read16(reader);

    reader->at = PK_DNS_HEADER_SIZE;
    pk_dns_read_name(reader, 0);
    message->type = pk_dns_read16(reader);
    message->class = pk_dns_read16(reader);
    message->has_question = !reader->failed && questions;
    reader->failed |= questions != 1;
    return flags;
}

enum pk_dns_section {
    PK_DNS_ANSWERS = 6,
    PK_DNS_AUTHORITIES = 8,
    PK_DNS_ADDITIONS = 10,
};

/* Returns the number of records in a section. The header must have been read. */
PK_INLINE __u32 pk_dns_count(const struct pk_dns_reader *reader, enum pk_dns_section section)
{
    return reader->bytes[section] << 8 | reader->bytes[section + 1];
}

/* Whether the open reader holds a plain query. `size` is that of the whole message. */
PK_FUNCTION int pk_dns_read_query(struct pk_dns_message *message, __u32 size)
{
    if (!message)
        return 0;
    struct pk_dns_reader *reader = &message->reader;
    __u32 flags = pk_dns_read_question(message);

    if (reader->failed || flags & ~PK_DNS_QUERY_FLAGS || pk_dns_count(reader, PK_DNS_ANSWERS) ||
        pk_dns_count(reader, PK_DNS_AUTHORITIES) || pk_dns_count(reader, PK_DNS_ADDITIONS) > 1)
        return 0;
    if (pk_dns_count(reader, PK_DNS_ADDITIONS)) {
        __u8 owner = pk_dns_byte(reader, reader->at++);

        if (owner || pk_dns_read16(reader) != PK_DNS_OPT)
            return 0;
        pk_dns_read16(reader); /* the UDP payload size that the client accepts */
        if (pk_dns_read32(reader) & ~PK_DNS_EDNS_FLAGS)
            return 0;
        pk_dns_read_options(message, pk_dns_read16(reader));
    }
    return !reader->failed && reader->at == size;
}

/* Hashes the id and the question, which tie an answer to its query. */
PK_INLINE __u64 pk_dns_exchange_key(struct pk_dns_message *message)
{
    __u64 fields = (__u64)message->id << 32 | (__u64)message->type << 16 | message->class;

    return pk_mix(pk_dns_whole_key(&message->reader), fields);
}
