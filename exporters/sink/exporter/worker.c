#include "exporters/sink/exporter/worker.h"

#include <inttypes.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "event/names.h"
#include "exporters/format/encoder.h"
#include "exporters/sink/exporter/channel.h"
#include "exporters/sink/exporter/file.h"
#include "exporters/sink/exporter/kafka.h"
#include "exporters/sink/exporter/segments.h"
#include "exporters/sink/exporter/stream.h"
#include "journal/reader.h"

#define WHY_RETENTION "they left the journal before they were sent"

enum {
    SAVE_EVERY_MS = 1000,
    FREE_BUFFERS_AFTER_MS = 3000,
    PAUSE_LEAST_MS = 50,
    PAUSE_MOST_MS = 2000,
};

static transport_opener *const openers[] = {
    [SINK_FILE] = file_transport_open,
    [SINK_STDOUT] = stream_transport_open,
    [SINK_DESCRIPTOR] = stream_transport_open,
    [SINK_KAFKA] = kafka_transport_open,
};
_Static_assert(ARRAY_SIZE(openers) == SINK_KIND_COUNT, "each kind of sink needs a transport");

struct sink_worker {
    int channel;
    struct transport *transport;
    const struct encoder *encoder;
    struct journal_filter filter;
    struct event_session host; /* the session of the loss events that the sink itself makes */
    uint64_t loss_sequence;

    struct scanner scanner;
    struct decoded block;
    struct actor_cache actor;
    struct batch batch;
    struct journal_position position; /* all before it is delivered, or in the batch */
    uint64_t unstored, unstored_end;  /* the next to put in the batch, and the end of the order */

    struct sink_report report, last_told;
    struct error error;   /* why the report's state is not SINK_BEHIND */
    uint64_t saved_block; /* the position in the cursor */
    uint64_t save_at, free_buffers_at;
};

static void tell(struct sink_worker *worker, enum request_kind kind)
{
    if (kind == TELL_PROGRESS)
        worker->last_told = worker->report;
    channel_tell(
        worker->channel,
        &(struct sink_request){.kind = kind, .report = worker->report, .error = worker->error});
}

static void report_failure(struct sink_worker *worker, enum sink_state state,
                           const struct error *error)
{
    worker->report.state = state;
    worker->error = *error;
    tell(worker, TELL_PROGRESS);
}

/* Each report wakes the collector, so a higher count of lines alone waits for the block's end. */
static void tell_if_news(struct sink_worker *worker)
{
    struct sink_report known = worker->last_told;

    known.progress.lines = worker->report.progress.lines;
    if (memcmp(&known, &worker->report, sizeof(known)) != 0)
        tell(worker, TELL_PROGRESS);
}

/* Serves a request to reopen. Returns false if the sink is to stop. */
static bool ask_for_order(struct sink_worker *worker, enum request_kind kind, uint64_t wait_ms,
                          struct sink_order *out)
{
    AUTO_BUF struct buf answer = {0};

    if (channel_ask(worker->channel, &(struct sink_request){.kind = kind, .number = wait_ms},
                    &answer, NULL) < 0)
        return false;
    memcpy(out, answer.data, sizeof(*out));
    if (out->reopen && worker->transport->reopen)
        worker->transport->reopen(worker->transport);
    return true;
}

/* Doubles the pause for the next time. Returns false if the sink is to stop. */
static bool pause_after_failure(struct sink_worker *worker, unsigned *pause_ms)
{
    struct sink_order order;
    unsigned wait_ms = *pause_ms;

    *pause_ms = MIN_OF(2 * wait_ms, (unsigned)PAUSE_MOST_MS);
    return ask_for_order(worker, ASK_PAUSE, wait_ms, &order);
}

