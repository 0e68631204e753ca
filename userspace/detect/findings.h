/* Findings: one for each session, rule and target, with a count. */
#pragma once

#include "detect/catalog.h"
#include "ingest/ingest.h"

struct findings *findings_new(void);
void findings_free(struct findings *findings);

/* Counts an event that broke a rule, and tells the launchers of a denial. */
void findings_note(struct detect_session *session, const struct event *event);
/* Takes a stored finding as sent. */
void findings_replay(struct detect_session *session, const struct event *event);
/* Sends the findings whose count has changed: all of them, or those that are due. */
void findings_report(struct detect_session *session, bool all);
/* Appends a line for each of the first findings that need attention. */
void findings_summary(const struct detect_session *session, struct buf *out);

struct joined {
    enum catalog_kind kind;
    struct text target; /* tells this finding from others of its kind */
    uint64_t count;     /* to add */
    const struct event_field *fields;
    size_t field_count;
};

/* Adds to a finding of the catalog's, which `event` starts if it is new. */
void findings_join(struct detect_session *session, const struct event *event,
                   const struct joined *joined);

/* joins.c */
struct joins *joins_new(void);
void joins_free(struct joins *joins);
void joins_note(struct detect_session *session, const struct event *event);
/* Gives the number of fields, at most 2, that name the secret last read. */
size_t joins_secret_fields(const struct joins *joins, struct event_field *fields);

/* notices.c */
bool event_is_violation(const struct event *event);
/* `count` is that of the event's finding, this event included. */
void notice_denial(struct detect_session *session, const struct event *event, uint64_t count);
