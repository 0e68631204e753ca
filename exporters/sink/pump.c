/* A sink's thread: blocks to batches of lines, batches to the transport, and then the cursor. */
#include "exporters/sink/pump.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "event/names.h"
#include "journal/select.h"

#define WHY_RETENTION "they left the journal before they were sent"
#define SAVE_EVERY NS_PER_SECOND
#define SHED_AFTER (3 * NS_PER_SECOND)
#define PAUSE_LEAST (50 * NS_PER_MS)
#define PAUSE_MOST (2 * NS_PER_SECOND)

/* With the lock held. */
static void notify(struct sink *sink)
{
    pthread_cond_broadcast(&sink->changed);
    if (sink->notify_fd > 0)
        eventfd_write(sink->notify_fd, 1);
}

static void set_failure(struct sink *sink, enum sink_state state, const struct error *error)
{
    HOLD(&sink->lock);
    bool changed = sink->status.state != state;

    sink->status.state = state;
    sink->status.error = error ? *error : (struct error){0};
    if (changed)
        notify(sink);
}

/* Gives false if the sink is to stop. */
static bool pause_after_failure(struct sink *sink, uint64_t *pause)
{
    HOLD(&sink->lock);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + *pause;

    *pause = MIN_OF(*pause * 2, PAUSE_MOST);
    while (!sink->stopping && !sink->reopen && sink_wait(sink, deadline))
        continue;
    return !sink->stopping;
}

static void add_line(struct sink *sink, struct fragments *known, const struct event *event)
{
    struct batch *batch = &sink->batch;

    if (sink->encoder->encode_with)
        sink->encoder->encode_with(&batch->text, known, event);
    else
        sink->encoder->encode(&batch->text, event);
    buf_putc(&batch->text, '\n');
    *ARRAY_PUSH(batch->lines, batch->count) =
        (struct batch_line){batch->text.size, event->session->id, event_rank(event) >= RANK_DENIAL};
}

/* Call it before add_gap(), so that sink_status() counts no loss twice. */
static void note_taken(struct sink *sink, uint64_t events)
{
    HOLD(&sink->lock);
    sink->taken = events;
}

static void add_gap(struct sink *sink, const char *reason, uint64_t count, const char *why)
{
    AUTO_FREE char *message = xasprintf("%s%" PRIu64 " events lost to this sink: %s",
                                        sink->filter.session ? "up to " : "", count, why);
    const struct event_field field = field_text("gap.reason", text_of(reason));

    add_line(sink, NULL,
             &(struct event){.type = EVENT_LOSS,
                             .session = sink->host,
                             .sequence = ++sink->gaps,
                             .time = clock_ns(CLOCK_REALTIME),
                             .severity = 4,
                             .count = count,
                             .message = text_of(message),
                             .fields = &field,
                             .field_count = 1});
    HOLD(&sink->lock);
    sink->status.lost += count;
}

static void serve_reopen(struct sink *sink)
{
    if (atomic_exchange(&sink->reopen, false) && sink->transport->reopen)
        sink->transport->reopen(sink->transport);
}

static bool is_unsaved(const struct sink *sink)
{
    return sink->cursor.fd >= 0 && sink->cursor.position.block != sink->delivered.block;
}

static void save_cursor(struct sink *sink)
{
    if (!is_unsaved(sink))
        return;
    if (sink->transport->sync)
        sink->transport->sync(sink->transport);
    cursor_save(&sink->cursor, &sink->delivered);
    sink->save_due = clock_ns(CLOCK_MONOTONIC) + SAVE_EVERY;
}