static void add_line(struct sink_worker *worker, const struct event *event)
{
    struct batch *batch = &worker->batch;

    if (worker->encoder->encode_cached)
        worker->encoder->encode_cached(&batch->text, event, &worker->actor);
    else
        worker->encoder->encode(&batch->text, event);
    buf_putc(&batch->text, '\n');
    *ARRAY_PUSH(batch->lines, batch->count) =
        (struct batch_line){batch->text.size, event->session->id, event_rank(event) >= RANK_DENIAL};
}

static void add_if_wanted(struct sink_worker *worker, const struct event *event)
{
    if (event->type == EVENT_LOSS || event->type == EVENT_CHECKPOINT ||
        journal_filter_takes(&worker->filter, event))
        add_line(worker, event);
}

static void add_loss(struct sink_worker *worker, const char *reason, uint64_t count,
                     const char *why)
{
    AUTO_FREE char *message = xasprintf("%s%" PRIu64 " events lost to this sink: %s",
                                        worker->filter.session ? "up to " : "", count, why);
    const struct event_field field = field_text(FIELD_GAP_REASON, text_of(reason));

    add_line(worker, &(struct event){.type = EVENT_LOSS,
                                     .session = &worker->host,
                                     .sequence = ++worker->loss_sequence,
                                     .time = clock_ns(CLOCK_REALTIME),
                                     .severity = 4,
                                     .count = count,
                                     .message = text_of(message),
                                     .fields = &field,
                                     .field_count = 1});
    worker->report.lost += count;
}

/* Adds the events that the journal had no room for, and that belong before the present position. */
static int add_unstored(struct sink_worker *worker)
{
    for (; worker->unstored < worker->unstored_end; worker->unstored++) {
        const struct sink_request request = {.kind = ASK_UNSTORED,
                                             .number = worker->unstored,
                                             .report.progress.position = worker->position};
        CLEANUP(decoded_free) struct decoded events = {0};
        AUTO_BUF struct buf answer = {0};
        struct part_entry entry;
        int r = channel_ask(worker->channel, &request, &answer, NULL);

        if (r <= 0)
            return r;
        memcpy(&entry, answer.data, sizeof(entry));
        if (decode_raw_part(
                &events, &entry,
                (struct text){answer.data + sizeof(entry), answer.size - sizeof(entry)}) == 0)
            add_if_wanted(worker, &events.events[0].event);
        worker->actor.process = NULL;
    }
    return 0;
}

static bool is_unsaved(const struct sink_worker *worker)
{
    return worker->saved_block != worker->report.progress.position.block;
}

static void save_cursor(struct sink_worker *worker)
{
    if (!is_unsaved(worker))
        return;
    if (worker->transport->sync)
        worker->transport->sync(worker->transport);
    tell(worker, TELL_DURABLE);
    worker->saved_block = worker->report.progress.position.block;
    worker->save_at = clock_ms() + SAVE_EVERY_MS;
}

/* Tries until the batch is delivered, the sink is stopped, or the failure is final. */
static int deliver(struct sink_worker *worker)
{
    struct batch *batch = &worker->batch;
    unsigned pause_ms = PAUSE_LEAST_MS;
    struct error error = {0};

    while (batch->done < batch->count) {
        int r = worker->transport->deliver(worker->transport, batch, &error);

        if (r == 0)
            break;
        /* If the loss event is itself too large it is tried again, or each would cause the next. */
        if (r == -EMSGSIZE && batch->lines[batch->done].session != worker->host.id) {
            batch->done++;
            add_loss(worker, "too_large", 1, error.message);
            continue;
        }
        save_cursor(worker);
        scanner_release(&worker->scanner);
        report_failure(worker, r == -EPIPE ? SINK_FAILED : SINK_FAILING, &error);
        if (r == -EPIPE || !pause_after_failure(worker, &pause_ms))
            return r;
    }
    return 0;
}

