/* The events that the collector makes itself. */
#pragma once

#include "daemon/session.h"

enum severity {
    SEVERITY_INFO = 1,
    SEVERITY_LOW,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
    SEVERITY_CRITICAL,
};

/* Names and texts are copied. Zero is a valid empty one. */
struct fields {
    struct event_field *items;
    size_t count;
    struct strings owned;
};

#define AUTO_FIELDS CLEANUP(fields_free)

void fields_free(struct fields *fields);
void fields_add_number(struct fields *fields, const char *name, uint64_t number);
void fields_add_bool(struct fields *fields, const char *name, bool value);
/* Adds nothing for null. */
void fields_add_string(struct fields *fields, const char *name, const char *string);
void fields_add_list(struct fields *fields, const char *name, struct text texts);
void fields_add_counters(struct fields *fields, const struct detect_counters *counters);
/* The engine, and each protection that is missing. `report` may be null. */
void fields_add_engine(struct fields *fields, const struct collector *collector,
                       const struct guard_report *report);
/* A session's mode, and each of its policies. */
void fields_add_policies(struct fields *fields, const struct session *session);

/* A null `session` is the collector's own; `fields` may be null. */
void announce(struct collector *collector, struct session *session, enum event_type type,
              enum severity severity, const struct fields *fields, const char *message);
/* An EVENT_STATUS, also told to the session's launcher or on the collector's standard error. */
__attribute__((format(printf, 5, 6))) void
announce_status(struct collector *collector, struct session *session, enum severity severity,
                const char *status, const char *format, ...);
void announce_heartbeat(struct collector *collector);
