/* A policy and a session in memory, for the DNS tests. */
#pragma once

#include "../unit.h"
#include "base/mem.h"
#include "policy/compile/compile.h"
#include "policy/eval/dns_client.h"
#include "policy/parse/load.h"

#define BYTES(literal) (literal), sizeof(literal) - 1

struct trial {
    struct policy *policy;
    struct compiled_policy tables;
    struct dns_client *client;
    uint64_t now;
    struct buf query;
};

#define AUTO_TRIAL CLEANUP(trial_free)

static inline void trial_free(struct trial *trial)
{
    dns_client_free(trial->client);
    compiled_policy_free(&trial->tables);
    policy_free(trial->policy);
    buf_free(&trial->query);
}

/* `yaml` goes on top of the default profile. */
static inline struct trial trial_of(const char *yaml)
{
    struct policy_source source = {.name = "/trial.yaml"};
    struct policy_sources sources = {&source, 1};
    struct policy_context context = {.seed = {3, 4}, .environment = (char *[]){NULL}};
    struct trial trial = {.now = 1};
    struct error error;

    buf_printf(&source.text, "version: 1\nextends: default\n%s", yaml);
    if (policy_load_sources(&sources, &trial.policy, &error) < 0 ||
        policy_compile(trial.policy, &context, &trial.tables, &error) < 0 ||
        dns_client_new(&trial.tables, false, &trial.client, &error) < 0) {
        fail_msg("%s", error.message);
        abort();
    }
    buf_free(&source.text);
    return trial;
}

/* The rule that denies the bytes, or "allow". */
static inline const char *send_bytes(struct trial *trial, const void *data, size_t size)
{
    struct pk_verdict verdict = dns_client_send(trial->client, data, size, trial->now);

    return verdict.outcome == PK_DENIED ? policy_rule(trial->policy, verdict.rule)->id : "allow";
}

static inline const char *ask_type(struct trial *trial, const char *name, uint16_t type)
{
    assert_int_equal(dns_query_build(text_of(name), type, &trial->query, NULL), 0);
    return send_bytes(trial, trial->query.data, trial->query.size);
}

/* Whether a look-up of the name passes. */
__attribute__((format(printf, 2, 3))) static inline bool passes(struct trial *trial,
                                                                const char *format, ...)
{
    AUTO_BUF struct buf name = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&name, format, arguments);
    va_end(arguments);
    return strcmp(ask_type(trial, buf_string(&name), PK_DNS_A), "allow") == 0;
}

static inline unsigned long long next_random(uint64_t *seed)
{
    return pk_mix(++*seed, 0x5eed);
}
