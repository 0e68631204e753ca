#include "detect/findings.h"

#include <inttypes.h>

#include "event/describe.h"
#include "ingest/state.h"

/* Past either bound, a rule's further targets share one finding. */
#define TARGETS_MAX 512
#define RULE_TARGETS_MAX 64
#define ANCESTOR_ARGS_MAX 512
#define UPDATE_INTERVAL (60 * NS_PER_SECOND)
#define FIELDS_MAX 13
#define SUMMARY_MAX 10

struct finding {
    struct event *event; /* as it was first sent */
    struct buf identity;
    uint64_t count, sent_count, sent_time, last_seen;
    uint64_t leaked_queries, leaked_bytes;
    struct event *sequel; /* the first denial that was folded into it */
    uint8_t outcome;
    bool shared; /* by the targets past the bound */
};

struct findings {
    struct table index;
    struct finding **all;
    size_t count;
    bool changed;
    /* The last denial of a cloud SDK's file. */
    struct finding *cloud;
    uint64_t cloud_time, cloud_start;
    uint32_t cloud_pid;
};

struct findings *findings_new(void)
{
    return xcalloc(1, sizeof(struct findings));
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->all[i]->event);
        free(findings->all[i]->sequel);
        buf_free(&findings->all[i]->identity);
        free(findings->all[i]);
    }
    free(findings->all);
    table_free(&findings->index);
    free(findings);
}

static bool is_tunnel(const struct event *event)
{
    return event_subject(event) == EVENT_DNS && event->second.size;
}

static void add_sequel(const struct finding *finding, struct buf *attacks, struct buf *action,
                       struct event *event, struct event_field *fields)
{
    struct text rest = finding->sequel->attacks;

    buf_append(attacks, event->attacks.data, event->attacks.size);
    for (struct text attack; list_next(&rest, &attack);) {
        if (!list_has(event->attacks, attack))
            list_add(attacks, attack);
    }
    describe_action(action, finding->sequel);
    event->attacks = buf_text(attacks);
    event->severity = MAX_OF(event->severity, finding->sequel->severity);
    fields[event->field_count++] = field_text("followed_by.rule", finding->sequel->rule);
    fields[event->field_count++] = field_text("followed_by.action", buf_text(action));
}

static void send_finding(struct detect_session *session, struct finding *finding)
{
    AUTO_BUF struct buf attacks = {0}, action = {0};
    struct event_field fields[FIELDS_MAX];
    struct event event = *finding->event;

    for (size_t i = 0; i < event.field_count; i++)
        fields[i] = event.fields[i];
    event.fields = fields;
    event.time = finding->last_seen;
    event.count = finding->count;
    event.outcome = finding->outcome;
    event.update = finding->sent_count > 0;
    if (is_tunnel(&event)) {
        fields[event.field_count++] = field_number("tunnel.queries", finding->leaked_queries);
        fields[event.field_count++] = field_number("tunnel.bytes", finding->leaked_bytes);
    }
    if (finding->shared)
        fields[event.field_count++] = field_bool("other_targets", true);
    if (finding->sequel)
        add_sequel(finding, &attacks, &action, &event, fields);
    finding->sent_count = finding->count;
    finding->sent_time = session->detect->now;
    detect_emit(session, &event);
}

/* Gives the finding of that identity, or null and the key to put it under. */
static struct finding *look_up(const struct detect_session *session, const struct buf *identity,
                               uint64_t *key)
{
    struct finding *finding;

    *key = table_key(session->detect->seed, identity->data, identity->size);
    while ((finding = table_get(&session->findings->index, *key)) &&
           !text_equal(buf_text(&finding->identity), buf_text(identity)))
        ++*key;
    return finding;
}

static bool has_room(const struct findings *findings, struct text rule)
{
    size_t same = 0;

    for (size_t i = 0; i < findings->count && same < RULE_TARGETS_MAX; i++)
        same += text_equal(findings->all[i]->event->rule, rule);
    /* A rule's first finding is always its own. */
    return !same || (same < RULE_TARGETS_MAX && findings->count < TARGETS_MAX);
}