static int deliver(struct sink *sink)
{
    struct batch *batch = &sink->batch;
    uint64_t pause = PAUSE_LEAST;
    struct error error = {0};

    while (batch->done < batch->count) {
        int r;

        serve_reopen(sink);
        if ((r = sink->transport->deliver(sink->transport, batch, &error)) == 0)
            break;
        /* A gap that is itself too large is tried again, or each would beget the next. */
        if (r == -EMSGSIZE && batch->lines[batch->done].session != sink->host->id) {
            batch->done++;
            add_gap(sink, "too_large", 1, error.message);
            continue;
        }
        save_cursor(sink);
        scanner_let_go(&sink->scanner);
        set_failure(sink, r == -EPIPE ? SINK_FAILED : SINK_FAILING, &error);
        if (r == -EPIPE || !pause_after_failure(sink, &pause))
            return r;
    }
    set_failure(sink, SINK_BEHIND, NULL);
    return 0;
}

static int flush(struct sink *sink)
{
    struct batch *batch = &sink->batch;
    int r = deliver(sink);

    if (r < 0)
        return r;
    sink->delivered = sink->position;
    if (clock_ns(CLOCK_MONOTONIC) >= sink->save_due)
        save_cursor(sink);
    HOLD(&sink->lock);
    sink->status.delivered += batch->count;
    sink->passed = sink->position.events;
    if (sink->scanner.header.written)
        sink->busy_since = sink->scanner.header.written;
    batch->text.size = batch->count = batch->done = 0;
    return 0;
}

static bool takes(const struct sink *sink, const struct event *event)
{
    return event->type == EVENT_LOSS || event->type == EVENT_CHECKPOINT ||
           journal_filter_takes(&sink->filter, event);
}

static bool wants(const struct sink *sink, uint32_t part)
{
    const struct part_entry *entry = &sink->scanner.parts[part];

    if (part_has(entry, EVENT_LOSS) || part_has(entry, EVENT_CHECKPOINT))
        return !sink->filter.session || part_within(entry, sink->filter.session);
    return filter_wants_part(&sink->filter, &sink->scanner, part);
}

static int pass_block(struct sink *sink)
{
    CLEANUP(fragments_free_p) struct fragments *known = fragments_new();
    struct scanner *scanner = &sink->scanner;
    struct error error;
    uint64_t dropped = 0;
    int r = 0;

    decoded_clear(&sink->block);
    note_taken(sink, scanner->next.events);
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (!scanner_holds(scanner, i))
            dropped += scanner->parts[i].count;
        else if (wants(sink, i) && scanner_decode(scanner, i, &sink->block, &error) < 0)
            add_gap(sink, "damaged", scanner->parts[i].count, error.message);
    }
    if (dropped)
        add_gap(sink, "retention", dropped, WHY_RETENTION);
    decoded_merge(&sink->block);
    for (size_t i = 0; r == 0 && i < sink->block.count; i++) {
        if (takes(sink, &sink->block.events[i].event))
            add_line(sink, known, &sink->block.events[i].event);
        if (sink->batch.text.size >= sink->transport->batch_bytes)
            r = flush(sink);
    }
    if (r == 0)
        sink->position = scanner->next;
    return r;
}

static void announce_skip(struct sink *sink, const struct journal_position *to,
                          const struct error *damage)
{
    bool removed = (sink->position.block < to->segment && to->block == to->segment) ||
                   to->block <= sink->scanner.thinned_until;

    note_taken(sink, to->events);
    if (to->events > sink->position.events)
        add_gap(sink, removed ? "retention" : "damaged", to->events - sink->position.events,
                removed ? WHY_RETENTION : damage->message);
    sink->position = *to;
}

/* Adds those that belong before the sink's position. */
static void add_unstored(struct sink *sink)
{
    HOLD(&sink->lock);
    size_t done = 0;

    for (; done < sink->unstored_count && sink->unstored[done].block <= sink->position.block;
         done++) {
        if (takes(sink, sink->unstored[done].event))
            add_line(sink, NULL, sink->unstored[done].event);
        free(sink->unstored[done].event);
    }
    sink->unstored_count -= done;
    if (done)
        memmove(sink->unstored, sink->unstored + done,
                sink->unstored_count * sizeof(*sink->unstored));
}

