/* Reads a DNS message and the names in it. */
#pragma once

#include "abi/dns.h"
#include "logic/lookup.h"

#define PK_DNS_MESSAGE_MAX 2048 /* bytes that are read of one message */
#define PK_DNS_HEADER_SIZE 12
#define PK_DNS_LABEL_MAX 63
#define PK_DNS_LABELS_MAX 128
#define PK_DNS_POINTERS_MAX 32 /* compression pointers in one name */

enum pk_dns_key_kind {
    PK_KEY_DNS_LABEL = PK_KEY_DNS, /* (a name's key or 0, label hash): the name one label longer */
    PK_KEY_DNS_EXACT,              /* (name, 0): the lists that hold it */
    PK_KEY_DNS_BELOW,              /* (name, 0): the lists that hold `*.name` */
    PK_KEY_DNS_PORT, /* (one of those two, port or 0): present if egress.allow opens it */
};

enum pk_dns_type {
    PK_DNS_A = 1,
    PK_DNS_CNAME = 5,
    PK_DNS_AAAA = 28,
    PK_DNS_OPT = 41,
    PK_DNS_HTTPS = 65,
};

#define PK_DNS_CLASS_IN 1

struct pk_dns_name {
    /* Uncompressed, in its original case, ending in a zero at `size`. The slack is for copies. */
    __u8 wire[PK_NAME_MAX + 1 + PK_DNS_LABEL_MAX + 1];
    /* The offset of each label's length byte. starts[labels] equals `size`. */
    __u8 starts[PK_DNS_LABELS_MAX];
    __u64 hashes[PK_DNS_LABELS_MAX]; /* of each label in lower case */
    __u32 size;
    __u32 labels;
};

struct pk_dns_reader {
    __u8 bytes[PK_DNS_MESSAGE_MAX + PK_DNS_LABEL_MAX + 1];
    __u32 size;
    __u32 at;
    __u32 failed; /* a read went past the end, or met a bad name */
    struct pk_hasher hasher;
    struct pk_dns_name name; /* the last one read */
    /* Working state. */
    struct pk_name label;
    __u32 cursor;
    __u32 pointers; /* compression pointers that may still be followed */
    __u32 jumped;
    __u32 ended;
    __u64 key;
};

/* Returns 1 if first <= byte < first + count. Having no branch keeps loops cheap to verify. */
PK_INLINE __u64 pk_dns_among(__u64 byte, __u64 first, __u64 count)
{
    __u64 below = (__u8)(byte - first) - count;

    PK_OPAQUE(below);
    return below >> 63;
}

PK_INLINE __u8 pk_dns_lower(__u8 byte)
{
    return byte + (pk_dns_among(byte, 'A', 26) << 5);
}

PK_INLINE __u8 pk_dns_byte(const struct pk_dns_reader *reader, __u64 offset)
{
    return reader->bytes[pk_index(offset, PK_DNS_MESSAGE_MAX)];
}

PK_INLINE __u8 pk_dns_wire(const struct pk_dns_name *name, __u64 offset)
{
    return name->wire[pk_index(offset, PK_NAME_MAX + 1)];
}

PK_INLINE __u32 pk_dns_start(const struct pk_dns_name *name, __u64 label)
{
    return name->starts[pk_index(label, PK_DNS_LABELS_MAX)];
}

PK_INLINE __u64 pk_dns_label_hash(const struct pk_dns_name *name, __u64 label)
{
    return name->hashes[pk_index(label, PK_DNS_LABELS_MAX)];
}

PK_INLINE __u64 pk_dns_child_key(__u64 parent, __u64 label_hash)
{
    return pk_key(PK_KEY_DNS_LABEL, parent, label_hash);
}

PK_INLINE void pk_dns_reader_open(struct pk_dns_reader *reader, pk_policy zones, __u32 size)
{
    const struct pk_header *header = pk_header_of(zones);

    reader->hasher.seed[0] = header ? header->seed[0] : 0;
    reader->hasher.seed[1] = header ? header->seed[1] : 0;
    reader->size = size < PK_DNS_MESSAGE_MAX ? size : PK_DNS_MESSAGE_MAX;
    reader->at = 0;
    reader->failed = !header;
    reader->name.size = 0;
    reader->name.labels = 0;
}

PK_FUNCTION __u32 pk_dns_read16(struct pk_dns_reader *reader)
{
    if (!reader)
        return 0;
    if (reader->at + 2 > reader->size) {
        reader->failed = 1;
        return 0;
    }
    reader->at += 2;
    return pk_dns_byte(reader, reader->at - 2) << 8 | pk_dns_byte(reader, reader->at - 1);
}

