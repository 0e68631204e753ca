/*
 * A session's process table. Each entry describes one exec, and is keyed by the number that the
 * kernel gave it (`exec_id` in struct pk_process). A fork makes no record, and shares its parent's
 * entry. An entry is kept while a member runs it or descends from a process that did.
 */
#pragma once

#include "detect/findings.h"
#include "ingest/fetch.h"
#include "ingest/host.h"
#include "ingest/records.h"
#include "ingest/tools.h"

/* The tables of all sessions. It borrows `host` and `fetches`. */
struct program_tables *program_tables_new(const struct ingest_host *host, struct fetches *fetches,
                                          uint64_t seed);
void program_tables_free(struct program_tables *tables);
/* Marks the entries that live members need. Returns the argument for programs_evict(), or 0. */
uint64_t program_tables_mark(struct program_tables *tables);

struct programs *programs_new(struct program_tables *tables, const struct event_session *session);
void programs_free(struct programs *programs);
/* `outer` is the table of the parent session, or null. */
void programs_set_outer(struct programs *programs, struct programs *outer);
/* Drops the entries that were neither used nor marked since the time that `mark` stands for. */
void programs_evict(struct programs *programs, uint64_t mark);

/* Adds the entry for an exec record. `tools` may be null. It overwrites the texts of `scratch`. */
void programs_add(struct programs *programs, const struct pk_record *record, struct text build_id,
                  struct tools *tools, struct record_event *scratch);

struct actor {
    struct event_process process, parent;
    const struct tool_tag *tool;
};

/*
 * Describes the record's process and its parent, and flags what is unknown. The result borrows from
 * the record and from the table, until the next call that can add an entry. With `recovers`, it
 * reads /proc for a process that has no entry. Returns false while a look-up is under way.
 */
bool programs_describe(struct programs *programs, const struct pk_record *record, bool recovers,
                       struct actor *out);
size_t programs_ancestry(struct programs *programs, const struct event_process *parent,
                         struct event_process out[ANCESTRY_MAX]);
/* Restores the entries of a stored event's processes. */
void programs_replay(struct programs *programs, const struct event *event);
