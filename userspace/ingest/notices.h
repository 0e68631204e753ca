/* The lines that a launcher prints: denials, and work that goes on out of picket's sight. */
#pragma once

#include "detect/findings.h"
#include "ingest/host.h"

/* Borrows its arguments. */
struct notices *notices_new(const struct ingest_host *host, void *owner,
                            const struct detect_source *source);
void notices_free(struct notices *notices);
/* Every line also goes to `outer`, which is the parent session's or null. */
void notices_set_outer(struct notices *notices, struct notices *outer);

/* Shows a denial that has happened `count` times, unless that is too often. Says whether it did. */
bool notices_violation(const struct notices *notices, const struct event *event, uint64_t count);

/* Announces a runtime of container/opaque.h, if not null, once: as a line and a status event. */
void notices_opaque(struct notices *notices, const char *runtime);
/* Takes each event, and announces in that way any runtime or outside server that it shows. */
void notices_note(struct notices *notices, const struct event *event);
