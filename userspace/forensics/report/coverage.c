#include "forensics/report/coverage.h"

#include "base/list.h"
#include "event/describe.h"
#include "event/lapse.h"
#include "forensics/report/display.h"

enum {
    SESSIONS_MAX = 65536,
    SENTENCES_MAX = 32,
    SENTENCE_BYTES_MAX = 600,
};

/* A session numbers its events consecutively, so a count shows what is missing in any order. */
struct track {
    uint64_t highest, accounted;
    bool started, stopped;
};

/* Adds `before` and recorded text, escaped and cut to length. */
static void add_sentence(struct strings *list, const char *before, struct text text)
{
    AUTO_BUF struct buf sentence = {0};

    buf_puts(&sentence, before);
    display_text(&sentence, text);
    display_truncate(&sentence, 0, SENTENCE_BYTES_MAX);
    if (list->count < SENTENCES_MAX)
        strings_add(list, buf_string(&sentence));
    else if (list->count == SENTENCES_MAX)
        strings_add(list, "There are more; 'picket events' has them all.");
}

static void add_counted(struct strings *list, uint64_t count, const char *noun, const char *rest)
{
    AUTO_FREE char *sentence = xasprintf("%s %s", FORMAT_COUNT(count, noun), rest);

    if (count)
        add_sentence(list, sentence, text_of(NULL));
}

static void follow_numbers(struct coverage *coverage, const struct event *event)
{
    struct track *track = table_get(&coverage->tracks, event->session->id);
    uint64_t fresh = 1;

    if (!track && coverage->tracks.count == SESSIONS_MAX) {
        coverage->untracked++;
        return;
    }
    if (!track) {
        track = xcalloc(1, sizeof(*track));
        table_put(&coverage->tracks, event->session->id, track);
    }
    /* A loss event that stands for numbered events has the last of their numbers. */
    if (event->type == EVENT_LOSS && !event_field(event, FIELD_GAP_TOTAL) &&
        event->sequence > track->highest)
        fresh = MAX_OF(MIN_OF(event->count, event->sequence - track->highest), 1U);
    track->accounted += fresh;
    track->highest = MAX_OF(track->highest, event->sequence);
    track->started |= event->type == EVENT_START;
    track->stopped |= event->type == EVENT_STOP;
}

static void note_engine(struct coverage *coverage, const struct event *event)
{
    struct text rest = event_field_text(event, FIELD_GAPS);

    for (struct text gap; list_next(&rest, &gap);)
        add_sentence(&coverage->gaps, "", gap);
    if (field_says(event, FIELD_RECORD, "violations"))
        strings_add(&coverage->faults, "Only violations were recorded (--record violations): "
                                       "ordinary files, hosts and commands are absent.");
}

static void note_change(struct strings *list, const struct event *event)
{
    AUTO_FREE char *when = xasprintf("At %s: ", FORMAT_DATE(event->time));

    add_sentence(list, when, event->message);
}

static void note_own(struct coverage *coverage, const struct event *event)
{
    if (!coverage->identity)
        coverage->identity = event_session_copy(event->session);
    if (event->type == EVENT_START && !coverage->start)
        coverage->start = event_copy(event);
    if (event->type == EVENT_STOP && !coverage->stop)
        coverage->stop = event_copy(event);
    if (event->type == EVENT_EXIT && event->process && coverage->start && !coverage->has_status &&
        event->process->pid == event_field_number(coverage->start, FIELD_PID)) {
        coverage->has_status = true;
        coverage->status = event->status;
    }
}

void coverage_add(struct coverage *coverage, const struct event *event)
{
    uint32_t flags = event->type == EVENT_EXEC && event->process ? event->process->flags : 0;

    if (!coverage->events++ || event->time < coverage->first_time)
        coverage->first_time = event->time;
    coverage->last_time = MAX_OF(coverage->last_time, event->time);
    follow_numbers(coverage, event);
    if (event->session->id == coverage->session)
        note_own(coverage, event);
    if (event->type != EVENT_FINDING)
        coverage->cut += event->target_cut || event->second_cut ||
                         (flags & (PROCESS_ARGS_CUT | PROCESS_PATH_CUT));
    coverage->unknown += (flags & PROCESS_ARGS_UNKNOWN) != 0;

    if (event->type == EVENT_START || event->type == EVENT_POLICY)
        note_engine(coverage, event);
    if (event_is_lapse(event))
        note_change(&coverage->faults, event);
    else if (event->type == EVENT_POLICY || (event->type == EVENT_STATUS && !event->rule.size))
        note_change(&coverage->notes, event);
    if (event->type == EVENT_LOSS) {
        coverage->lost += event->count;
        add_sentence(&coverage->loss_reasons, "", event_field_text(event, FIELD_GAP_REASON));
    }
}

