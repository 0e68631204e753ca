#include "detect/findings.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/table.h"
#include "detect/lists.h"
#include "event/describe.h"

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
    struct event *fallback; /* a cloud SDK's first try at the metadata service, counted here too */
    uint8_t outcome;
    bool shared; /* by the targets past the bound */
};

struct findings {
    const struct detect_source *source;
    struct table index;
    struct finding **all;
    size_t count;
    bool changed;
    /* The last denial of a cloud SDK's file. */
    struct finding *cloud;
    uint64_t cloud_time, cloud_start;
    uint32_t cloud_pid;
};

struct findings *findings_new(const struct detect_source *source)
{
    return xmemdup(&(struct findings){.source = source}, sizeof(struct findings));
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->all[i]->event);
        free(findings->all[i]->fallback);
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

static void describe_fallback(const struct finding *finding, struct buf *attacks,
                              struct buf *action, struct event *event, struct event_field *fields)
{
    struct text rest = finding->fallback->attacks;

    buf_append(attacks, event->attacks.data, event->attacks.size);
    for (struct text attack; list_next(&rest, &attack);) {
        if (!list_has(event->attacks, attack))
            list_add(attacks, attack);
    }
    describe_action(action, finding->fallback);
    event->attacks = buf_text(attacks);
    event->severity = MAX_OF(event->severity, finding->fallback->severity);
    fields[event->field_count++] = field_text(FIELD_FOLLOWED_BY_RULE, finding->fallback->rule);
    fields[event->field_count++] = field_text(FIELD_FOLLOWED_BY_ACTION, buf_text(action));
}

static void send_finding(struct findings *findings, struct finding *finding)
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
        fields[event.field_count++] = field_number(FIELD_TUNNEL_QUERIES, finding->leaked_queries);
        fields[event.field_count++] = field_number(FIELD_TUNNEL_BYTES, finding->leaked_bytes);
    }
    if (finding->shared)
        fields[event.field_count++] = field_bool(FIELD_OTHER_TARGETS, true);
    if (finding->fallback)
        describe_fallback(finding, &attacks, &action, &event, fields);
    finding->sent_count = finding->count;
    finding->sent_time = *findings->source->now;
    findings->source->emit(findings->source->context, &event);
}

/* Returns the finding with that identity. If there is none, `key` is a free key for it. */
static struct finding *look_up(const struct findings *findings, const struct buf *identity,
                               uint64_t *key)
{
    struct finding *finding;

    *key = table_key(findings->source->seed, identity->data, identity->size);
    while ((finding = table_get(&findings->index, *key)) &&
           !text_equal(buf_text(&finding->identity), buf_text(identity)))
        ++*key;
    return finding;
}

static bool has_room(const struct findings *findings, struct text rule)
{
    size_t same = 0;

    for (size_t i = 0; i < findings->count && same < RULE_TARGETS_MAX; i++)
        same += text_equal(findings->all[i]->event->rule, rule);
    /* A rule's first target always gets a finding of its own. */
    return !same || (same < RULE_TARGETS_MAX && findings->count < TARGETS_MAX);
}

/* Finds or adds the finding. A new one has no event yet. */
static struct finding *obtain(struct findings *findings, struct text rule, struct text target)
{
    AUTO_BUF struct buf identity = {0};
    struct finding *finding;
    bool shared = false;
    uint64_t key;

