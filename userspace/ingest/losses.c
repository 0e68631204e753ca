#include "ingest/losses.h"

#include <inttypes.h>

#include "base/mem.h"

#define FILLED_MAX 64 /* a longer hole gets a single event */

struct losses {
    struct pk_session *live;
    const struct detect_source *source;
    uint64_t emitted[PK_LOSS_COUNT], delivered[PK_LOSS_COUNT]; /* running totals */
    bool unstored;
    uint64_t unreadable;
};

static const struct {
    const char *name, *text;
} causes[INGEST_LOSS_COUNT] = {
    [PK_LOSS_ALERT_RING] = {"alert_ring_full", "the ring for denials and alerts was full"},
    [PK_LOSS_ACTIVITY_RING] = {"ring_full", "the ring for activity was full"},
    [PK_LOSS_SCRATCH] = {"no_scratch", "the kernel had no memory in which to judge a call"},
    [INGEST_LOSS_COLLECTOR] = {"collector", "a collector stopped, or a record was unreadable"},
    [INGEST_LOSS_JOURNAL] = {"journal", "the journal could not be written"},
};

const char *ingest_loss_name(unsigned cause)
{
    return cause < INGEST_LOSS_COUNT ? causes[cause].name : "unknown";
}

struct losses *losses_new(struct pk_session *live, const struct detect_source *source)
{
    struct losses *losses = xcalloc(1, sizeof(*losses));

    *losses = (struct losses){.live = live, .source = source};
    for (size_t cause = 0; cause < PK_LOSS_COUNT; cause++)
        losses->emitted[cause] = losses->delivered[cause] = live->announced[cause];
    return losses;
}

void losses_add_unreadable(struct losses *losses)
{
    losses->unreadable++;
}

/* `sequence` is the number to take over, or 0 for a new one. */
static void report(struct losses *losses, unsigned cause, uint64_t count, uint64_t total,
                   uint64_t sequence)
{
    AUTO_FREE char *message =
        xasprintf("%" PRIu64 " event%s lost: %s", count, count == 1 ? "" : "s", causes[cause].text);
    const struct event_field fields[] = {
        field_text(FIELD_GAP_REASON, text_of(causes[cause].name)),
        field_number(FIELD_GAP_TOTAL, total),
    };
    struct event event = {
        .type = EVENT_LOSS,
        .sequence = sequence,
        .severity = RULE_MEDIUM,
        .count = count,
        .message = text_of(message),
        .fields = fields,
        .field_count = total ? 2 : 1,
    };

    losses->source->emit(losses->source->context, &event);
}

void losses_announce(struct losses *losses)
{
    for (unsigned cause = 0; cause < PK_LOSS_COUNT; cause++) {
        uint64_t lost = __atomic_load_n(&losses->live->lost[cause], __ATOMIC_RELAXED);

        if (lost > losses->emitted[cause]) {
            report(losses, cause, lost - losses->emitted[cause], lost, 0);
            losses->emitted[cause] = lost;
        }
    }
    if (losses->unreadable)
        report(losses, INGEST_LOSS_COLLECTOR, losses->unreadable, 0, 0);
    losses->unreadable = 0;
}

/* The loss events take the missing numbers, so that a hole in a journal always means damage. */
void losses_fill_hole(struct losses *losses, uint64_t first, uint64_t last)
{
    if (last - first >= FILLED_MAX) {
        report(losses, INGEST_LOSS_COLLECTOR, last - first + 1, 0, last);
        return;
    }
    for (uint64_t sequence = first; sequence <= last; sequence++)
        report(losses, INGEST_LOSS_COLLECTOR, 1, 0, sequence);
}

/* If a collector died before losses_stored(), the replayed total prevents a second announcement. */
int losses_note(struct losses *losses, const struct event *event)
{
    struct text reason = event_field_text(event, FIELD_GAP_REASON);
    uint64_t total = event_field_number(event, FIELD_GAP_TOTAL);

    /* The journal makes these events itself, so they come here only in a replay. */
    if (event_field(event, FIELD_GAP_FIRST))
        return INGEST_LOSS_JOURNAL;
    for (int cause = 0; cause < INGEST_LOSS_COUNT; cause++) {
        if (!text_equal(reason, text_of(causes[cause].name)))
            continue;
        if (cause < PK_LOSS_COUNT) {
            losses->emitted[cause] = MAX_OF(losses->emitted[cause], total);
            losses->delivered[cause] = MAX_OF(losses->delivered[cause], total);
            losses->unstored = true;
        }
        return cause;
    }
    return -1;
}

void losses_stored(struct losses *losses)
{
    for (size_t cause = 0; losses->unstored && cause < PK_LOSS_COUNT; cause++)
        __atomic_store_n(&losses->live->announced[cause], losses->delivered[cause],
                         __ATOMIC_RELAXED);
    losses->unstored = false;
}
