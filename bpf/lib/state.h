/* The maps that every hook shares. All are pinned, by name. */
#pragma once

#include "abi/control.h"
#include "abi/record.h"
#include "abi/session.h"
#include "lib/lsm.h"
#include "lib/pending.h"
#include "logic/verdict.h"

/* The verifier copies the whole program for each look-up that it inlines, to save a few
 * instructions. */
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

ARRAY_MAP(globals, struct pk_globals, 1, BPF_F_MMAPABLE);
ARRAY_MAP(sessions, struct pk_session, PK_SESSIONS_MAX, BPF_F_MMAPABLE);

/* By task address. Task storage will not do: under preemption its look-ups fail now and then. */
HASH_MAP(members, __u64, struct pk_member, PK_MEMBERS_MAX, 0);
/* How many members have an address with each hash, so that most outsiders need no look-up. */
#define MEMBER_HINT_BITS 15
struct member_hints {
    __u32 counts[1 << MEMBER_HINT_BITS];
};
ARRAY_MAP(member_hints, struct member_hints, 1, 0);
/* picket's own processes, by the address of their first thread. */
HASH_MAP(shielded, __u64, __u8, 2 * PK_SESSIONS_MAX, 0);
/* compat: fanotify names an opener by thread id. This only leads to `members`, which decides. */
HASH_MAP(threads, __u32, __u64, PK_COMPAT ? PK_MEMBERS_MAX : 1, 0);

/* Hashes of things already allowed or recorded. One that is pushed out is only done again. */
#define MEMO_SIZE 65536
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

/* Only these two may add to `members` or take from it. They give 0 or a negative errno. */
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

/* How long nothing is cached after a folder's rename starts, or was last seen under way. */
#define FOLDER_MOVE_NS 1000000000ULL

/* Ends the pause that was set to last `until`, if it is over. Gives whether it did. */
PK_FUNCTION int unsettled_end(__u64 until)
{
    struct pk_globals *shared = globals_of();
    __u64 now = bpf_ktime_get_ns();

    if (!shared || now <= until)
        return 0;
    __u64 next = changes_are_pending() ? now + FOLDER_MOVE_NS : 0;

    return __sync_val_compare_and_swap(&shared->unsettled, until, next) == until && !next;
}

/* epoch_hash(), or 0 while nothing may be cached. It must be taken before what is to be cached. */
PK_INLINE __u64 settled_epoch(void)
{
    struct pk_globals *shared = globals_of();

    if (!shared)
        return 0;
    __u64 epoch = *(volatile __u64 *)&shared->epoch;
    /* Made to depend on the epoch, so that no processor reads the two in the other order. */
    __u64 until = PK_COMPAT ? 0 : *(volatile __u64 *)(&shared->unsettled + (epoch >> 63));

    if (until && !unsettled_end(until))
        return 0;
    return pk_mix(shared->seed[0], epoch);
}

PK_INLINE void epoch_advance(void)
{
    struct pk_globals *shared = globals_of();

    if (shared)
        __sync_fetch_and_add(&shared->epoch, 1);
}