PK_INLINE __u32 pk_dns_read32(struct pk_dns_reader *reader)
{
    __u32 high = pk_dns_read16(reader);

    return high << 16 | pk_dns_read16(reader);
}

/* Converts eight bytes to lower case at once. Bytes from 0x80 up are unchanged. */
PK_INLINE __u64 pk_dns_lower_word(__u64 word)
{
    const __u64 each = 0x0101010101010101ULL;
    __u64 low = word & 0x7f * each;
    __u64 upper = (low + (0x80 - 'A') * each) & ~(low + (0x7f - 'Z') * each) & ~word & 0x80 * each;

    return word | upper >> 2;
}

PK_INLINE void pk_dns_take_label(struct pk_dns_reader *reader)
{
    struct pk_dns_name *name = &reader->name;
    const __u8 *from = &reader->bytes[pk_index(reader->cursor, PK_DNS_MESSAGE_MAX)];
    __u64 size = pk_index(*from, PK_DNS_LABEL_MAX + 1);
    __u64 label = pk_index(name->labels, PK_DNS_LABELS_MAX);

    pk_copy(&name->wire[pk_index(name->size, PK_NAME_MAX + 1)], from, size + 1);
    pk_copy(reader->label.bytes, from + 1, size);
    for (int i = 0; i < (PK_DNS_LABEL_MAX + 1) / 8; i++)
        reader->label.words[i] = pk_dns_lower_word(reader->label.words[i]);
    reader->label.size = size;
    name->starts[label] = name->size;
    name->hashes[label] = pk_hash_name(&reader->hasher, &reader->label);
    name->labels++;
    name->size += size + 1;
    reader->cursor += size + 1;
}

PK_STEP pk_dns_name_step(__u64 index __attribute__((unused)), void *context)
{
    struct pk_dns_reader *reader = pk_loop_state(context);
    __u32 size = pk_dns_byte(reader, reader->cursor);

    if (reader->cursor >= reader->size)
        return 1;
    if (size >= 0xc0 && reader->pointers && reader->cursor + 2 <= reader->size) {
        if (!reader->jumped)
            reader->at = reader->cursor + 2;
        reader->jumped = 1;
        reader->pointers--;
        reader->cursor = (size & 0x3f) << 8 | pk_dns_byte(reader, reader->cursor + 1);
        return 0;
    }
    if (!size) {
        if (!reader->jumped)
            reader->at = reader->cursor + 1;
        reader->ended = 1;
        return 1;
    }
    if (size > PK_DNS_LABEL_MAX || reader->cursor + 1 + size > reader->size ||
        reader->name.size + 1 + size >= PK_NAME_MAX)
        return 1;
    pk_dns_take_label(reader);
    return 0;
}

/* Reads a name into reader->name. After a failure, that holds the labels that were complete. */
PK_FUNCTION int pk_dns_read_name(struct pk_dns_reader *reader, __u32 pointers)
{
    struct pk_loop_context loop = {reader};

    if (!reader)
        return 0;
    struct pk_dns_name *name = &reader->name;

    name->size = 0;
    name->labels = 0;
    reader->cursor = reader->at;
    reader->pointers = pointers;
    reader->jumped = 0;
    reader->ended = 0;
    pk_loop(PK_DNS_LABELS_MAX + PK_DNS_POINTERS_MAX, pk_dns_name_step, &loop);
    name->wire[pk_index(name->size, PK_NAME_MAX + 1)] = 0;
    name->starts[pk_index(name->labels, PK_DNS_LABELS_MAX)] = name->size;
    reader->failed |= !reader->ended;
    return 0;
}

PK_STEP pk_dns_key_step(__u64 index, void *context)
{
    struct pk_dns_reader *reader = pk_loop_state(context);

    reader->key =
        pk_dns_child_key(reader->key, pk_dns_label_hash(&reader->name, reader->cursor - 1 - index));
    return 0;
}

/* Returns the key of the name formed by the `depth` labels before label number `end`. */
PK_FUNCTION __u64 pk_dns_key(struct pk_dns_reader *reader, __u32 end, __u32 depth)
{
    struct pk_loop_context loop = {reader};

    if (!reader)
        return 0;
    reader->key = 0;
    reader->cursor = end;
    pk_loop(depth < end ? depth : end, pk_dns_key_step, &loop);
    return reader->key;
}

PK_INLINE __u64 pk_dns_whole_key(struct pk_dns_reader *reader)
{
    return pk_dns_key(reader, reader->name.labels, reader->name.labels);
}
