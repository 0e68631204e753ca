#include "ingest/session.h"

#include "base/mem.h"
#include "detect/joins.h"
#include "ingest/notices.h"
#include "ingest/programs.h"
#include "ingest/queue.h"

struct ingest_session {
    struct ingest_sessions *all;
    void *owner;
    struct ingest_session *parent;
    struct event_session *identity;
    struct pk_session *live; /* points at `unmapped` for the collector's own session */
    struct pk_session unmapped;

    struct queue *queue;
    struct ruleset *rules;
    struct programs *programs;
    struct losses *losses;
    struct tools *tools; /* null until it is needed */
    struct notices *notices;
    struct detect_source source;
    struct findings *findings;
    struct joins *joins;

    enum {
        FLUSH_DONE,
        FLUSH_RECORDS,
        FLUSH_EVENTS
    } flush;
    uint64_t flush_to, last_emitted; /* sequence numbers */
    uint64_t held_time;              /* of the record that waits for a look-up, or 0 */
    uint64_t told_until;       /* the number up to which denials were taken for the model early */
    struct event *last_denial; /* that was shown, here or in a session below; or null */
    struct ingest_counters counters;
    uint64_t unstored; /* of `counters.events` */
};

static uint64_t last_given_out(const struct ingest_session *session)
{
    return __atomic_load_n(&session->live->sequence, __ATOMIC_ACQUIRE);
}

static struct tools *tools_of(struct ingest_session *session)
{
    return session->tools ?: (session->tools = tools_new());
}

/* A bare `picket allow` lifts the last denial that the user was shown. */
static void set_last_denial(struct ingest_session *session, const struct event *event)
{
    for (; session; session = session->parent) {
        free(session->last_denial);
        session->last_denial = event_copy(event);
    }
}

/* Returns whether the denial is new to the model. */
static bool keep_for_model(struct ingest_session *session, const struct event *event)
{
    return !session->source.replaying && event->sequence > session->told_until &&
           tools_note_denial(tools_of(session), event, session->all->host.state_option);
}

/* Updates the state that a replay of the events restores. Returns a loss's cause, or -1. */
static int note(struct ingest_session *session, const struct event *event)
{
    int loss = event->type == EVENT_LOSS ? losses_note(session->losses, event) : -1;
    uint64_t violations = joins_note(session->joins, event);
    bool shown = violations && notices_violation(session->notices, event, violations);

    for (struct ingest_session *above = session; above; above = above->parent)
        counters_add(&above->counters, event, loss);
    if (event->outcome == PK_DENIED && violations && (keep_for_model(session, event) || shown))
        set_last_denial(session, event);
    notices_note(session->notices, event);
    return loss;
}

static void deliver(struct ingest_session *session, const struct event *event)
{
    struct ingest_sessions *all = session->all;

    all->host.event(all->host.context, session->owner, event);
    all->urgent |= type_has(event->type, TRAIT_URGENT) || event->severity > RULE_INFORMATIONAL;
    counters_add(&all->counters, event, note(session, event));
    if (event->rule.size && event->type != EVENT_FINDING)
        verdicts_add(&all->verdicts, all->seed, event->rule, event->outcome);
}

void ingest_session_replay(struct ingest_session *session, const struct event *event)
{
    if (event->sequence <= queue_position(session->queue))
        return;
    queue_skip_to(session->queue, event->sequence);
    session->source.replaying = true;
    programs_replay(session->programs, event);
    note(session, event);
    if (event->type == EVENT_FINDING)
        findings_replay(session->findings, event);
    session->source.replaying = false;
}

static struct event stamped(const struct ingest_session *session, struct event event)
{
    event.session = session->identity;
    if (!event.time)
        event.time = session->all->host.clock(CLOCK_REALTIME);
    if (!event.severity)
        event.severity = RULE_INFORMATIONAL;
    if (!event.policy_name.size)
        ruleset_name_policy(session->rules, &event);
    return event;
}

void ingest_emit(struct ingest_session *session, const struct event *event)
{
    struct event numbered = stamped(session, *event);

    numbered.sequence = __atomic_add_fetch(&session->live->sequence, 1, __ATOMIC_SEQ_CST);
    session->last_emitted = numbered.sequence;
    session->all->has_new_work = true;
    queue_add_event(session->queue, &numbered);
}

/* The result is valid until the next record is described. */
static const struct event *describe(struct ingest_session *session, const struct pk_record *record,
                                    const struct actor *actor)
{
    struct record_event *out = &session->all->scratch;

    out->event = (struct event){.session = session->identity,
                                .time = record->time + session->all->wall_offset,
                                .process = record->actor.process.pid ? &actor->process : NULL,
                                .parent = record->actor.parent.pid ? &actor->parent : NULL};
    ruleset_apply(session->rules, record, &out->event);
    record_describe(record, out);
    tools_tag_event(session->tools, record, actor->tool, out);
    return &out->event;
}

