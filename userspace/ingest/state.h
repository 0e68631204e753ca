/* The state of the stage, and what its files call in one another. */
#pragma once

#include "base/clock.h"
#include "base/mem.h"
#include "base/table.h"
#include "detect/catalog.h"
#include "detect/lists.h"
#include "ingest/hook.h"
#include "ingest/ingest.h"
#include "ingest/lookups.h"

#define SEVERITY_INFORMATIONAL 1
#define SEVERITY_LOW 2
#define SEVERITY_MEDIUM 3
#define ANCESTRY_MAX 8

/* Who made the last record, since the next is often by the same. */
struct last_actor {
    bool valid; /* its event was the last handed on, and no program has been freed since */
    struct pk_actor actor;
    const struct program *program;
    struct event_process process, parent;
};

struct last_folder {
    struct buf reversed, path;
    size_t size; /* of the folder in `path`, with its last slash */
};

struct detect {
    struct detect_host host;
    struct table sessions;       /* by address */
    struct table by_id;          /* those that the kernel has */
    struct detect_session *own;  /* the collector's, or null */
    struct detect_session *busy; /* a list of those with work for detect_poll() */
    uint64_t now;                /* CLOCK_BOOTTIME at the last poll */
    uint64_t wall_offset;
    uint64_t next_tick, next_sweep;
    uint64_t uses,
        swept; /* a count of look-ups in the process tables, and its value at the last sweep */
    uint64_t seed;
    size_t handed;        /* events, in this poll */
    unsigned uncommitted; /* polls in a row */
    bool fresh_work, losses_handed, pressing;
    struct detect_counters counters;
    struct table verdicts;
    struct rule_table *last_rules[PK_LAYERS_MAX];
    struct lookups lookups;
    struct last_actor last;
    struct last_folder folder;
    struct buf scratch[PK_TEXTS], masked;
};

/* One of `record` and `made` is set. */
struct queued {
    uint64_t sequence;
    const struct pk_record *record;
    struct event *made;
    bool copied; /* the record is no longer in the ring */
};

struct queue {
    struct queued *items;
    size_t count, capacity;
    bool unsorted;
    uint64_t delivered; /* the last number handed on */
    uint64_t last_made; /* the last number drawn here */
    uint64_t stored;    /* the last number that an earlier collector stored */
    uint64_t inherited; /* the last number given out before this collector */
    uint64_t waiting_for, waiting_since;
    uint64_t flush_to;
    enum {
        FLUSH_DONE,
        FLUSH_RECORDS,
        FLUSH_EVENTS
    } flush;
};

/* What events need of a policy. */
struct rule_table {
    size_t users;
    struct table by_key; /* of struct rule_facts */
};
void rule_table_drop(struct rule_table *rules);

struct ruleset {
    struct ruleset *older; /* what it replaced, while records of that one may be queued */
    uint64_t since, since_time;
    char *name;
    char hash[65];
    size_t name_size, hash_size;
    struct rule_table *rules;
};

struct tool_tag {
    struct text id;
    const char *method;
    const char *conversation; /* or null; it lasts as long as the session */
};

/* What one exec started. Forks share it. */
struct program {
    struct event_process *process; /* that made the exec; its `image` is 0 if nothing is known */
    struct pk_process parent;
    struct tool_tag tool;
    uint64_t used; /* detect->uses at its last look-up */
    size_t size;
    char tool_id[];
};

struct detect_session {
    struct detect *detect;
    void *owner;
    struct detect_session *parent, *next_busy;
    bool busy, replaying;
    struct event_session shared;
    struct pk_session *live; /* points at `unshared` for the collector's own */
    struct pk_session unshared;
    uint64_t opened;
    struct ruleset *layers[PK_LAYERS_MAX];
    struct queue queue;
    struct table programs; /* by image */
    size_t program_bytes;
    uint64_t losses_made[PK_LOSS_COUNT], losses_handed[PK_LOSS_COUNT];
    uint64_t unreadable; /* records lost here, and not yet announced */
    uint64_t unstored;   /* of `counters.events` */
    struct detect_counters counters;
    struct findings *findings;
    struct joins *joins;
    struct tools *tools;
    struct event *last_shown; /* of the denials here and below; or null */
    struct buf unseen;        /* a list of the runtimes and servers that have been announced */
};