static void note_oldest(struct sink *sink)
{
    HOLD(&sink->lock);
    sink->busy_since = sink->scanner.header.written;
}

static int pass_until(struct sink *sink, const struct journal_position *end)
{
    struct error damage = {"the journal is damaged"}, error;
    uint64_t pause = PAUSE_LEAST;
    int r = 0;

    while (r >= 0 && sink->position.block < end->block) {
        if (sink->stopping)
            return -ECANCELED;
        r = scanner_next(&sink->scanner, &error);
        if (r > 0) {
            if (!sink->batch.count)
                note_oldest(sink);
            announce_skip(sink, &sink->scanner.at, &damage);
            add_unstored(sink);
            r = pass_block(sink);
        } else if (r == 0) {
            announce_skip(sink, end, &damage);
            scanner_seek(&sink->scanner, end);
        } else if (r == -EBADMSG) {
            damage = error;
            r = 0;
        } else {
            set_failure(sink, SINK_FAILING, &error);
            r = pause_after_failure(sink, &pause) ? 0 : r;
        }
    }
    if (r < 0)
        return r;
    add_unstored(sink);
    return flush(sink);
}

/* Waits a while for blocks, and takes them on. */
static bool take_work(struct sink *sink, struct journal_position *from, struct journal_position *to)
{
    HOLD(&sink->lock);
    bool chores = is_unsaved(sink) || sink->shed_due || sink->transport->idle;

    if (!sink->pending && sink->busy_since) {
        sink->busy_since = 0;
        notify(sink);
    }
    if (!sink->pending && !sink->stopping && !sink->reopen)
        sink_wait(sink, clock_ns(CLOCK_MONOTONIC) + (chores ? 1 : 3600) * SAVE_EVERY);
    if (!sink->pending)
        return false;
    *from = sink->from;
    *to = sink->to;
    sink->pending = false;
    sink->busy_since = sink->pending_since;
    sink->passed = from->events;
    sink->taken = MAX_OF(from->events, sink->resuming ? 0 : sink->position.events);
    return true;
}

/* They are as large as the largest block was, and most sinks are quiet for most of the time. */
static void shed_buffers(struct sink *sink)
{
    decoded_free(&sink->block);
    buf_free(&sink->scanner.window);
    buf_free(&sink->batch.text);
    free(take_ptr(sink->batch.lines));
    sink->shed_due = 0;
}

static int follow(struct sink *sink)
{
    struct journal_position from, to;
    int r = 0;

    while (r == 0 && !sink->stopping) {
        serve_reopen(sink);
        if (!take_work(sink, &from, &to)) {
            if (clock_ns(CLOCK_MONOTONIC) >= sink->save_due)
                save_cursor(sink);
            if (sink->shed_due && clock_ns(CLOCK_MONOTONIC) >= sink->shed_due)
                shed_buffers(sink);
            if (sink->transport->idle)
                sink->transport->idle(sink->transport);
            continue;
        }
        if (sink->resuming) {
            cursor_seek(&sink->cursor, &sink->scanner);
            sink->position = sink->delivered = sink->cursor.position;
        } else if (from.block >= sink->position.block) {
            scanner_seek(&sink->scanner, &from);
            sink->position = from;
        }
        sink->resuming = false;
        r = pass_until(sink, &to);
        decoded_clear(&sink->block);
        sink->shed_due = clock_ns(CLOCK_MONOTONIC) + SHED_AFTER;
    }
    return r;
}

void *pump_run(void *argument)
{
    struct sink *sink = argument;
    struct error error;

    if (sink->transport->start && sink->transport->start(sink->transport, &error) < 0)
        set_failure(sink, SINK_FAILED, &error);
    else
        follow(sink);
    save_cursor(sink);
    sink->transport->close(sink->transport);
    sink->transport = NULL;
    sink_release(sink);
    return NULL;
}
