/* What the summary, the heartbeat and the metrics count. */
#pragma once

#include "base/table.h"
#include "ingest/losses.h"

struct ingest_counters {
    uint64_t events, commands, files_changed, connects, dns_queries, tool_calls;
    uint64_t denied, would_deny, alerted; /* without those of quiet rules */
    uint64_t secrets_read, findings;
    uint64_t lapses; /* see event_is_lapse() */
    uint64_t lost[INGEST_LOSS_COUNT];
};

/* `loss` is the cause of a loss event, or -1. */
void counters_add(struct ingest_counters *counters, const struct event *event, int loss);
/* Returns the events lost for all causes. */
uint64_t ingest_lost(const struct ingest_counters *counters);
/* Appends the last lines of a summary. `unstored` of the events are not in the journal. */
void counters_summary(const struct ingest_counters *counters, uint64_t session, uint64_t unstored,
                      struct buf *out);

struct ingest_verdicts {
    const char *rule;
    uint64_t outcomes[PK_DENIED + 1];
};

/* The table's values are struct ingest_verdicts. Past 4,096 rules, the rest count as "other". */
void verdicts_add(struct table *by_rule, uint64_t seed, struct text rule, uint8_t outcome);
