/* The maps that every hook shares. All are pinned, by name. */
#pragma once

#include "abi/control.h"
#include "abi/record.h"
#include "abi/session.h"
#include "lib/lsm.h"
#include "lib/pending.h"
#include "logic/verdict.h"

/* Stops the verifier from inlining array look-ups, for each of which it copies the program. */
#define NOT_INLINED BPF_F_INNER_MAP

#define ARRAY_MAP(name, value_type, entries, flags)                                                \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, (flags) | NOT_INLINED);                                                  \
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

#define LRU_MAP(name, value_type, entries)                                                         \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_LRU_HASH);                                                       \
        __uint(max_entries, entries);                                                              \
        __uint(key_size, sizeof(__u64));                                                           \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

ARRAY_MAP(globals, struct pk_globals, 1, BPF_F_MMAPABLE);
ARRAY_MAP(sessions, struct pk_session, PK_SESSIONS_MAX, BPF_F_MMAPABLE);

/* Keyed by task address, because look-ups in task storage sometimes fail under preemption. */
HASH_MAP(members, __u64, struct pk_member, PK_MEMBERS_MAX, 0);
/* Counts members by a hash of their task address, so that most outsiders skip `members`. */
#define MEMBER_HINT_BITS 15
struct member_hints {
    __u32 counts[1 << MEMBER_HINT_BITS];
};
ARRAY_MAP(member_hints, struct member_hints, 1, 0);
/* picket's own processes, keyed by the address of their thread group leader. */
HASH_MAP(shielded, __u64, __u8, 2 * PK_SESSIONS_MAX, 0);
/* compat: maps the thread id that fanotify reports to a task address, to look up in `members`. */
HASH_MAP(threads, __u32, __u64, PK_COMPAT ? PK_MEMBERS_MAX : 1, 0);

/* The verdict cache holds hashes of what was allowed or recorded. Losing one only repeats work. */
#define CACHE_SIZE 65536
ARRAY_MAP(memo, __u64, CACHE_SIZE, 0);

PK_INLINE struct pk_globals *globals_of(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&globals, &zero);
}

PK_INLINE struct pk_session *session_at(__u32 slot)
{
    return bpf_map_lookup_elem(&sessions, &slot);
}

/* Returns null if the session has ended, since another session may now have its slot. */
PK_INLINE struct pk_session *session_of(__u64 id, __u32 slot)
{
    struct pk_session *session = session_at(slot);

    return session && (session->id == id || (id && session->twin == id)) ? session : NULL;
}

PK_INLINE __u64 address_index(__u64 address, int bits)
{
    return address * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

PK_INLINE __u32 *member_hint(__u64 task)
{
    __u32 zero = 0;
    struct member_hints *hints = bpf_map_lookup_elem(&member_hints, &zero);

    return hints ? &hints->counts[address_index(task, MEMBER_HINT_BITS)] : NULL;
}

/* Only these two functions may add to or delete from `members`. They return 0 or -errno. */
PK_INLINE long member_insert(__u64 task, const struct pk_member *member)
{
    __u32 *hint = member_hint(task);

    if (!hint)
        return -ENOENT;
    __sync_fetch_and_add(hint, 1);
    long failed = bpf_map_update_elem(&members, &task, member, BPF_NOEXIST);

    if (failed)
        __sync_fetch_and_add(hint, -1);
    return failed;
}

PK_INLINE long member_delete(__u64 task)
{
    __u32 *hint = member_hint(task);
    long failed = bpf_map_delete_elem(&members, &task);

    if (hint && !failed)
        __sync_fetch_and_add(hint, -1);
    return failed;
}

PK_INLINE bool may_be_member(__u64 task)
{
    const __u32 *hint = member_hint(task);

    return !hint || *hint;
}

PK_INLINE struct pk_member *member_of(__u64 task)
{
    return may_be_member(task) ? bpf_map_lookup_elem(&members, &task) : NULL;
}

PK_INLINE struct pk_member *current_member(void)
{
    return member_of(bpf_get_current_task());
}

PK_INLINE bool cache_has(__u64 hash)
{
    __u32 index = hash % CACHE_SIZE;
    const __u64 *entry = bpf_map_lookup_elem(&memo, &index);

    return entry && *entry == hash;
}

PK_INLINE void cache_put(__u64 hash)
{
    __u32 index = hash % CACHE_SIZE;
    __u64 *entry = bpf_map_lookup_elem(&memo, &index);

    if (entry)
        *entry = hash;
}

/* The starting value for a cache key. It changes whenever any verdict could change. */
PK_INLINE __u64 epoch_hash(void)
{
    const struct pk_globals *shared = globals_of();

    return shared ? pk_mix(shared->seed[0], shared->epoch) : 0;
}

/* How long caching stays off after a folder's rename starts, or was last seen in progress. */
#define FOLDER_MOVE_NS 1000000000ULL

/* Ends the pause in caching, and returns 1, if `until` has passed and no change is in progress. */
PK_FUNCTION int cache_pause_end(__u64 until)
{
    struct pk_globals *shared = globals_of();
    __u64 now = bpf_ktime_get_ns();

    if (!shared || now <= until)
        return 0;
    __u64 next = changes_are_pending() ? now + FOLDER_MOVE_NS : 0;

    return __sync_val_compare_and_swap(&shared->cache_paused_until, until, next) == until && !next;
}

/* Returns epoch_hash(), or 0 while caching is paused. Call it before computing what to cache. */
PK_INLINE __u64 cacheable_epoch(void)
{
    struct pk_globals *shared = globals_of();

    if (!shared)
        return 0;
    __u64 epoch = *(volatile __u64 *)&shared->epoch;
    /* The address depends on the epoch, so that no CPU can reorder the two loads. */
    __u64 until = PK_COMPAT ? 0 : *(volatile __u64 *)(&shared->cache_paused_until + (epoch >> 63));

    if (until && !cache_pause_end(until))
        return 0;
    return pk_mix(shared->seed[0], epoch);
}

PK_INLINE void epoch_advance(void)
{
    struct pk_globals *shared = globals_of();

    if (shared)
        __sync_fetch_and_add(&shared->epoch, 1);
}