    list_add(&identity, rule);
    list_add(&identity, target);
    finding = look_up(findings, &identity, &key);
    if (!finding && !has_room(findings, rule)) {
        identity.size = rule.size;
        finding = look_up(findings, &identity, &key);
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

static struct event *first_event(struct findings *findings, const struct event *cause,
                                 const struct rule_info *info, const struct event_field *extra,
                                 size_t extra_count)
{
    struct event_process ancestry[ANCESTRY_MAX];
    struct event_field fields[FIELDS_MAX];
    struct event event = *cause;

    event.type = EVENT_FINDING;
    event.related = cause->sequence;
    event.related_type = cause->type;
    event.rule = info->id;
    event.attacks = info->attacks;
    event.severity = info->severity;
    event.message = info->title.size ? info->title : info->id;
    event.flags &= (uint16_t)~PK_FLAG_QUIET;
    event.ancestry = ancestry;
    event.ancestry_count =
        findings->source->ancestry(findings->source->context, cause->parent, ancestry);
    for (size_t i = 0; i < event.ancestry_count; i++) {
        if (ancestry[i].args.size <= ANCESTOR_ARGS_MAX)
            continue;
        ancestry[i].args.size = ANCESTOR_ARGS_MAX;
        ancestry[i].flags |= PROCESS_ARGS_CUT;
        ancestry[i].exec_id = 0;
    }
    event.fields = fields;
    event.field_count = 0;
    if (event_field(cause, FIELD_TOOL_CALL_ID) && event_field(cause, FIELD_TOOL_CALL_ATTRIBUTION)) {
        fields[event.field_count++] = *event_field(cause, FIELD_TOOL_CALL_ID);
        fields[event.field_count++] = *event_field(cause, FIELD_TOOL_CALL_ATTRIBUTION);
    }
    if (event_field(cause, FIELD_TOOL_CALL_CONVERSATION))
        fields[event.field_count++] = *event_field(cause, FIELD_TOOL_CALL_CONVERSATION);
    for (size_t i = 0; i < extra_count; i++)
        fields[event.field_count++] = extra[i];
    return event_copy(&event);
}

/* A finding is sent again when its count has grown tenfold, and otherwise once a minute. */
static void add(struct findings *findings, struct finding *finding, const struct event *cause,
                uint64_t count)
{
    finding->count += count;
    finding->last_seen = cause->time;
    findings->changed = true;
    if (!findings->source->replaying && finding->count >= finding->sent_count * 10)
        send_finding(findings, finding);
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

/*
 * The kernel counts only the queries that it allowed before it detected the tunnel. If it then
 * reports a query without denying it, that one has leaked too.
 */
static void count_leak(struct finding *finding, const struct event *event)
{
    finding->leaked_queries =
        MAX_OF(finding->leaked_queries, event_field_number(event, FIELD_TUNNEL_QUERIES));
    finding->leaked_bytes =
        MAX_OF(finding->leaked_bytes, event_field_number(event, FIELD_TUNNEL_BYTES));
    if (event->outcome != PK_DENIED) {
        finding->leaked_queries++;
        if (event->target.size > event->second.size)
            finding->leaked_bytes += event->target.size - event->second.size - 1;
    }
}

/* If a cloud SDK is denied its credentials file, it tries the metadata service next. */
static bool is_fallback(const struct findings *findings, const struct event *event)
{
    const struct catalog_entry *fallback = catalog(CATALOG_FALLBACK);

    return findings->cloud && event->process && event->process->pid == findings->cloud_pid &&
           event->process->start == findings->cloud_start &&
           event->time - findings->cloud_time <= fallback->window &&
           event->outcome == findings->cloud->outcome && list_has(fallback->rules, event->rule);
}

static uint64_t count_fallback(struct findings *findings, const struct event *event)
{
    struct finding *finding = findings->cloud;
    bool first = !finding->fallback;

    if (first)
        finding->fallback = event_copy(event);
    add(findings, finding, event, 1);
    if (first && !findings->source->replaying && finding->sent_count != finding->count)
        send_finding(findings, finding);
    return first ? 1 : finding->count;
}

uint64_t findings_note(struct findings *findings, const struct event *event,
                       const struct event_field *fields, size_t field_count)
{
    AUTO_BUF struct buf target = {0};
    struct finding *finding;

    if (is_fallback(findings, event))
        return count_fallback(findings, event);
    target_of(event, &target);
    finding = obtain(findings, event->rule, buf_text(&target));
    if (!finding->event) {
        const struct rule_info *known =
            findings->source->rule(findings->source->context, event->rule, false);
        struct rule_info info = {.id = event->rule,
                                 .title = known ? known->title : event->message,
                                 .attacks = event->attacks,
                                 .severity = event->severity};

        finding->event = first_event(findings, event, &info, fields, field_count);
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
    add(findings, finding, event, 1);
    return finding->count;
}

void findings_join(struct findings *findings, const struct event *event,
                   const struct joined *joined)
{
    const struct rule_info *info = &catalog(joined->kind)->info;
    struct finding *finding = obtain(findings, info->id, joined->target);

    if (!finding->event)
        finding->event = first_event(findings, event, info, joined->fields, joined->field_count);
    finding->outcome = PK_ALERTED;
    add(findings, finding, event, joined->count);
}

void findings_replay(struct findings *findings, const struct event *event)
{
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->all[i];

        if (finding->event->related == event->related &&
            text_equal(finding->event->rule, event->rule)) {
            finding->sent_count = event->count;
            finding->sent_time = *findings->source->now;
        }
    }
}

void findings_report(struct findings *findings, bool all)
{
    if (!findings->changed)
        return;
    findings->changed = false;
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->all[i];

        if (finding->count == finding->sent_count)
            continue;
        if (all || !finding->sent_count ||
            *findings->source->now >= finding->sent_time + UPDATE_INTERVAL)
            send_finding(findings, finding);
        else
            findings->changed = true;
    }
}

void findings_summary(const struct findings *findings, struct buf *out)
{
    size_t shown = 0;

    /* Denials are left out, because each was shown when it happened. */
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = findings->all[i];
        struct event event = *finding->event;

        if (finding->outcome != PK_ALERTED || event.severity < RULE_MEDIUM ||
            shown++ >= SUMMARY_MAX)
            continue;
        event.count = finding->count;
        describe_event(out, &event);
        buf_putc(out, '\n');
    }
    if (shown > SUMMARY_MAX)
        buf_printf(out, "and %zu more alerts\n", shown - SUMMARY_MAX);
}
