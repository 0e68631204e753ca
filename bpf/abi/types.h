/* Fixed-width types for code that compiles both for BPF and for the host. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

/* Increment this when a layout in this folder changes. The pinned state's path includes it. */
#define PK_ABI_VERSION 2

#define PK_ASSERT_SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type " changed size")

/* An IPv6 address, or an IPv4 one mapped into ::ffff:0:0/96, in network order. */
union pk_address {
    __u8 bytes[16];
    __u32 words[4];
    __u64 halves[2];
};
