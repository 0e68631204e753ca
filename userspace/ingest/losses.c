/* Loss events: what was produced is either delivered or announced here. */
#include <inttypes.h>

#include "ingest/state.h"

#define FILLED_MAX 64 /* numbers of one hole that each get an event */

static const struct {
    const char *name, *text;
} causes[DETECT_LOSS_COUNT] = {
    [PK_LOSS_ALERT_RING] = {"alert_ring_full", "the ring for denials and alerts was full"},
    [PK_LOSS_ACTIVITY_RING] = {"ring_full", "the ring for activity was full"},
    [PK_LOSS_SCRATCH] = {"no_scratch", "the kernel had no memory in which to judge a call"},
    [DETECT_LOSS_COLLECTOR] = {"collector", "a collector stopped, or a record was unreadable"},
    [DETECT_LOSS_JOURNAL] = {"journal", "the journal could not be written"},
};

const char *detect_loss_name(unsigned cause)
{
    return cause < DETECT_LOSS_COUNT ? causes[cause].name : "unknown";
}

/* `sequence` is the number to take over, or 0 for a new one. */
static void report(struct detect_session *session, unsigned cause, uint64_t count, uint64_t total,
                   uint64_t sequence)
{
    AUTO_FREE char *message =
        xasprintf("%" PRIu64 " event%s lost: %s", count, count == 1 ? "" : "s", causes[cause].text);
    const struct event_field fields[] = {
        field_text("gap.reason", text_of(causes[cause].name)),
        field_number("gap.total", total),
    };
    struct event event = {
        .type = EVENT_LOSS,
        .sequence = sequence,
        .severity = SEVERITY_MEDIUM,
        .count = count,
        .message = text_of(message),
        .fields = fields,
        .field_count = total ? 2 : 1,
    };

    if (sequence) {
        session_stamp(session, &event);
        session_hand_on(session, &event);
    } else {
        detect_emit(session, &event);
    }
}

void losses_announce(struct detect_session *session)
{
    for (unsigned cause = 0; cause < PK_LOSS_COUNT; cause++) {
        uint64_t lost = __atomic_load_n(&session->live->lost[cause], __ATOMIC_RELAXED);

        if (lost > session->losses_made[cause]) {
            report(session, cause, lost - session->losses_made[cause], lost, 0);
            session->losses_made[cause] = lost;
        }
    }
    if (session->unreadable)
        report(session, DETECT_LOSS_COLLECTOR, session->unreadable, 0, 0);
    session->unreadable = 0;
}

/* The loss events take the missing numbers, so that a hole in a journal always means damage. */
void losses_fill_hole(struct detect_session *session, uint64_t last)
{
    uint64_t first = session->queue.delivered + 1;

    if (last - first >= FILLED_MAX) {
        report(session, DETECT_LOSS_COLLECTOR, last - first + 1, 0, last);
        return;
    }
    for (uint64_t sequence = first; sequence <= last; sequence++)
        report(session, DETECT_LOSS_COLLECTOR, 1, 0, sequence);
}

/* The running total lets a replay see a loss that was stored but not yet marked as announced. */
int losses_note(struct detect_session *session, const struct event *event)
{
    struct text reason = event_field_text(event, "gap.reason");
    uint64_t total = event_field_number(event, "gap.total");

    /* The journal announces these itself, so only a replay shows them here. */
    if (event_field(event, "gap.first"))
        return DETECT_LOSS_JOURNAL;
    for (int cause = 0; cause < DETECT_LOSS_COUNT; cause++) {
        if (!text_equal(reason, text_of(causes[cause].name)))
            continue;
        if (cause < PK_LOSS_COUNT) {
            session->losses_made[cause] = MAX_OF(session->losses_made[cause], total);
            session->losses_handed[cause] = MAX_OF(session->losses_handed[cause], total);
            session->detect->losses_handed = true;
        }
        return cause;
    }
    return -1;
}