static int flush(struct sink_worker *worker)
{
    struct sink_report *report = &worker->report;
    struct batch *batch = &worker->batch;
    int r;

    /* The delivery may block, and the collector should know meanwhile how old the batch is. */
    if (batch->count)
        tell_if_news(worker);
    if ((r = deliver(worker)) < 0)
        return r;
    report->progress = (struct sink_progress){.position = worker->position,
                                              .lines = report->progress.lines + batch->count,
                                              .lost = report->lost,
                                              .unstored = worker->unstored};
    batch->text.size = batch->count = batch->done = 0;
    report->oldest_time = worker->scanner.header.written;
    report->state = SINK_BEHIND;
    worker->error = (struct error){0};
    tell_if_news(worker);
    if (clock_ms() >= worker->save_at)
        save_cursor(worker);
    return 0;
}

static bool wants_part(const struct sink_worker *worker, uint32_t part)
{
    const struct part_entry *entry = &worker->scanner.parts[part];

    if (part_has(entry, EVENT_LOSS) || part_has(entry, EVENT_CHECKPOINT))
        return !worker->filter.session || part_within(entry, worker->filter.session);
    return filter_wants_part(&worker->filter, &worker->scanner, part);
}

static int send_block(struct sink_worker *worker)
{
    struct scanner *scanner = &worker->scanner;
    struct error error;
    uint64_t dropped = 0;
    int r = 0;

    decoded_clear(&worker->block);
    worker->report.read = scanner->next.events;
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (!scanner_holds(scanner, i))
            dropped += scanner->parts[i].count;
        else if (wants_part(worker, i) && scanner_decode(scanner, i, &worker->block, &error) < 0)
            add_loss(worker, "damaged", scanner->parts[i].count, error.message);
    }
    if (dropped)
        add_loss(worker, "retention", dropped, WHY_RETENTION);
    decoded_merge(&worker->block);
    for (size_t i = 0; r == 0 && i < worker->block.count; i++) {
        add_if_wanted(worker, &worker->block.events[i].event);
        if (worker->batch.text.size >= worker->transport->batch_bytes)
            r = flush(worker);
    }
    worker->actor.process = NULL;
    if (r == 0)
        worker->position = scanner->next;
    return r;
}

/* Moves the position to `to`. If the scanner has passed over events, their loss is announced. */
static void skip_to(struct sink_worker *worker, const struct journal_position *to,
                    const struct error *damage)
{
    const struct journal_position from = worker->position;
    bool removed = (from.block < to->segment && to->block == to->segment) ||
                   to->block <= worker->scanner.thinned_until;

    worker->report.read = to->events;
    if (to->events > from.events)
        add_loss(worker, removed ? "retention" : "damaged", to->events - from.events,
                 removed ? WHY_RETENTION : damage->message);
    worker->position = *to;
    /* Otherwise the collector would count it as a loss if retention took the segment before. */
    if (to->segment != from.segment)
        tell(worker, TELL_PROGRESS);
}

static int send_until(struct sink_worker *worker, const struct journal_position *end)
{
    struct error damage = {"the journal is damaged"}, error;
    unsigned pause_ms = PAUSE_LEAST_MS;
    int r = 0;

    while (r >= 0 && worker->position.block < end->block) {
        if (channel_is_closed(worker->channel))
            return -ECANCELED;
        r = scanner_next(&worker->scanner, &error);
        if (r > 0) {
            if (!worker->batch.count)
                worker->report.oldest_time = worker->scanner.header.written;
            skip_to(worker, &worker->scanner.at, &damage);
            r = add_unstored(worker) ?: send_block(worker);
        } else if (r == 0) {
            skip_to(worker, end, &damage);
            scanner_seek(&worker->scanner, end);
        } else if (r == -EBADMSG) {
            damage = error;
            r = 0;
        } else {
            report_failure(worker, SINK_FAILING, &error);
            r = pause_after_failure(worker, &pause_ms) ? 0 : r;
        }
    }
    return r < 0 ? r : add_unstored(worker) ?: flush(worker);
}