/* The finding has no event yet if it is new. */
static struct finding *obtain(struct detect_session *session, struct text rule, struct text target)
{
    struct findings *findings = session->findings;
    AUTO_BUF struct buf identity = {0};
    struct finding *finding;
    bool shared = false;
    uint64_t key;

    list_add(&identity, rule);
    list_add(&identity, target);
    finding = look_up(session, &identity, &key);
    if (!finding && !has_room(findings, rule)) {
        identity.size = rule.size;
        finding = look_up(session, &identity, &key);
        shared = true;
    }
    if (finding)
        return finding;
    finding = xcalloc(1, sizeof(*finding));
    finding->identity = identity;
    finding->shared = shared;
    identity = (struct buf){0};
    table_put(&findings->index, key, finding);
    *ARRAY_PUSH(findings->all, findings->count) = finding;
    return finding;
}

static struct event *first_event(struct detect_session *session, const struct event *cause,
                                 const struct rule_facts *facts, const struct joined *joined)
{
    struct event_process ancestry[ANCESTRY_MAX];
    struct event_field fields[FIELDS_MAX];
    struct event event = *cause;

    event.type = EVENT_FINDING;
    event.related = cause->sequence;
    event.related_type = cause->type;
    event.rule = facts->id;
    event.attacks = facts->attacks;
    event.severity = facts->severity;
    event.message = facts->title.size ? facts->title : facts->id;
    event.flags &= (uint16_t)~PK_FLAG_QUIET;
    event.ancestry = ancestry;
    event.ancestry_count = programs_ancestry(session, cause->parent, ancestry);
    for (size_t i = 0; i < event.ancestry_count; i++) {
        if (ancestry[i].args.size <= ANCESTOR_ARGS_MAX)
            continue;
        ancestry[i].args.size = ANCESTOR_ARGS_MAX;
        ancestry[i].flags |= PROCESS_ARGS_CUT;
        ancestry[i].image = 0;
    }
    event.fields = fields;
    event.field_count = 0;
    if (event_field(cause, "tool_call.id") && event_field(cause, "tool_call.attribution")) {
        fields[event.field_count++] = *event_field(cause, "tool_call.id");
        fields[event.field_count++] = *event_field(cause, "tool_call.attribution");
    }
    if (event_field(cause, "tool_call.conversation"))
        fields[event.field_count++] = *event_field(cause, "tool_call.conversation");
    for (size_t i = 0; joined && i < joined->field_count; i++)
        fields[event.field_count++] = joined->fields[i];
    if (!joined && list_has(catalog(CATALOG_EXPOSURE)->rules, cause->rule))
        event.field_count += joins_secret_fields(session->joins, fields + event.field_count);
    return event_copy(&event);
}

/* A retry loop is sent again each time its count gains a digit, and otherwise once a minute. */
static void add(struct detect_session *session, struct finding *finding, const struct event *cause,
                uint64_t count)
{
    finding->count += count;
    finding->last_seen = cause->time;
    session->findings->changed = true;
    if (!session->replaying && finding->count >= finding->sent_count * 10)
        send_finding(session, finding);
}

static void target_of(const struct event *event, struct buf *out)
{
    struct text target = is_tunnel(event) ? event->second : event->target;

    if (event->type == EVENT_EXEC && event->process)
        target = event->process->script.size ? event->process->script : event->process->path;
    if (event->type == EVENT_CONNECT || event->type == EVENT_LISTEN) {
        buf_append(out, &event->address, sizeof(event->address));
        buf_append(out, &event->port, sizeof(event->port));
        return;
    }
    buf_append(out, target.data, target.size);
    /* Resolvers vary the letter case of a name. */
    for (size_t i = 0; event->type == EVENT_DNS && i < out->size; i++) {
        if (out->data[i] >= 'A' && out->data[i] <= 'Z')
            out->data[i] += 'a' - 'A';
    }
}

/* The kernel counts what it let through before the cut-off. What was only reported got out too. */
static void count_leak(struct finding *finding, const struct event *event)
{
    finding->leaked_queries =
        MAX_OF(finding->leaked_queries, event_field_number(event, "tunnel.queries"));
    finding->leaked_bytes =
        MAX_OF(finding->leaked_bytes, event_field_number(event, "tunnel.bytes"));
    if (event->outcome != PK_DENIED) {
        finding->leaked_queries++;
        if (event->target.size > event->second.size)
            finding->leaked_bytes += event->target.size - event->second.size - 1;
    }
}

