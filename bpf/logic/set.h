/* A small set of keys. If it overflows, the matches are unknown, so the verdict is a denial. */
#pragma once

#include "logic/portable.h"

struct pk_set {
    __u64 keys[PK_SET_MAX];
    __u32 count;
    __u32 overflowed;
};

PK_INLINE void pk_set_clear(struct pk_set *set)
{
    set->count = 0;
    set->overflowed = 0;
}

PK_INLINE void pk_set_only(struct pk_set *set, __u64 key)
{
    set->keys[0] = key;
    set->count = 1;
    set->overflowed = 0;
}

PK_INLINE __u64 pk_set_at(const struct pk_set *set, __u64 index)
{
    return set->keys[pk_index(index, PK_SET_MAX)];
}

PK_INLINE int pk_set_has(const struct pk_set *set, __u64 key)
{
    for (__u32 i = 0; i < PK_SET_MAX && i < set->count; i++) {
        if (set->keys[i] == key)
            return 1;
    }
    return 0;
}

/* 0 is not a valid key, and is ignored. */
PK_FUNCTION int pk_set_add(struct pk_set *set, __u64 key)
{
    if (!set || !key || pk_set_has(set, key))
        return 0;
    if (set->count >= PK_SET_MAX) {
        set->overflowed = 1;
        return 0;
    }
    set->keys[pk_index(set->count, PK_SET_MAX)] = key;
    set->count++;
    return 1;
}

/* pk_set_has() for use in a loop, where inlining it would multiply the verifier's work. */
PK_FUNCTION int pk_set_holds(const struct pk_set *set, __u64 key)
{
    return set && pk_set_has(set, key);
}
