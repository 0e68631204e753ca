/* Events of a made-up session, for `policy test` and `policy learn`. */
#pragma once

#include <netinet/in.h>

#include "../unit.h"
#include "base/mem.h"
#include "event/names.h"
#include "policy/parse/load.h"
#include "policy/policy.h"

static const struct event_session recorded_session = {.id = 0x51, .uid = 1000};

static struct event_process recorded_process;

static inline struct event recorded(enum event_type type, const char *program, const char *target)
{
    static uint64_t sequence;

    recorded_process =
        (struct event_process){.pid = 7, .name = text_of("tool"), .path = text_of(program)};
    return (struct event){.type = type,
                          .session = &recorded_session,
                          .sequence = ++sequence,
                          .time = 1000000000,
                          .role = PK_ROLE_TOOL,
                          .policy_name = text_of("default"),
                          .policy_hash = text_of("aa"),
                          .process = &recorded_process,
                          .access = PK_ACCESS_READ,
                          .query_type = type == EVENT_DNS,
                          .target = text_of(target)};
}

static inline struct event recorded_start(const char *level)
{
    static struct event_field fields[2];
    struct event event = recorded(EVENT_START, NULL, NULL);

    fields[0] = field_text(FIELD_HOME, text_of("/home/dev"));
    fields[1] = field_text(FIELD_RECORD, text_of(level));
    event.fields = fields;
    event.field_count = 2;
    return event;
}

static inline struct event recorded_connect(const char *name, const char *address, uint16_t port)
{
    struct event event = recorded(EVENT_CONNECT, "/usr/bin/curl", name);

    assert_true(address_parse(address, &event.address));
    event.port = port;
    event.protocol = IPPROTO_TCP;
    return event;
}

static inline struct event denied(struct event event, const char *rule)
{
    event.outcome = PK_WOULD_DENY;
    event.rule = text_of(rule);
    return event;
}

static inline struct policy *policy_from(const char *text)
{
    struct policy_source source = {"/candidate.yaml", {(char *)text, strlen(text), 0}};
    struct policy *policy;
    struct error error;

    if (policy_load_sources(&(struct policy_sources){&source, 1}, &policy, &error) < 0)
        fail_msg("%s\n%s", error.message, text);
    return policy;
}

#define assert_has(text, part)                                                                     \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("no \"%s\" in:\n%s", (part), (text));                                         \
    } while (0)
