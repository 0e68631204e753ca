/*
 * What lets one source serve the kernel and the host.
 *
 * PK_FUNCTION is a global BPF function, which the verifier checks once and not at every call. It
 * takes at most five arguments, each a scalar or a pointer to a struct that it must test for null,
 * and returns a scalar. State that changes in a loop belongs in such a struct: the verifier does
 * not track its values, so loops converge at once.
 *
 * Linux 6.1 takes no map key or value from inside such a struct: copy it to the stack.
 * A program may nest eight calls, loop steps included, on 512 bytes of stack in all.
 */
#pragma once

#include "abi/policy.h"

#define PK_INLINE static inline __attribute__((always_inline, unused))
/* The body of a pk_loop(). */
#define PK_STEP static __attribute__((unused)) long

#ifdef __bpf__

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Weak, so that callers assume no more about its result than the verifier does. */
#define PK_FUNCTION __attribute__((noinline, weak))
/* Hides a value's origin from the compiler, which would otherwise drop a mask or a bound. */
#define PK_OPAQUE(value) asm volatile("" : "+r"(value))
#define pk_loop(count, step, context) bpf_loop((count), (step), (context), 0)
#define pk_copy(to, from, size) bpf_probe_read_kernel((to), (size), (from))

/* In the kernel, a compiled policy is a slot of `images`, which holds one array map for each. */
typedef __u32 pk_policy;

struct policy_map {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(union pk_cell));
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, PK_POLICIES_MAX);
    __type(key, __u32);
    __array(values, struct policy_map);
} images SEC(".maps");

/* Null if the policy is gone. */
PK_INLINE void *pk_cells_of(pk_policy policy)
{
    return bpf_map_lookup_elem(&images, &policy);
}

PK_INLINE const union pk_cell *pk_cell_in(void *cells, __u32 index)
{
    return cells ? bpf_map_lookup_elem(cells, &index) : NULL;
}

#else

#define PK_FUNCTION static inline __attribute__((unused))
#define PK_OPAQUE(value) ((void)(value))
#define pk_copy(to, from, size) __builtin_memcpy((to), (from), (size))

/* On the host, a compiled policy is a pointer to its cells. */
typedef const union pk_cell *pk_policy;

PK_INLINE void *pk_cells_of(pk_policy policy)
{
    return (void *)policy;
}

PK_INLINE const union pk_cell *pk_cell_in(void *cells, __u32 index)
{
    return (pk_policy)cells + index;
}

/* Calls `step` with 0, 1, ... until it returns 1. */
PK_INLINE void pk_loop(__u32 count, long (*step)(__u64, void *), void *context)
{
    for (__u32 i = 0; i < count && !step(i, context); i++)
        continue;
}

#endif

/* The context of bpf_loop() has to be on the stack, so it only points to the loop's state. */
struct pk_loop_context {
    void *state;
};

PK_INLINE void *pk_loop_state(void *context)
{
    return ((struct pk_loop_context *)context)->state;
}

PK_INLINE const union pk_cell *pk_cell_at(pk_policy policy, __u32 index)
{
    return pk_cell_in(pk_cells_of(policy), index);
}

/* An index that the verifier can see is below `size`, a power of two. */
PK_INLINE __u64 pk_index(__u64 index, __u64 size)
{
    PK_OPAQUE(index);
    return index & (size - 1);
}
