#include "policy/compile/guard.h"

#include "base/mem.h"
#include "base/text.h"

/* A file that may not be written could not be restored, so deleting it is denied too. */
static uint8_t file_access(const struct rule *rule)
{
    bool keeps = rule->action == PK_ACTION_DENY && rule->access & PK_ACCESS_WRITE;

    return rule->access | (keeps ? PK_ACCESS_DELETE : 0);
}

static bool guards_a_secret(const struct rule *rule)
{
    /* The techniques of ATT&CK's Credential Access tactic that a file can serve. */
    static const char *const techniques[] = {"T1003", "T1528", "T1539", "T1552",
                                             "T1555", "T1558", "T1606", "T1649"};

    if (!rule->files.count || !(rule->access & PK_ACCESS_READ))
        return false;
    for (size_t i = 0; i < rule->attacks.count; i++) {
        for (size_t k = 0; k < ARRAY_SIZE(techniques); k++) {
            if (starts_with(rule->attacks.items[i], techniques[k]))
                return true;
        }
    }
    return strncasecmp(rule->id, "cred.", 5) == 0;
}

static uint8_t excepted_roles(const struct rule *rule, const char *agent)
{
    for (size_t i = 0; agent && i < rule->except.agents.count; i++) {
        if (strcasecmp(rule->except.agents.items[i], agent) == 0)
            return rule->except.roles | PK_ROLE_AGENT;
    }
    return rule->except.roles;
}

struct pk_guard guard_of(const struct rule *rule, const char *agent)
{
    return (struct pk_guard){
        .rule = rule->key,
        .action = (__u8)rule->action,
        .access = file_access(rule),
        .except_roles = excepted_roles(rule, agent),
        .severity = (__u8)rule->severity,
        .flags = rule_locks(rule) | (rule->quiet ? PK_RULE_QUIET : 0) |
                 (rule->except.own_servers ? PK_RULE_OWN_SERVERS : 0) |
                 (guards_a_secret(rule) ? PK_RULE_SECRET : 0) |
                 (rule->except.programs.count ? PK_RULE_PROGRAMS : 0),
    };
}