void ingest_sessions_take(struct ingest_sessions *all, const struct pk_record *record)
{
    struct ingest_session *session = table_get(&all->by_id, record->session);
    struct build_id *build_id = NULL;

    if (!session) {
        if (all->own && record_is_numbered(record))
            losses_add_unreadable(all->own->losses);
        return;
    }
    if (all->host.act && (record->type == PK_EMPTY || record->type == PK_TASK_LIMIT ||
                          (record->flags & PK_FLAG_DESTROY)))
        all->host.act(all->host.context, session->owner, record);
    if (record->type == PK_EXEC && record_valid(record)) {
        const struct executable executable = {.pid = record->actor.process.pid,
                                              .inode = record->detail.exec.inode,
                                              .time = record->time + all->wall_offset,
                                              .path = record_text(record, 0, &all->scratch),
                                              .session = session->identity->id,
                                              .owner = session->identity->uid};

        build_id = build_id_start(all->build_ids, &executable);
    }
    if (build_id || record_is_numbered(record))
        queue_add_record(session->queue, record, build_id);
}

/* A session above may be holding the exec that describes the record's process or its parent. */
static bool follows_held_record(const struct ingest_session *session,
                                const struct pk_record *record)
{
    for (const struct ingest_session *above = session->parent; above; above = above->parent) {
        if (above->held_time && above->held_time <= record->time)
            return true;
    }
    return false;
}

/* Returns false if the record must wait for a look-up. */
static bool deliver_record(struct ingest_session *session, const struct pk_record *record,
                           const struct build_id *build_id)
{
    struct ingest_sessions *all = session->all;
    struct actor actor;
    bool ready;

    if (follows_held_record(session, record) && queue_may_wait(session->queue))
        return false;
    ready = programs_describe(session->programs, record, true, &actor) &&
            !(build_id && build_id_is_pending(build_id));
    if (!ready && queue_may_wait(session->queue))
        return false;
    if (build_id) {
        programs_add(session->programs, record,
                     build_id_text(build_id, record->time + all->wall_offset), session->tools,
                     &all->scratch);
        programs_describe(session->programs, record, false, &actor);
    }
    if (record_is_numbered(record))
        deliver(session, describe(session, record, &actor));
    return true;
}

static void deliver_queue(struct ingest_session *session)
{
    uint64_t expected = session->flush ? session->flush_to : 0;

    session->held_time = 0;
    for (const struct queue_item *item; (item = queue_peek(session->queue, expected));) {
        if (item->event) {
            deliver(session, item->event);
        } else if (!deliver_record(session, item->record, item->build_id)) {
            session->held_time = MAX_OF(item->record->time, 1);
            return;
        }
        queue_pop(session->queue);
    }
}

unsigned ingest_session_deliver(struct ingest_session *session)
{
    const struct queue *queue = session->queue;
    bool flushing = session->flush;

    if (!flushing && !queue_length(queue))
        return 0;
    session->all->urgent |= flushing;
    deliver_queue(session);
    if (session->flush == FLUSH_RECORDS && queue_position(queue) >= session->flush_to) {
        losses_announce(session->losses);
        findings_report(session->findings, true);
        session->flush = FLUSH_EVENTS;
        session->flush_to = session->last_emitted;
        deliver_queue(session);
    }
    if (session->flush == FLUSH_EVENTS && queue_position(queue) >= session->flush_to)
        session->flush = FLUSH_DONE;
    return (session->flush || queue_length(queue) ? DELIVERY_UNFINISHED : 0) |
           (session->held_time ? DELIVERY_HELD : 0) |
           (queue_borrows(queue) ? DELIVERY_BORROWS : 0) |
           (flushing && !session->flush ? DELIVERY_FLUSHED : 0);
}

void ingest_session_tick(struct ingest_session *session, uint64_t mark)
{
    if (mark && !queue_length(session->queue))
        programs_evict(session->programs, mark);
    queue_trim(session->queue);
    losses_announce(session->losses);
    findings_report(session->findings, false);
    ruleset_expire(session->rules, queue_position(session->queue), session->all->now);
}

void ingest_session_flush(struct ingest_session *session)
{
    session->flush = FLUSH_RECORDS;
    session->flush_to = last_given_out(session);
    session->all->has_new_work = true;
}

bool ingest_session_flushed(const struct ingest_session *session)
{
    return session->flush == FLUSH_DONE;
}

/*
 * A hook cannot wait, so its reply also takes the denials that are queued behind a look-up. The
 * model is told only the action and the rule, which need no look-up.
 */
static void take_held_denials(struct ingest_session *session)
{
    for (size_t i = 0; session->held_time && i < queue_length(session->queue); i++) {
        const struct pk_record *record = queue_record_at(session->queue, i);
        const struct event *event;
        struct actor actor;

        if (!record || record->outcome != PK_DENIED || record->sequence <= session->told_until)
            continue;
        if (record_is_refused_exec(record))
            programs_add(session->programs, record, (struct text){0}, NULL, &session->all->scratch);
        programs_describe(session->programs, record, false, &actor);
        event = describe(session, record, &actor);
        if (event_is_violation(event) && keep_for_model(session, event))
            set_last_denial(session, event);
        session->told_until = record->sequence;
    }
}

