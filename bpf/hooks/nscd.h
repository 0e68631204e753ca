/*
 * nscd answers look-ups of both accounts and hosts on one socket, and no hook can safely read which
 * one a member makes. So a connect that the shipped rule would deny is redirected to a relay in the
 * collector, which forwards every request except those about hosts. This needs Linux 6.7.
 */
#pragma once

#include "abi/nscd.h"
#include "lib/unix.h"

ARRAY_MAP(nscd_relay, struct pk_nscd_relay, 1, 0);

#if PK_DIRECT

extern void *bpf_cast_to_kern_ctx(void *context) __ksym;
extern int bpf_sock_addr_set_sun_path(struct bpf_sock_addr_kern *call, const __u8 *path,
                                      __u32 path__sz) __ksym __weak;

/* The rule also covers other daemons' sockets, so nscd's is recognised by the end of its path. */
PK_INLINE bool is_nscd_name(const struct scratch *scratch)
{
    const __u64 ending = __builtin_bswap64(0x642f736f636b6574); /* "d/socket" */

    return scratch->name_size >= sizeof(ending) &&
           read_word(address_of(scratch->name) + scratch->name_size - sizeof(ending)) == ending;
}

/* Returns whether it has redirected the current task's connect to the relay. */
PK_INLINE bool nscd_divert(struct bpf_sock_addr *call)
{
    const struct pk_member *member = current_member();
    __u32 zero = 0;
    const struct pk_nscd_relay *relay = member ? bpf_map_lookup_elem(&nscd_relay, &zero) : NULL;
    struct scratch *scratch =
        relay && relay->rule ? scratch_for(member, bpf_get_current_task(), PK_UNIX) : NULL;

    if (!scratch)
        return false;
    unix_name_read(scratch, address_of(call));
    if (is_nscd_name(scratch))
        unix_name_evaluate(scratch, false);
    bool diverts = is_denied(scratch) && scratch->verdict.rule == relay->rule;

    scratch_release(scratch);
    return diverts && bpf_sock_addr_set_sun_path(bpf_cast_to_kern_ctx(call), relay->path,
                                                 sizeof(relay->path)) == 0;
}

#else

PK_INLINE bool nscd_divert(struct bpf_sock_addr *call)
{
    return false;
}

#endif