static int carry_out(struct sink_worker *worker, const struct sink_order *order)
{
    int r;

    if (order->resume) {
        worker->position = segments_resume(&worker->scanner, &order->from);
        worker->saved_block = worker->position.block;
    } else if (order->from.block >= worker->position.block) {
        scanner_seek(&worker->scanner, &order->from);
        worker->position = order->from;
    }
    worker->report.progress.position = worker->position;
    worker->report.read = worker->position.events;
    worker->report.oldest_time = 0;
    worker->unstored_end = order->unstored_end;
    r = send_until(worker, &order->to);
    decoded_clear(&worker->block);
    worker->free_buffers_at = clock_ms() + FREE_BUFFERS_AFTER_MS;
    return r;
}

/* The buffers are as large as the largest block was, and most sinks are quiet most of the time. */
static void free_buffers(struct sink_worker *worker)
{
    decoded_free(&worker->block);
    buf_free(&worker->scanner.window);
    buf_free(&worker->actor.text);
    buf_free(&worker->batch.text);
    free(take_ptr(worker->batch.lines));
    worker->free_buffers_at = 0;
}

static void use_idle_time(struct sink_worker *worker)
{
    if (clock_ms() >= worker->save_at)
        save_cursor(worker);
    if (worker->free_buffers_at && clock_ms() >= worker->free_buffers_at)
        free_buffers(worker);
    if (worker->transport->idle)
        worker->transport->idle(worker->transport);
}

static void follow_journal(struct sink_worker *worker)
{
    for (;;) {
        bool has_chores = is_unsaved(worker) || worker->free_buffers_at || worker->transport->idle;
        struct sink_order order;

        if (!ask_for_order(worker, ASK_ORDER, has_chores ? SAVE_EVERY_MS : UINT64_MAX, &order))
            return;
        if (!order.deliver)
            use_idle_time(worker);
        else if (carry_out(worker, &order) < 0)
            return;
    }
}

static int prepare(struct sink_worker *worker, const struct sink_setup *setup, struct error *error)
{
    const struct sink_options *options = &setup->options;

    worker->filter = (struct journal_filter){
        .session = options->session, .types = options->types, .severity = options->severity};
    worker->host = setup->host;
    worker->host.id = session_id_random();
    worker->host.ancestors[0] = options->session;
    worker->position = setup->progress.position;
    worker->unstored = setup->progress.unstored;
    worker->saved_block = setup->progress.position.block;
    worker->report = (struct sink_report){
        .progress = setup->progress, .state = SINK_BEHIND, .lost = setup->progress.lost};
    segments_open_scanner(&worker->scanner, setup->journal_path, &worker->channel);
    return encoder_find(options->format, &worker->encoder, error)
               ?: openers[options->kind](setup, worker->channel, &worker->transport, error);
}

void sink_worker_run(int channel)
{
    struct sink_worker worker = {.channel = channel, .scanner = SCANNER_INIT};
    struct sink_request refusal = {.kind = TELL_REFUSED};
    AUTO_BUF struct buf packed = {0};
    CLEANUP(sink_setup_free) struct sink_setup setup = {0};
    int r =
        channel_ask(channel, &(struct sink_request){.kind = ASK_SETUP}, &packed, &refusal.error);

    if (r == 0 && !sink_setup_unpack((struct text){packed.data, packed.size}, &setup))
        r = error_set(&refusal.error, EBADMSG, "the exporter cannot read the sink's options");
    if (r == 0)
        r = prepare(&worker, &setup, &refusal.error);
    if (r != 0) {
        refusal.number = (uint64_t)-r;
        channel_tell(channel, &refusal);
    } else {
        tell(&worker, TELL_STARTED);
        follow_journal(&worker);
        save_cursor(&worker);
        worker.transport->close(worker.transport);
    }
    free_buffers(&worker);
    scanner_close(&worker.scanner);
}
