#include "ingest/counters.h"

#include <inttypes.h>

#include "base/mem.h"
#include "detect/joins.h"
#include "event/lapse.h"
#include "event/names.h"
#include "ingest/hook.h"

#define RULES_MAX 4096

void counters_add(struct ingest_counters *counters, const struct event *event, int loss)
{
    bool happened = event->outcome != PK_DENIED;

    counters->events++;
    if (event->type == EVENT_FILE && happened) {
        counters->files_changed += event->op != PK_FILE_OPEN || (event->access & PK_ACCESS_WRITE);
        counters->secrets_read += event_reads_secret(event) && !event_is_own_login(event);
    } else {
        counters->commands += event->type == EVENT_EXEC && happened;
        counters->connects +=
            (event->type == EVENT_CONNECT || event->type == EVENT_UNIX) && happened;
        counters->dns_queries += event->type == EVENT_DNS && happened;
        counters->findings += event->type == EVENT_FINDING && !event->update;
        counters->tool_calls += event->type == EVENT_TOOL_CALL && event->op == HOOK_BEFORE;
        counters->lapses += event_is_lapse(event);
    }
    if (loss >= 0)
        counters->lost[loss] += event->count;
    if (event_is_violation(event)) {
        counters->denied += event->outcome == PK_DENIED;
        counters->would_deny += event->outcome == PK_WOULD_DENY;
        counters->alerted += event->outcome == PK_ALERTED;
    }
}

void verdicts_add(struct table *by_rule, uint64_t seed, struct text rule, uint8_t outcome)
{
    struct ingest_verdicts *verdicts = table_get(by_rule, table_key(seed, rule.data, rule.size));

    if (!verdicts && by_rule->count >= RULES_MAX) {
        rule = text_of("other");
        verdicts = table_get(by_rule, table_key(seed, rule.data, rule.size));
    }
    if (!verdicts) {
        verdicts = xcalloc(1, sizeof(*verdicts) + rule.size + 1);
        verdicts->rule = memcpy(verdicts + 1, rule.data, rule.size);
        table_put(by_rule, table_key(seed, rule.data, rule.size), verdicts);
    }
    verdicts->outcomes[MIN_OF(outcome, PK_DENIED)]++;
}

uint64_t ingest_lost(const struct ingest_counters *counters)
{
    uint64_t lost = 0;

    for (size_t cause = 0; cause < INGEST_LOSS_COUNT; cause++)
        lost += counters->lost[cause];
    return lost;
}

static void put_count(struct buf *out, uint64_t number, const char *one, const char *many)
{
    if (number)
        buf_printf(out, ", %" PRIu64 " %s", number, number == 1 ? one : many);
}

void counters_summary(const struct ingest_counters *counters, uint64_t session, uint64_t unstored,
                      struct buf *out)
{
    char id[SESSION_ID_SIZE];

    if (counters->lapses)
        buf_puts(out, "the record is incomplete: some work was unseen or unguarded; "
                      "'picket report' says when and why\n");
    buf_printf(out, "session %s: %" PRIu64 " denied", session_id_format(session, id),
               counters->denied);
    put_count(out, counters->would_deny, "would be denied", "would be denied");
    put_count(out, counters->alerted, "alert", "alerts");
    put_count(out, counters->secrets_read, "read of a secret", "reads of secrets");
    put_count(out, counters->commands, "command", "commands");
    put_count(out, counters->files_changed, "file change", "file changes");
    put_count(out, counters->connects, "connection", "connections");
    put_count(out, counters->dns_queries, "DNS query", "DNS queries");
    put_count(out, counters->events - MIN_OF(unstored, counters->events), "event recorded",
              "events recorded");
    buf_printf(out, ", %" PRIu64 " lost\n", ingest_lost(counters));
}
