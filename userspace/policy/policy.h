/* A policy's rules and settings, with all that it extends merged in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/policy.h"
#include "base/buf.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/table.h"
#include "yaml/node.h"

/* Limits, over a policy and all that it extends. */
#define POLICY_FILES_MAX 16
#define POLICY_RULES_MAX 12000
#define POLICY_PATTERNS_MAX 20000 /* with braces and port ranges written out */

#define POLICY_IDENTIFIER_MAX 96
#define POLICY_TITLE_MAX 200
#define POLICY_HOST_NAME_MAX 253
#define POLICY_SHORT_LIST_MAX 32 /* entries of `attack`, `commands` and the like, in one file */
#define RULE_SEVERITY_MAX 5

/* A path pattern in the canonical form of pattern.h, or @ and an abstract socket's name. */
struct pattern {
    char *text;
    int written; /* its length without a closing `**` that was only implied */
    struct place place;
    bool shipped;
    char *argument; /* of a program: the first argument that it must have, or null */
};

struct patterns {
    struct pattern *items;
    size_t count;
};

struct range {
    union pk_address address;
    uint8_t bits;  /* of 128, also for IPv4 */
    bool ipv6;     /* it was written as an IPv6 address */
    uint16_t port; /* 0 for every port */
    struct place place;
};

struct ranges {
    struct range *items;
    size_t count;
};

struct host_name {
    char *name;    /* dotted, in lower case, with no "*." before it and no dot after it */
    bool wildcard; /* it was written "*.name" */
    uint16_t port; /* 0 for every port */
    struct place place;
};

struct host_names {
    struct host_name *items;
    size_t count;
};

struct exceptions {
    struct patterns programs;
    struct patterns paths;
    struct ranges addresses;
    struct ranges ports;
    struct strings agents;
    uint8_t roles; /* enum pk_role */
    bool own_servers;
};

struct rule {
    char *id;
    uint64_t key; /* pk_rule_key(id) */
    enum pk_action action;
    int severity; /* as OCSF numbers it */
    char *title;  /* a short phrase for findings, or null */
    struct strings attacks;
    const char *source; /* where it was last set */
    int line;
    int column;
    bool shipped; /* all that it denies comes from shipped packs */
    bool best_effort;
    bool quiet;
    bool root_grants; /* grantable: false */

    uint8_t access;      /* to `files` */
    uint32_t operations; /* 1 << enum pk_operation */
    struct patterns files;
    struct patterns sockets;
    struct ranges connects;
    struct exceptions except;
    struct patterns quiet_for; /* programs for which the rule raises no alert or notice */
    uint64_t quiet_key;        /* the rule's key in the records of those programs */
};

static inline struct place rule_place(const struct rule *rule)
{
    return (struct place){rule->source, rule->line, rule->column};
}

static inline void rule_set_place(struct rule *rule, struct place place)
{
    rule->source = place.source;
    rule->line = place.line;
    rule->column = place.column;
}

#define CHAIN_STEPS_MAX 8

struct launch_chain {
    struct strings commands;
    struct strings packages;      /* the packages that install the agent, as `npx` names them */
    struct strings relaunch_with; /* first arguments with which it may start itself again */
    struct patterns steps[CHAIN_STEPS_MAX];
    bool relaunch;
};

/* The user's files that a policy was read from, so that another process can load the same. */
struct policy_source {
    char *name; /* an absolute path */
    struct buf text;
};

struct policy_sources {
    struct policy_source *items; /* the first is the policy itself */
    size_t count;
};

struct policy {
    char *name;
    char *agent; /* the agent that it describes, or null */
    bool audit;
    bool record_attempts;
    char hash[65]; /* SHA-256 of its meaning, in hex */
    struct rule *rules;
    size_t rule_count;
    struct policy_sources sources; /* empty for a shipped profile */

    struct launch_chain chain;
    bool dns_default_deny;
    struct place dns_default_place; /* valid if it denies */
    struct host_names dns_allow;
    struct host_names dns_deny;
    bool egress_default_deny;
    struct place egress_default_place; /* valid if it denies */
    struct host_names egress_names;
    struct ranges egress_ranges;
    uint32_t min_ttl;

    struct table rules_by_key;
    struct strings place_names; /* the file names that its places point to */
};

void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* Returns the text of the first source with that name, or null. */
const struct buf *policy_sources_find(const struct policy_sources *sources, const char *name);
void policy_sources_free(struct policy_sources *sources);
void patterns_free(struct patterns *patterns);
void host_names_free(struct host_names *names);
void launch_chain_free(struct launch_chain *chain);

/* These return null if there is no such rule. The id may be in any letter case. */
const struct rule *policy_rule(const struct policy *policy, uint64_t key);
struct rule *find_rule(const struct policy *policy, const char *id);
/*
 * Sets the keys of one of the policy's rules from its id, and makes it findable. If another rule
 * has one of those keys, it returns that rule instead.
 */
const struct rule *policy_index_rule(struct policy *policy, struct rule *rule);
/* A key that is equal for ids that differ only in letter case. */
uint64_t rule_folded_key(const char *id);

/* PK_RULE_NO_GRANTS, PK_RULE_ROOT_GRANTS, or 0 for a rule that its session's user may lift. */
uint8_t rule_locks(const struct rule *rule);
/* The guard for a rule's files, in a session of the named agent, which may be null. */
struct pk_guard rule_guard(const struct rule *rule, const char *agent);

/* What a policy is compiled for. */
struct policy_context {
    uint64_t seed[2];
    uid_t uid;
    /* $HOME at launch, the password database's, and a container's; each may be null. */
    const char *homes[3];
    bool every_home;          /* `~` is also /root, and each folder in /home */
    char *const *environment; /* NAME=VALUE, null-terminated: see policy_reads_variable() */
    /*
     * The policy that describes the session's agent, if that is another policy. Its `agent` section
     * is used in place of this policy's. May be null.
     */
    const struct policy *agent_of;
    char *const *own_files;   /* null-terminated: picket's files and folders, for tamper.files */
    char *const *own_secrets; /* null-terminated: those that may not be read, for tamper.state */
};