/* detect.c */
uint64_t wall_time(const struct detect *detect);

/* session.c */
void session_wake(struct detect_session *session);
/* Hands an event on, and draws the conclusions. */
void session_hand_on(struct detect_session *session, const struct event *event);
void session_stamp(const struct detect_session *session, struct event *event);

/* queue.c */
void queue_record(struct detect_session *session, const struct pk_record *record);
void queue_deliver(struct detect_session *session);
bool queue_waits(const struct queue *queue);
bool queue_borrows(const struct queue *queue);
void queue_copy_records(struct queue *queue);
void queue_free(struct queue *queue);

/* records.c */
bool record_valid(const struct pk_record *record);
/* Text number `index` in its readable form. It borrows from the record or from `scratch`. */
struct text record_text(const struct pk_record *record, unsigned index, struct buf *scratch);
void record_deliver(struct detect_session *session, const struct pk_record *record);

/* claims.c */
#define CLAIM_FIELDS_MAX 2
/* Completes the event of a record with PK_FLAG_CLAIMED, and gives how many fields it has set. */
size_t claims_describe(struct detect *detect, const struct pk_record *record, struct event *event,
                       struct event_field fields[CLAIM_FIELDS_MAX]);

/* ruleset.c */
struct ruleset *ruleset_new(struct detect *detect, size_t layer, const struct policy *policy);
void ruleset_free(struct ruleset *set);
const struct ruleset *ruleset_own(const struct detect_session *session);
/* Fills in the rule, its severity and its policy. */
void ruleset_apply(const struct detect_session *session, const struct pk_record *record,
                   struct event *event);
/* From the last layer that has it; or null. With `alerting`, only one that alerts or denies. */
const struct rule_facts *ruleset_find(const struct detect_session *session, struct text id,
                                      bool alerting);
void ruleset_tick(struct detect_session *session);

/* programs.c */
/* Call it before a record's look-ups: what they give stays valid until the next call. */
void programs_make_room(struct detect_session *session);
/* The caller owns what it gives unless it passes that to programs_keep(). */
struct program *program_from_exec(struct detect_session *session, const struct pk_record *record);
void programs_keep(struct detect_session *session, uint64_t image, struct program *program);
/* Never null: what the table lacks is recovered, or flagged as unknown. */
const struct program *programs_get(struct detect_session *session,
                                   const struct pk_process *process);
size_t programs_ancestry(struct detect_session *session, const struct event_process *parent,
                         struct event_process out[ANCESTRY_MAX]);
void programs_replay(struct detect_session *session, const struct event *event);
void programs_sweep(struct detect *detect);
void program_free(struct program *program);
void programs_free(struct detect_session *session);

/* losses.c */
void losses_announce(struct detect_session *session);
/* Hands on events in place of the numbers up to `last`, whose own will never come. */
void losses_fill_hole(struct detect_session *session, uint64_t last);
/* Gives the cause of a loss event, or -1 if it is not one of this stage's. */
int losses_note(struct detect_session *session, const struct event *event);

/* counters.c */
void counters_note(struct detect_session *session, const struct event *event);
bool event_reads_secret(const struct event *event);

/* notices.c: notes that the user is shown a denial, which a bare `picket allow` then lifts. */
void notice_shown(struct detect_session *session, const struct event *event);

/* unseen.c */
void unseen_note(struct detect_session *session, const struct event *event);

/* tools.c */
/* `args` are not masked. `inherited` is the tag of what the process ran before. */
struct tool_tag tools_match_exec(struct detect_session *session, const struct pk_record *record,
                                 struct text args, struct tool_tag inherited);
struct tool_tag tools_match_event(struct detect_session *session, const struct pk_record *record,
                                  const struct event *event);
/* The tag that a stored event has. */
struct tool_tag tools_tag_of(struct detect_session *session, const struct event *event);
void tools_note_denial(struct detect_session *session, const struct event *event);
void tools_free(struct tools *tools);