static void check_ends(struct coverage *coverage)
{
    struct text reason =
        coverage->stop ? event_field_text(coverage->stop, FIELD_REASON) : text_of("");
    const struct table_entry *entry;
    uint64_t unfinished = 0;

    if (!coverage->start)
        strings_add(&coverage->faults, "Not recorded from launch: the session's start is absent, "
                                       "and with it the engine, workspace and environment.");
    else if (event_field_number(coverage->start, FIELD_PARTIAL))
        strings_add(&coverage->faults,
                    "Not recorded from launch: picket was attached to running processes. What they "
                    "did before is absent, and what they held open stayed usable.");
    if (!coverage->stop)
        strings_add(&coverage->faults,
                    "No end is recorded: the session still runs, or the record stops early.");
    if (text_equal(reason, text_of("reboot")) || text_equal(reason, text_of("unloaded")))
        strings_add(&coverage->faults, "The session was lost in a reboot or an unload, with any "
                                       "events that still waited in the kernel.");
    for (size_t at = 0; (entry = table_next(&coverage->tracks, &at));) {
        const struct track *track = entry->value;

        coverage->missing += track->highest - MIN_OF(track->accounted, track->highest);
        unfinished += entry->key != coverage->session && !(track->started && track->stopped);
    }
    add_counted(&coverage->faults, unfinished, "nested session", "without a start or an end.");
}

static void check_numbers(struct coverage *coverage)
{
    uint64_t counted =
        coverage->stop ? event_field_number(coverage->stop, FIELD_COUNTERS_EVENTS) : 0;
    AUTO_BUF struct buf lost = {0};

    /* The stop event's count also covers a nested session that is absent as a whole. */
    if (!coverage->lost && counted >= coverage->events)
        coverage->missing = MAX_OF(coverage->missing, counted + 1 - coverage->events);
    buf_puts(&lost, "lost while recording (");
    for (size_t i = 0; i < coverage->loss_reasons.count; i++)
        buf_printf(&lost, "%s%s", i ? ", " : "", coverage->loss_reasons.items[i]);
    buf_puts(&lost, ").");
    add_counted(&coverage->faults, coverage->lost, "event", buf_string(&lost));
    add_counted(&coverage->faults, coverage->missing, "event",
                "missing from this copy: filtered out, expired, damaged or removed.");
    add_counted(&coverage->faults, coverage->untracked, "event",
                "in more nested sessions than can be checked for holes.");
}

void coverage_finish(struct coverage *coverage, const struct source_notes *notes)
{
    check_ends(coverage);
    check_numbers(coverage);
    if (notes->damaged) {
        AUTO_FREE char *rest =
            xasprintf("of the source could not be read. The first: %s", notes->first.message);

        add_counted(&coverage->faults, notes->damaged, "part", rest);
    }
    if (notes->torn)
        strings_add(&coverage->faults, "The source is cut off at its end.");
    add_counted(&coverage->gaps, coverage->cut, "event", "with a path or arguments cut short");
    add_counted(&coverage->gaps, coverage->unknown, "command", "whose arguments could not be read");
}

struct text coverage_start_text(const struct coverage *coverage, enum field_id id)
{
    return coverage->start ? event_field_text(coverage->start, id) : text_of(NULL);
}

void coverage_ending(struct buf *out, const struct coverage *coverage)
{
    if (coverage->has_status)
        describe_action(out, &(struct event){.type = EVENT_EXIT, .status = coverage->status});
    else if (coverage->stop)
        display_text(out, event_field_text(coverage->stop, FIELD_REASON));
}

void coverage_free(struct coverage *coverage)
{
    free(coverage->identity);
    free(coverage->start);
    free(coverage->stop);
    table_free_values(&coverage->tracks);
    strings_free(&coverage->faults);
    strings_free(&coverage->gaps);
    strings_free(&coverage->notes);
    strings_free(&coverage->loss_reasons);
}
