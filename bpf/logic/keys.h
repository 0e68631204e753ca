/* The keys of a compiled policy, shared by the compiler that writes it and by its readers. */
#pragma once

#include "logic/hash.h"

enum pk_key_kind {
    PK_KEY_ROOT = 1,   /* (enum pk_root, 0): a node */
    PK_KEY_NAME,       /* (node, name hash): its child of that name */
    PK_KEY_WILDCARD,   /* (node, pk_wildcard_hash()): its child `prefix*suffix` */
    PK_KEY_DEEP,       /* (node, 0): its child `**`, which matches zero or more components */
    PK_KEY_RANGE,      /* see pk_range_key(): a node */
    PK_KEY_OPERATION,  /* (enum pk_operation, 0): a node */
    PK_KEY_SHAPE_ITEM, /* (node, index): a shape */
    PK_KEY_GUARD_ITEM, /* (node, index): the key of a guard */
    PK_KEY_GUARD,      /* (node, rule): a guard */
    PK_KEY_EXCEPT,     /* (node, rule): present if the rule excepts that path or address */
    PK_KEY_PROGRAM,    /* (node, rule): present if the rule excepts that program */
    PK_KEY_BELOW,      /* (node, one access): the key of a deny guard at or below the node */
    PK_KEY_ARGUMENT,   /* (node, pk_text_hash()): a node, the program with that first argument */
    PK_KEY_RELAUNCH, /* (pk_text_hash(), 0): present for an argument that a relaunch starts with */
    PK_KEY_AGENT_WORD, /* (pk_text_hash(), 0): present for a word that names the agent */
    PK_KEY_DNS,        /* the first of the kinds that the DNS logic defines */
};

enum pk_root {
    PK_ROOT_PATH = 1,
    PK_ROOT_ABSTRACT, /* abstract socket names: one component, which may hold '/' */
    PK_ROOT_ADDRESS,  /* its shapes are the prefix lengths in use */
};

PK_INLINE __u64 pk_key(__u64 kind, __u64 a, __u64 b)
{
    return pk_mix(pk_mix(kind, a), b) | 1;
}

PK_INLINE __u64 pk_root_key(enum pk_root root)
{
    return pk_key(PK_KEY_ROOT, root, 0);
}

/* The node of a pattern's leading `**`. */
PK_INLINE __u64 pk_anywhere_key(void)
{
    return pk_key(PK_KEY_DEEP, pk_root_key(PK_ROOT_PATH), 0);
}

/* A pseudo-node for each folder on the way to a link's target that the rule guards. */
PK_INLINE __u64 pk_above_key(__u64 rule)
{
    return pk_key(PK_KEY_BELOW, rule, 0) << 2;
}

/* `fixed` is the hash of the prefix and the suffix, back to back. */
PK_INLINE __u64 pk_wildcard_hash(__u64 fixed, __u8 prefix_size)
{
    return pk_mix(fixed, prefix_size);
}

/*
 * The Bloom filter bits for two bytes at the start or end of a name. A wildcard sets in its
 * parent's filter the bits of its first two fixed bytes, or failing that of its last two, or
 * failing that all bits. If neither end of a name is in the filter, the name matches no wildcard
 * there.
 */
PK_INLINE __u64 pk_edge_bits(const __u8 pair[2], __u32 at_end)
{
    __u32 hash = (at_end << 16 | pair[1] << 8 | pair[0]) * 0x9e3779b1U;

    return 1ULL << (hash >> 26) | 1ULL << (hash >> 20 & 63);
}

/* The first `bits` bits, of at most 64, of a word in network order. */
PK_INLINE __u64 pk_leading_bits(__u64 word, __u64 bits)
{
    return bits ? __builtin_bswap64(word) >> (64 - bits) : 0;
}

/* `port` is 0 for a range that covers every port. */
PK_INLINE __u64 pk_range_key(struct pk_hasher *hasher, const union pk_address *address, __u8 bits,
                             __u16 port)
{
    __u64 high = pk_leading_bits(address->halves[0], bits < 64 ? bits : 64);
    __u64 low = pk_leading_bits(address->halves[1], bits < 64 ? 0 : bits - 64);

    return pk_key(PK_KEY_RANGE, pk_hash_pair(hasher, high, low), (__u64)bits << 16 | port);
}

PK_INLINE bool pk_is_word_byte(__u8 byte)
{
    return (__u8)((byte | 0x20) - 'a') < 26 || (__u8)(byte - '0') < 10 || byte == '.' ||
           byte == '_';
}

#ifndef __bpf__
PK_INLINE __u64 pk_text_hash(const char *text)
{
    __u64 hash = 0;

    for (; *text; text++)
        hash = pk_mix(hash, (__u8)*text);
    return hash;
}

/* This has no seed, so any reader can map a record to its rule. The compiler rejects collisions. */
PK_INLINE __u64 pk_rule_key(const char *id)
{
    return pk_text_hash(id) | 1;
}
#endif
