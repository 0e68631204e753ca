/* What the summary, the heartbeat and the metrics count. */
#include <inttypes.h>
#include <sys/stat.h>

#include "detect/findings.h"
#include "event/lapse.h"
#include "event/names.h"
#include "ingest/state.h"

#define RULES_MAX 4096

bool event_reads_secret(const struct event *event)
{
    return event->type == EVENT_FILE && (event->flags & PK_FLAG_SECRET) &&
           event->op == PK_FILE_OPEN && (event->access & PK_ACCESS_READ) &&
           event->outcome != PK_DENIED;
}

static void count(struct detect_counters *counters, const struct event *event, int loss)
{
    bool happened = event->outcome != PK_DENIED;

    counters->events++;
    counters->commands += event->type == EVENT_EXEC && happened;
    counters->connects += (event->type == EVENT_CONNECT || event->type == EVENT_UNIX) && happened;
    counters->dns_queries += event->type == EVENT_DNS && happened;
    counters->files_changed += event->type == EVENT_FILE && happened &&
                               (event->op != PK_FILE_OPEN || (event->access & PK_ACCESS_WRITE));
    counters->secrets_read += event_reads_secret(event) && !event_is_own_login(event);
    counters->findings += event->type == EVENT_FINDING && !event->update;
    counters->tool_calls += event->type == EVENT_TOOL_CALL && event->op == HOOK_BEFORE;
    counters->lapses += event_is_lapse(event);
    if (loss >= 0)
        counters->lost[loss] += event->count;
    if (event_is_violation(event)) {
        counters->denied += event->outcome == PK_DENIED;
        counters->would_deny += event->outcome == PK_WOULD_DENY;
        counters->alerted += event->outcome == PK_ALERTED;
    }
}

static void count_verdict(struct detect *detect, struct text rule, uint8_t outcome)
{
    struct detect_verdicts *verdicts =
        table_get(&detect->verdicts, table_key(detect->seed, rule.data, rule.size));

    if (!verdicts && detect->verdicts.count >= RULES_MAX) {
        rule = text_of("other");
        verdicts = table_get(&detect->verdicts, table_key(detect->seed, rule.data, rule.size));
    }
    if (!verdicts) {
        verdicts = xcalloc(1, sizeof(*verdicts) + rule.size + 1);
        verdicts->rule = memcpy(verdicts + 1, rule.data, rule.size);
        table_put(&detect->verdicts, table_key(detect->seed, rule.data, rule.size), verdicts);
    }
    verdicts->outcomes[MIN_OF(outcome, PK_DENIED)]++;
}

void counters_note(struct detect_session *session, const struct event *event)
{
    int loss = event->type == EVENT_LOSS ? losses_note(session, event) : -1;

    count(&session->counters, event, loss);
    for (struct detect_session *above = session->parent; above; above = above->parent)
        count(&above->counters, event, loss);
    if (session->replaying)
        return;
    count(&session->detect->counters, event, loss);
    if (event->rule.size && event->type != EVENT_FINDING)
        count_verdict(session->detect, event->rule, event->outcome);
}

void detect_count_unstored(struct detect *detect, struct detect_session *session, uint64_t count)
{
    detect->counters.lost[DETECT_LOSS_JOURNAL] += count;
    for (; session; session = session->parent) {
        session->counters.lost[DETECT_LOSS_JOURNAL] += count;
        session->unstored += count;
    }
}

uint64_t detect_lost(const struct detect_counters *counters)
{
    uint64_t lost = 0;

    for (size_t cause = 0; cause < DETECT_LOSS_COUNT; cause++)
        lost += counters->lost[cause];
    return lost;
}

const struct detect_counters *detect_session_counters(const struct detect_session *session)
{
    return &session->counters;
}

const struct detect_counters *detect_counters(const struct detect *detect)
{
    return &detect->counters;
}

void detect_verdicts(const struct detect *detect,
                     void (*visit)(const struct detect_verdicts *, void *), void *context)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&detect->verdicts, &at));)
        visit(entry->value, context);
}

static void put_count(struct buf *out, uint64_t number, const char *one, const char *many)
{
    if (number)
        buf_printf(out, ", %" PRIu64 " %s", number, number == 1 ? one : many);
}

void detect_session_summary(const struct detect_session *session, struct buf *out)
{
    const struct detect_counters *counters = &session->counters;
    char id[SESSION_ID_SIZE];

    findings_summary(session, out);
    if (counters->lapses)
        buf_puts(out, "the record is incomplete: some work was unseen or unguarded; "
                      "'picket report' says when and why\n");
    buf_printf(out, "session %s: %" PRIu64 " denied", session_id_format(session->shared.id, id),
               counters->denied);
    put_count(out, counters->would_deny, "would be denied", "would be denied");
    put_count(out, counters->alerted, "alert", "alerts");
    put_count(out, counters->secrets_read, "read of a secret", "reads of secrets");
    put_count(out, counters->commands, "command", "commands");
    put_count(out, counters->files_changed, "file change", "file changes");
    put_count(out, counters->connects, "connection", "connections");
    put_count(out, counters->dns_queries, "DNS query", "DNS queries");
    put_count(out, counters->events - MIN_OF(session->unstored, counters->events), "event recorded",
              "events recorded");
    buf_printf(out, ", %" PRIu64 " lost\n", detect_lost(counters));
}
