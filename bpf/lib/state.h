/* The maps that every hook shares. All are pinned, by name. */
#pragma once

#include "abi/control.h"
#include "abi/record.h"
#include "abi/session.h"
#include "lib/lsm.h"
#include "logic/verdict.h"

#define ARRAY_MAP(name, value_type, entries, flags)                                                \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
        __uint(key_size, sizeof(__u32));                                                           \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

#define HASH_MAP(name, key_type, value_type, entries, flags)                                       \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
        __uint(key_size, sizeof(key_type));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

ARRAY_MAP(globals, struct pk_globals, 1, BPF_F_MMAPABLE);
ARRAY_MAP(sessions, struct pk_session, PK_SESSIONS_MAX, BPF_F_MMAPABLE);

/* By task address. Task storage will not do: under preemption its look-ups fail now and then. */
HASH_MAP(members, __u64, struct pk_member, PK_MEMBERS_MAX, 0);
/* picket's own processes, by the address of their first thread. */
HASH_MAP(shielded, __u64, __u8, 2 * PK_SESSIONS_MAX, 0);
/* compat: fanotify names an opener by thread id. This only leads to `members`, which decides. */
HASH_MAP(threads, __u32, __u64, PK_COMPAT ? PK_MEMBERS_MAX : 1, 0);

/* Hashes of things already allowed or recorded. One that is pushed out is only done again. */
#define MEMO_SIZE 131072
ARRAY_MAP(memo, __u64, MEMO_SIZE, 0);

PK_INLINE struct pk_globals *globals_of(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&globals, &zero);
}

PK_INLINE struct pk_session *session_at(__u32 slot)
{
    return bpf_map_lookup_elem(&sessions, &slot);
}

/* Null once the session has ended, since its slot may then be another's. */
PK_INLINE struct pk_session *session_of(__u64 id, __u32 slot)
{
    struct pk_session *session = session_at(slot);

    return session && session->id == id ? session : NULL;
}

PK_INLINE struct pk_member *member_of(__u64 task)
{
    return bpf_map_lookup_elem(&members, &task);
}

PK_INLINE struct pk_member *current_member(void)
{
    return member_of(bpf_get_current_task());
}

PK_INLINE bool memo_has(__u64 hash)
{
    __u32 index = hash % MEMO_SIZE;
    const __u64 *entry = bpf_map_lookup_elem(&memo, &index);

    return entry && *entry == hash;
}

PK_INLINE void memo_put(__u64 hash)
{
    __u32 index = hash % MEMO_SIZE;
    __u64 *entry = bpf_map_lookup_elem(&memo, &index);

    if (entry)
        *entry = hash;
}

/* The start of a hash that stops matching when any verdict could change. */
PK_INLINE __u64 epoch_hash(void)
{
    const struct pk_globals *shared = globals_of();

    return shared ? pk_mix(shared->seed[0], shared->epoch) : 0;
}

PK_INLINE void epoch_advance(void)
{
    struct pk_globals *shared = globals_of();

    if (shared)
        __sync_fetch_and_add(&shared->epoch, 1);
}
