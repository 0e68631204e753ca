/*
 * Names are compared by hash, so a monitored process must not be able to choose a collision. They
 * are therefore hashed with SipHash-1-3 under a secret seed. pk_mix() is only for values that are
 * already hashes, or that no process can choose.
 */
#pragma once

#include "logic/portable.h"

/* Up to PK_NAME_MAX bytes, with room for a copy that starts at any offset. */
struct pk_name {
    union {
        __u8 bytes[2 * (PK_NAME_MAX + 1)];
        __u64 words[2 * (PK_NAME_MAX + 1) / 8];
    };
    __u32 size;
    __u32 unused;
};

struct pk_hasher {
    __u64 seed[2];
    __u64 v[4];
};

PK_INLINE __u64 pk_mix(__u64 a, __u64 b)
{
    a = (a ^ a >> 31) * 0x9fb21c651e98df25ULL + b;
    a = (a ^ a >> 29) * 0xd6e8feb86659fd93ULL;
    return a ^ a >> 32;
}

PK_INLINE __u64 pk_rotate(__u64 value, int bits)
{
    return value << bits | value >> (64 - bits);
}

PK_INLINE void pk_sip_round(__u64 v[4], __u64 word)
{
    __u64 a = v[0], b = v[1], c = v[2], d = v[3] ^ word;

    a += b;
    c += d;
    b = pk_rotate(b, 13) ^ a;
    d = pk_rotate(d, 16) ^ c;
    a = pk_rotate(a, 32) + d;
    c += b;
    v[0] = a ^ word;
    v[1] = pk_rotate(b, 17) ^ c;
    v[2] = pk_rotate(c, 32);
    v[3] = pk_rotate(d, 21) ^ a;
}

PK_FUNCTION int pk_hash_round(struct pk_hasher *hasher, __u64 word)
{
    if (hasher)
        pk_sip_round(hasher->v, word);
    return 0;
}

PK_INLINE void pk_hash_begin(struct pk_hasher *hasher)
{
    hasher->v[0] = hasher->seed[0] ^ 0x736f6d6570736575ULL;
    hasher->v[1] = hasher->seed[1] ^ 0x646f72616e646f6dULL;
    hasher->v[2] = hasher->seed[0] ^ 0x6c7967656e657261ULL;
    hasher->v[3] = hasher->seed[1] ^ 0x7465646279746573ULL;
}

PK_FUNCTION __u64 pk_hash_end(const struct pk_hasher *hasher, __u64 last_word)
{
    if (!hasher)
        return 0;
    __u64 v[4] = {hasher->v[0], hasher->v[1], hasher->v[2], hasher->v[3]};

    pk_sip_round(v, last_word);
    v[2] ^= 0xff;
    pk_sip_round(v, 0);
    pk_sip_round(v, 0);
    pk_sip_round(v, 0);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Bytes past name->size do not matter. */
PK_FUNCTION __u64 pk_hash_name(struct pk_hasher *hasher, const struct pk_name *name)
{
    if (!hasher || !name)
        return 0;
    __u64 size = name->size & PK_NAME_MAX;
    __u64 tail = name->words[pk_index(size / 8, 32)] & ((1ULL << size % 8 * 8) - 1);

    pk_hash_begin(hasher);
    for (__u64 i = 0; i < 32; i++) {
        /* The compiler can prove `i < 32` from this test, but the 6.1 verifier cannot. */
        if (i * 8 + 8 > *(const volatile __u32 *)&name->size)
            break;
        pk_hash_round(hasher, name->words[i]);
    }
    return pk_hash_end(hasher, tail | size << 56);
}

/* Hashes two words that a process can choose, such as an IP address. */
PK_FUNCTION __u64 pk_hash_pair(struct pk_hasher *hasher, __u64 first, __u64 second)
{
    if (!hasher)
        return 0;
    pk_hash_begin(hasher);
    pk_hash_round(hasher, first);
    pk_hash_round(hasher, second);
    return pk_hash_end(hasher, 16ULL << 56);
}
