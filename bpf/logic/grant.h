/* Looks grants up. User space shares the keys, but evaluates policies as if there were no grant. */
#pragma once

#include "abi/grant.h"
#include "logic/keys.h"

#ifdef __bpf__

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PK_GRANT_KEYS_MAX);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct pk_grant));
} grants SEC(".maps");

PK_INLINE const struct pk_grant *pk_grant_at(__u64 key, __u64 *now)
{
    *now = bpf_ktime_get_boot_ns();
    return bpf_map_lookup_elem(&grants, &key);
}

#else

PK_INLINE const struct pk_grant *pk_grant_at(__u64 key, __u64 *now)
{
    (void)key;
    *now = 0;
    return 0;
}

#endif

/* The numbers of the grants for the object being evaluated, indexed as in struct pk_grant. */
struct pk_lift {
    __u16 numbers[PK_GRANT_PLACES];
} __attribute__((aligned(8)));

PK_INLINE __u64 pk_grant_key(enum pk_grant_kind kind, __u64 what, __u64 detail)
{
    return pk_key(kind, what, detail);
}

/* Makes a key of the grant table specific to one session. */
PK_INLINE __u64 pk_grant_key_in(__u64 session, __u64 key)
{
    return pk_mix(session, key);
}

/* The hash that a granted path starts from: a filesystem's root, by the kernel's device number. */
PK_INLINE __u64 pk_path_start(__u32 device)
{
    return pk_mix(PK_GRANT_FILE, device);
}

PK_INLINE __u64 pk_host_key(__u64 name, bool below)
{
    return pk_grant_key(PK_GRANT_LOOKUP, name, below);
}

/* Adds the session's unexpired grants with this key to `lift`. Returns whether there were any. */
PK_FUNCTION int pk_lift_add(struct pk_lift *lift, __u64 session, __u64 key)
{
    __u64 now;
    const struct pk_grant *grant = pk_grant_at(pk_grant_key_in(session, key), &now);
    __u32 found = 0;

    if (!grant || !lift)
        return 0;
    /* This avoids branches, which would multiply the verifier's work. */
    for (int i = 0; i < PK_GRANT_PLACES; i++) {
        __u64 live = (now - grant->until[i]) >> 63;

        PK_OPAQUE(live);
        lift->numbers[i] ^= (lift->numbers[i] ^ grant->numbers[i]) & -live;
        found |= live;
    }
    return (int)found;
}

/* Returns a grant's number if grants cover all of `access` for a rule with `flags`, or else 0. */
PK_FUNCTION int pk_lift_covers(const struct pk_lift *lift, __u32 access, __u32 flags)
{
    int number = 0;

    if (!lift || flags & PK_RULE_NO_GRANTS)
        return 0;
    const __u16 *numbers = &lift->numbers[flags & PK_RULE_ROOT_GRANTS ? PK_ACCESS_BITS : 0];

    for (int i = 0; i < PK_ACCESS_BITS; i++) {
        if (access & 1U << i && !(number = numbers[i]))
            return 0;
    }
    return number;
}

/* Returns the number of the grant that lifts the whole of a rule with these `flags`, or 0. */
PK_FUNCTION int pk_rule_granted(__u64 session, __u64 rule, __u32 flags)
{
    __u64 now;
    const struct pk_grant *grant =
        pk_grant_at(pk_grant_key_in(session, pk_grant_key(PK_GRANT_RULE, rule, 0)), &now);
    int index = flags & PK_RULE_ROOT_GRANTS ? PK_ACCESS_BITS : 0;

    if (!grant || flags & PK_RULE_NO_GRANTS)
        return 0;
    return now < grant->until[index] ? grant->numbers[index] : 0;
}
