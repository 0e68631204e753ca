/* The events that the collector makes itself. */
#pragma once

#include "daemon/sessions/session.h"
#include "sensor/labels/finds.h"

enum severity {
    SEVERITY_INFO = 1,
    SEVERITY_LOW,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
    SEVERITY_CRITICAL,
};

/* The named fields of an event that is being made. Texts are copied. Zero is an empty one. */
struct fields {
    struct event_field *items;
    size_t count;
    struct strings owned;
};

#define AUTO_FIELDS CLEANUP(fields_free)

void fields_free(struct fields *fields);
void fields_add(struct fields *fields, struct event_field field);
void fields_add_number(struct fields *fields, enum field_id id, uint64_t number);
void fields_add_bool(struct fields *fields, enum field_id id, bool value);
/* Adds nothing for null. */
void fields_add_string(struct fields *fields, enum field_id id, const char *string);
void fields_add_list(struct fields *fields, enum field_id id, struct text texts);
void fields_add_counters(struct fields *fields, const struct ingest_counters *counters);
/* Adds the engine, and each protection that is missing. `report` may be null. */
void fields_add_engine(struct fields *fields, const struct guard_report *report);
/* Adds a session's mode, and each of its policies. */
void fields_add_policies(struct fields *fields, const struct session *session);

/* With a null `session` the event is the collector's own. `fields` may be null. */
void announce(struct session *session, enum event_type type, enum severity severity,
              const struct fields *fields, const char *message);
/*
 * Makes an EVENT_STATUS, and tells the session's launcher or the collector's standard error.
 * `status` must be a literal.
 */
__attribute__((format(printf, 4, 5))) void announce_status(struct session *session,
                                                           enum severity severity,
                                                           const char *status, const char *format,
                                                           ...);

/* The latest announcement of one of the collector's own statuses, of medium severity or more. */
struct incident {
    const char *status;
    char *message;
    uint64_t time; /* by the wall clock */
};

/* Returns null past the last. */
const struct incident *incident_at(size_t index);
