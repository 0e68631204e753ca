/*
 * Reads kernel memory at an address that is a scalar to the verifier. A read that faults returns
 * zero.
 *
 * Each engine is built twice. With PK_DIRECT, for Linux 6.2 and later, a read is a checked load of
 * about a dozen instructions. Without it, a read is a helper call of about a hundred. With both
 * forms in one object, the verifier would make a pass over the program for each dead branch that it
 * removes.
 */
#pragma once

#include <linux/bpf.h>

#include "abi/types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#if PK_DIRECT

extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym;

/* Any kernel struct that starts with a 64-bit number would do. */
struct timespec64 {
    long long tv_sec;
};

/* `type` has at most eight bytes. */
#define KLOAD(type, address)                                                                       \
    (*(type *)bpf_rdonly_cast((void *)(address), bpf_core_type_id_kernel(struct timespec64)))

#else

#define KLOAD(type, address)                                                                       \
    ({                                                                                             \
        void *from_ = (void *)(address);                                                           \
        type value_;                                                                               \
        bpf_probe_read_kernel(&value_, sizeof(type), from_);                                       \
        value_;                                                                                    \
    })

#endif

#define KOFFSET(type, field) bpf_core_field_offset(((struct type *)0)->field)
#define KREAD(type, address, field)                                                                \
    KLOAD(__typeof__(((struct type *)0)->field), (__u64)(address) + KOFFSET(type, field))
#define KPOINTER(type, address, field) read_word((__u64)(address) + KOFFSET(type, field))

static __always_inline __u64 read_word(__u64 address)
{
    return KLOAD(__u64, address);
}

/* read_text() may read and write up to this many bytes, even if `size` is smaller. */
#define SHORT_TEXT 16

static __always_inline void read_text(void *to, __u64 size, __u64 address)
{
    if (!PK_DIRECT || size > SHORT_TEXT) {
        bpf_probe_read_kernel(to, size, (void *)address);
        return;
    }
    ((__u64 *)to)[0] = read_word(address);
    if (size > sizeof(__u64))
        ((__u64 *)to)[1] = read_word(address + sizeof(__u64));
}

/* Converts a pointer that the verifier tracks to a scalar. */
static __always_inline __u64 address_of(const void *pointer)
{
    return read_word((__u64)&pointer);
}

/* Returns `to` minus `from` as a scalar, in one instruction. address_of() costs more. */
static __always_inline __u64 distance(const void *from, const void *to)
{
    asm volatile("%0 -= %1" : "+r"(to) : "r"(from));
    return (__u64)to;
}
