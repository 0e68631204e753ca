/* Which destinations the egress rules apply to. */
#pragma once

#include "abi/dns.h"
#include "logic/match.h"

PK_INLINE bool pk_is_loopback(const union pk_address *address)
{
    const union pk_address ipv4 = {.bytes = {[10] = 0xff, [11] = 0xff}};
    const union pk_address ipv6 = {.bytes = {[15] = 1}};

    if (address->halves[0])
        return false;
    if (address->words[2] == ipv4.words[2])
        return address->bytes[12] == 127;
    return address->halves[1] == ipv6.halves[1];
}

/* Loopback is not egress. Nor is a query to a session's resolver: only its name is evaluated. */
PK_INLINE bool pk_is_egress(const union pk_address *address, __u16 port, bool is_resolver)
{
    return !pk_is_loopback(address) && !(port == PK_DNS_PORT && is_resolver);
}

/* Call after pk_match_address(). Whether egress is denied by default and no range allows this. */
PK_INLINE bool pk_egress_is_unlisted(const struct pk_match *match)
{
    return pk_features(match->policy) & PK_FEATURE_EGRESS_DENY &&
           !(pk_match_flags(match) & PK_NODE_ALLOWED);
}
