/* Extracts from a DNS answer the addresses for its question. */
#pragma once

#include "logic/dns_query.h"

#define PK_DNS_RECORDS_MAX 192 /* more than fit in PK_DNS_MESSAGE_MAX */
#define PK_DNS_ADDRESSES_MAX 64
#define PK_DNS_TTL_MAX 86400

struct pk_dns_answer {
    union pk_address addresses[PK_DNS_ADDRESSES_MAX];
    __u32 ttls[PK_DNS_ADDRESSES_MAX]; /* the smallest TTL along the CNAME chain */
    __u32 count;
    /* Working state. */
    __u32 chain_ttl;
    __u64 chain; /* the key of the name that the CNAME chain has reached */
};

/* Whether the reader holds a reply to a standard query. Reads up to the first resource record. */
PK_INLINE bool pk_dns_read_reply(struct pk_dns_message *message)
{
    __u32 flags = pk_dns_read_question(message);

    return !message->reader.failed && (flags & 0xf800) == 0x8000;
}

PK_INLINE void pk_dns_take_address(const struct pk_dns_reader *reader, struct pk_dns_answer *answer,
                                   __u32 size, __u32 ttl)
{
    __u64 index = pk_index(answer->count, PK_DNS_ADDRESSES_MAX);
    union pk_address *address = &answer->addresses[index];
    const __u8 *from = &reader->bytes[pk_index(reader->at, PK_DNS_MESSAGE_MAX)];

    if (size == 4) {
        *address = (union pk_address){.bytes = {[10] = 0xff, [11] = 0xff}};
        pk_copy(&address->words[3], from, 4);
    } else {
        pk_copy(address, from, sizeof(*address));
    }
    answer->ttls[index] = ttl;
    answer->count++;
}

/* CNAME records are followed in the order in which they appear, as the C library follows them. */
PK_INLINE void pk_dns_read_record(struct pk_dns_message *message, struct pk_dns_answer *answer,
                                  __u32 is_answer)
{
    struct pk_dns_reader *reader = &message->reader;

    pk_dns_read_name(reader, PK_DNS_POINTERS_MAX);
    __u32 type = pk_dns_read16(reader);
    __u32 class = pk_dns_read16(reader);
    __u32 ttl = pk_dns_read32(reader);
    __u32 size = pk_dns_read16(reader);
    __u32 end = reader->at + size;

    reader->failed |= end > reader->size;
    if (reader->failed)
        return;
    /* RFC 2181: a TTL with its top bit set means zero. */
    ttl = ttl >> 31 ? 0 : ttl;
    ttl = ttl < answer->chain_ttl ? ttl : answer->chain_ttl;
    if (type == PK_DNS_OPT) {
        pk_dns_read_options(message, size);
    } else if (is_answer && class == PK_DNS_CLASS_IN && pk_dns_whole_key(reader) == answer->chain) {
        if (type == PK_DNS_CNAME) {
            pk_dns_read_name(reader, PK_DNS_POINTERS_MAX);
            answer->chain = pk_dns_whole_key(reader);
            answer->chain_ttl = ttl;
        } else if (((type == PK_DNS_A && size == 4) || (type == PK_DNS_AAAA && size == 16)) &&
                   answer->count < PK_DNS_ADDRESSES_MAX) {
            pk_dns_take_address(reader, answer, size, ttl);
        }
    }
    reader->at = end;
}

struct pk_dns_answer_loop {
    struct pk_dns_message *message;
    struct pk_dns_answer *answer;
};

PK_STEP pk_dns_record_step(__u64 index, void *context)
{
    struct pk_dns_answer_loop *loop = context;
    struct pk_dns_reader *reader = &loop->message->reader;

    pk_dns_read_record(loop->message, loop->answer, index < pk_dns_count(reader, PK_DNS_ANSWERS));
    return reader->failed ? 1 : 0;
}

/* Call after pk_dns_read_reply(). On return, the reader holds the question's name again. */
PK_INLINE void pk_dns_read_answer(struct pk_dns_message *message, struct pk_dns_answer *answer)
{
    struct pk_dns_answer_loop loop = {message, answer};

    struct pk_dns_reader *reader = &message->reader;
    __u32 records = pk_dns_count(reader, PK_DNS_ANSWERS) +
                    pk_dns_count(reader, PK_DNS_AUTHORITIES) +
                    pk_dns_count(reader, PK_DNS_ADDITIONS);

    answer->count = 0;
    answer->chain = pk_dns_whole_key(reader);
    answer->chain_ttl = PK_DNS_TTL_MAX;
    pk_loop(records < PK_DNS_RECORDS_MAX ? records : PK_DNS_RECORDS_MAX, pk_dns_record_step, &loop);
    reader->at = PK_DNS_HEADER_SIZE;
    pk_dns_read_name(reader, 0);
}
