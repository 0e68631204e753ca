/*
 * A session's DNS budgets. One unit is the cost of one byte of a subdomain that reads like words.
 * Each charge is one atomic addition whose own result is tested, so concurrent senders cannot
 * overdraw a budget.
 */
#pragma once

#include "logic/dns_name.h"

#define PK_DNS_DOMAIN_BUDGET 512
#define PK_DNS_SESSION_BUDGET 32768
#define PK_DNS_GROWTH_SHIFT 34 /* session budgets gain a unit in 2^34 ns, about 17 s */
#define PK_DNS_RATION 32 /* what each domain may still cost once the session's budget is spent */
#define PK_DNS_RUN_MAX 1024
#define PK_DNS_RUN_ALLOWANCE 16 /* the penalty up to which a name counts as ordinary */
#define PK_DNS_RUN_DRAIN 16
#define PK_DNS_RUN_REFUSALS 4
#define PK_DNS_PROBES 16

#define PK_DNS_READ(word) (*(const volatile __typeof__(word) *)&(word))

/* Charges one of the session's budgets. Returns 0, and charges nothing, if too little is left. */
PK_FUNCTION int pk_dns_spend(struct pk_dns_state *state, __u32 budget, __u64 units, __u64 now)
{
    if (!state || budget >= PK_DNS_BUDGETS)
        return 0;
    if (!units)
        return 1;
    __sync_val_compare_and_swap(&state->started, 0, now | 1);
    __u64 started = PK_DNS_READ(state->started);
    __u64 limit =
        PK_DNS_SESSION_BUDGET + (now > started ? (now - started) >> PK_DNS_GROWTH_SHIFT : 0);
    __u64 index = budget;

    PK_OPAQUE(index);
    if (index >= PK_DNS_BUDGETS)
        return 0;
    if (__sync_fetch_and_add(&state->spent[index], units) + units <= limit)
        return 1;
    __sync_fetch_and_add(&state->spent[index], -units);
    return 0;
}

/*
 * A run of encoded names counts as a tunnel, however many domains it is spread over. Ordinary names
 * drain the run until PK_DNS_RUN_REFUSALS names have been refused. Returns whether this name may
 * pass.
 */
PK_FUNCTION int pk_dns_extend_run(struct pk_dns_state *state, __u32 penalty)
{
    if (!state)
        return 0;
    __u32 run = PK_DNS_READ(state->run);

    if (penalty <= PK_DNS_RUN_ALLOWANCE) {
        if (PK_DNS_READ(state->run_refusals) < PK_DNS_RUN_REFUSALS && run <= PK_DNS_RUN_MAX)
            __sync_val_compare_and_swap(&state->run, run,
                                        run > PK_DNS_RUN_DRAIN ? run - PK_DNS_RUN_DRAIN : 0);
        return 1;
    }
    __u32 units = penalty - PK_DNS_RUN_ALLOWANCE / 2;

    if (__sync_fetch_and_add(&state->run, units) + units <= PK_DNS_RUN_MAX)
        return 1;
    __sync_fetch_and_add(&state->run, -units);
    if (PK_DNS_READ(state->run_refusals) < PK_DNS_RUN_REFUSALS)
        __sync_fetch_and_add(&state->run_refusals, 1);
    return 0;
}

#define PK_DNS_NO_DOMAIN (PK_DNS_DOMAINS + PK_DNS_SHARED_DOMAINS)

/*
 * Returns the index of a domain's entry. If it has none, one is created if `claim` is set;
 * otherwise the result is PK_DNS_NO_DOMAIN. If its part of the table is full, the domain shares an
 * entry, so a flood of domains cannot evict a budget.
 */
PK_FUNCTION __u32 pk_dns_find_domain(struct pk_dns_state *state, __u64 key, __u32 claim)
{
    __u32 tag = (__u32)key | 1;

    for (__u32 probe = 0; state && probe < PK_DNS_PROBES; probe++) {
        __u64 index = pk_index((key >> 32) + probe, PK_DNS_DOMAINS);
        __u32 found = __sync_val_compare_and_swap(&state->domains[index].tag, 0, claim ? tag : 0);

        if (found == tag || (!found && claim))
            return index;
        if (!found)
            return PK_DNS_NO_DOMAIN;
    }
    return claim ? PK_DNS_DOMAINS + pk_index(key >> 48, PK_DNS_SHARED_DOMAINS) : PK_DNS_NO_DOMAIN;
}

PK_INLINE struct pk_dns_domain *pk_dns_domain_at(struct pk_dns_state *state, __u32 number)
{
    if (number < PK_DNS_DOMAINS)
        return &state->domains[pk_index(number, PK_DNS_DOMAINS)];
    return &state->shared[pk_index(number, PK_DNS_SHARED_DOMAINS)];
}

PK_INLINE bool pk_dns_is_shut(const struct pk_dns_domain *domain)
{
    return PK_DNS_READ(domain->spent) > PK_DNS_DOMAIN_BUDGET;
}

PK_INLINE void pk_dns_count_leak(__u32 *leaked, __u32 bytes)
{
    __u32 before = PK_DNS_READ(*leaked);

    if (!(before & 0x80008000))
        __sync_fetch_and_add(leaked, 1U << 16 | bytes);
}

enum pk_dns_sighting {
    PK_DNS_NEW,
    PK_DNS_REPEAT,
    PK_DNS_RESPELLED,
};

/*
 * Looks a name up among those already charged, and adds it if `claim` is set. Returns an enum
 * pk_dns_sighting. If there is no room, the name stays new.
 */
PK_FUNCTION __u32 pk_dns_sight(struct pk_dns_state *state, __u64 key, __u64 spelling, __u32 claim)
{
    __u32 word = ((__u32)key | 0x100) & ~0xffU;

    word |= pk_mix(key, spelling) & 0xff;
    for (__u32 probe = 0; state && probe < PK_DNS_PROBES; probe++) {
        __u32 *slot = &state->seen[pk_index((key >> 32) + probe, PK_DNS_SEEN)];
        __u32 found = __sync_val_compare_and_swap(slot, 0, claim ? word : 0);

        if (!found)
            break;
        if (found >> 8 == word >> 8)
            return found == word ? PK_DNS_REPEAT : PK_DNS_RESPELLED;
    }
    return PK_DNS_NEW;
}

PK_INLINE __u32 *pk_dns_cookie_slot(struct pk_dns_state *state, __u32 cookie)
{
    return &state->cookies[pk_index(cookie >> 8, PK_DNS_COOKIES)];
}