int ingest_tool_call(struct ingest_session *session, uint32_t pid, struct text request,
                     struct buf *reply)
{
    const struct tool_request call = {.bytes = request,
                                      .pid = pid,
                                      .now = session->all->host.clock(CLOCK_BOOTTIME),
                                      .next_sequence = last_given_out(session) + 1,
                                      .source = &session->source};

    take_held_denials(session);
    return tools_serve(tools_of(session), &call, reply);
}

/* A loss event that takes over a missing number is made when that number's turn has come. */
static void emit(void *session, const struct event *event)
{
    if (event->type == EVENT_LOSS && event->sequence) {
        struct event loss = stamped(session, *event);

        deliver(session, &loss);
    } else {
        ingest_emit(session, event);
    }
}

static const struct rule_info *look_up_rule(void *session, struct text id, bool alerting)
{
    return ruleset_find(((struct ingest_session *)session)->rules, id, alerting);
}

static size_t list_ancestry(void *session, const struct event_process *parent,
                            struct event_process out[ANCESTRY_MAX])
{
    return programs_ancestry(((struct ingest_session *)session)->programs, parent, out);
}

static void set_parent(struct ingest_session *session, struct ingest_session *parent)
{
    session->parent = parent;
    programs_set_outer(session->programs, parent ? parent->programs : NULL);
    notices_set_outer(session->notices, parent ? parent->notices : NULL);
}

struct ingest_session *ingest_sessions_add(struct ingest_sessions *all,
                                           const struct ingest_session_spec *spec)
{
    struct ingest_session *session = xcalloc(1, sizeof(*session));

    *session = (struct ingest_session){
        .all = all,
        .owner = spec->owner,
        .identity = event_session_copy(spec->session),
        .live = spec->live ?: &session->unmapped,
        .rules = ruleset_new(&all->rules),
        .source = {.context = session,
                   .seed = all->seed,
                   .now = &all->now,
                   .emit = emit,
                   .rule = look_up_rule,
                   .ancestry = list_ancestry},
    };
    session->losses = losses_new(session->live, &session->source);
    session->queue = queue_new(session->live, session->losses, &all->now, spec->adopted);
    session->programs = programs_new(all->programs, session->identity);
    session->notices = notices_new(&all->host, spec->owner, &session->source);
    session->findings = findings_new(&session->source);
    session->joins = joins_new(&session->source, session->findings);
    for (size_t i = 0; i < PK_LAYERS_MAX && spec->layers[i]; i++)
        ruleset_set_layer(session->rules, i, spec->layers[i], 0, 0);
    set_parent(session, spec->parent);
    *ARRAY_PUSH(all->list, all->count) = session;
    if (spec->live)
        table_put(&all->by_id, spec->session->id, session);
    else
        all->own = session;
    return session;
}

static void remove_from(struct ingest_sessions *all, const struct ingest_session *session)
{
    size_t kept = 0;

    if (table_get(&all->by_id, session->identity->id) == session)
        table_remove(&all->by_id, session->identity->id);
    if (all->own == session)
        all->own = NULL;
    for (size_t i = 0; i < all->count; i++) {
        if (all->list[i]->parent == session)
            set_parent(all->list[i], session->parent);
        if (all->list[i] != session)
            all->list[kept++] = all->list[i];
    }
    all->count = kept;
}

void ingest_session_free(struct ingest_session *session)
{
    if (!session)
        return;
    remove_from(session->all, session);
    queue_free(session->queue);
    programs_free(session->programs);
    free(session->losses);
    findings_free(session->findings);
    joins_free(session->joins);
    tools_free(session->tools);
    ruleset_free(session->rules);
    notices_free(session->notices);
    free(session->last_denial);
    free(session->identity);
    free(session);
}

void ingest_session_set_layer(struct ingest_session *session, unsigned index,
                              const struct policy *policy)
{
    ruleset_set_layer(session->rules, index, policy, last_given_out(session),
                      session->all->host.clock(CLOCK_BOOTTIME));
}

void ingest_opaque(struct ingest_session *session, const char *runtime)
{
    notices_opaque(session->notices, runtime);
}

void ingest_session_count_unstored(struct ingest_session *session, uint64_t count)
{
    for (; session; session = session->parent) {
        session->counters.lost[INGEST_LOSS_JOURNAL] += count;
        session->unstored += count;
    }
}

void ingest_session_summary(const struct ingest_session *session, struct buf *out)
{
    findings_summary(session->findings, out);
    counters_summary(&session->counters, session->identity->id, session->unstored, out);
}

const struct ingest_counters *ingest_session_counters(const struct ingest_session *session)
{
    return &session->counters;
}

const struct event *ingest_last_denial(const struct ingest_session *session)
{
    return session->last_denial;
}

void ingest_session_copy_records(struct ingest_session *session)
{
    queue_copy_records(session->queue);
}

void ingest_session_stored(struct ingest_session *session)
{
    losses_stored(session->losses);
}