static bool is_fallback(const struct findings *findings, const struct event *event)
{
    const struct catalog_entry *fallback = catalog(CATALOG_FALLBACK);

    return findings->cloud && event->process && event->process->pid == findings->cloud_pid &&
           event->process->start == findings->cloud_start &&
           event->time - findings->cloud_time <= fallback->window &&
           event->outcome == findings->cloud->outcome && list_has(fallback->rules, event->rule);
}

static void fold_fallback(struct detect_session *session, const struct event *event)
{
    struct finding *finding = session->findings->cloud;
    bool first = !finding->sequel;

    if (first)
        finding->sequel = event_copy(event);
    add(session, finding, event, 1);
    if (first && !session->replaying && finding->sent_count != finding->count)
        send_finding(session, finding);
    notice_denial(session, event, first ? 1 : finding->count);
}

void findings_note(struct detect_session *session, const struct event *event)
{
    struct findings *findings = session->findings;
    AUTO_BUF struct buf target = {0};
    struct finding *finding;

    if (!event_is_violation(event))
        return;
    if (is_fallback(findings, event)) {
        fold_fallback(session, event);
        return;
    }
    target_of(event, &target);
    finding = obtain(session, event->rule, buf_text(&target));
    if (!finding->event) {
        const struct rule_facts *known = ruleset_find(session, event->rule, false);
        struct rule_facts facts = {.id = event->rule,
                                   .title = known ? known->title : event->message,
                                   .attacks = event->attacks,
                                   .severity = event->severity};

        finding->event = first_event(session, event, &facts, NULL);
    }
    finding->outcome = MAX_OF(finding->outcome, event->outcome);
    if (is_tunnel(event))
        count_leak(finding, event);
    if (event->process && list_has(catalog(CATALOG_FALLBACK)->after, event->rule)) {
        findings->cloud = finding;
        findings->cloud_time = event->time;
        findings->cloud_pid = event->process->pid;
        findings->cloud_start = event->process->start;
    }
    add(session, finding, event, 1);
    notice_denial(session, event, finding->count);
}

void findings_join(struct detect_session *session, const struct event *event,
                   const struct joined *joined)
{
    const struct rule_facts *facts = &catalog(joined->kind)->facts;
    struct finding *finding = obtain(session, facts->id, joined->target);

    if (!finding->event)
        finding->event = first_event(session, event, facts, joined);
    finding->outcome = PK_ALERTED;
    add(session, finding, event, joined->count);
}

void findings_replay(struct detect_session *session, const struct event *event)
{
    for (size_t i = 0; i < session->findings->count; i++) {
        struct finding *finding = session->findings->all[i];

        if (finding->event->related == event->related &&
            text_equal(finding->event->rule, event->rule)) {
            finding->sent_count = event->count;
            finding->sent_time = session->detect->now;
        }
    }
}

void findings_report(struct detect_session *session, bool all)
{
    struct findings *findings = session->findings;

    if (!findings->changed)
        return;
    findings->changed = false;
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->all[i];

        if (finding->count == finding->sent_count)
            continue;
        if (all || !finding->sent_count ||
            session->detect->now >= finding->sent_time + UPDATE_INTERVAL)
            send_finding(session, finding);
        else
            findings->changed = true;
    }
}

void findings_summary(const struct detect_session *session, struct buf *out)
{
    size_t shown = 0;

    /* Denials had a line of their own as they happened. */
    for (size_t i = 0; i < session->findings->count; i++) {
        const struct finding *finding = session->findings->all[i];
        struct event event = *finding->event;

        if (finding->outcome != PK_ALERTED || event.severity < SEVERITY_MEDIUM ||
            shown++ >= SUMMARY_MAX)
            continue;
        event.count = finding->count;
        describe_event(out, &event);
        buf_putc(out, '\n');
    }
    if (shown > SUMMARY_MAX)
        buf_printf(out, "and %zu more alerts\n", shown - SUMMARY_MAX);
}
