#include "policy/compat.h"

const char *compat_shortfall(const struct rule *rule)
{
    const uint32_t held = 1U << PK_OP_DNS_TUNNEL | 1U << PK_OP_DNS_NAME |
                          1U << PK_OP_DNS_MALFORMED | 1U << PK_OP_EGRESS |
                          1U << PK_OP_AFTER_EXPOSURE | 1U << PK_OP_RAW_NETWORK;

    if (rule->action == PK_ACTION_OFF)
        return NULL;
    if (rule->operations & ~held)
        return "it does not see this operation";
    if (rule->action != PK_ACTION_DENY || !rule->files.count)
        return NULL;
    if (rule->access & PK_ACCESS_DELETE)
        return "it reports deletes and renames, but cannot deny them";
    if (rule->access & PK_ACCESS_WRITE)
        return "it denies opens for writing, but only reports truncates, renames and links";
    return NULL;
}

int policy_check_compat(const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        const char *shortfall = compat_shortfall(rule);

        if (shortfall && !rule->shipped && !rule->best_effort)
            return place_error(error, rule_place(rule),
                               "the compat engine cannot hold rule '%s': %s; use the lsm engine, "
                               "or add 'best_effort: true'",
                               rule->id, shortfall);
    }
    return 0;
}
