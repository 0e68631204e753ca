/* A sink as the writer's thread sees it. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "event/names.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_parts.h"
#include "exporters/sink/pump.h"

#define STOP_GRACE NS_PER_SECOND

enum {
    /* An event may join that many unstored ones for each step of its rank. */
    UNSTORED_PER_RANK = 1024,
};

static const struct {
    const char *name;
    uint32_t class;
} class_names[] = {
    {"file", CLASS_FILE},       {"process", CLASS_PROCESS}, {"finding", CLASS_FINDING},
    {"network", CLASS_NETWORK}, {"dns", CLASS_DNS},         {"lifecycle", CLASS_LIFECYCLE},
    {"api", CLASS_API},         {"error", CLASS_ERROR},
};

int sink_parse_class(const char *name, uint32_t *types, struct error *error)
{
    AUTO_BUF struct buf known = {0};

    for (size_t i = 0; i < ARRAY_SIZE(class_names); i++) {
        AUTO_FREE char *number = xasprintf("%u", class_names[i].class);

        buf_printf(&known, "%s%s (%s)", i ? ", " : "", class_names[i].name, number);
        if (strcasecmp(name, class_names[i].name) != 0 && strcmp(name, number) != 0)
            continue;
        for (enum event_type type = EVENT_EXEC; type <= EVENT_TYPE_LAST; type++)
            *types |= (uint32_t)(ocsf_class(type) == class_names[i].class) << type;
        return 0;
    }
    return error_set(error, EINVAL, "there is no class '%s'; there are %s", name,
                     buf_string(&known));
}

static struct timespec as_timespec(uint64_t time)
{
    return (struct timespec){(time_t)(time / NS_PER_SECOND), (long)(time % NS_PER_SECOND)};
}

bool sink_wait(struct sink *sink, uint64_t deadline)
{
    struct timespec until = as_timespec(deadline);

    return pthread_cond_clockwait(&sink->changed, &sink->lock, CLOCK_MONOTONIC, &until) == 0;
}

static void on_written(struct journal_watch *watch, const struct journal_position *at,
                       const struct journal_position *after)
{
    struct sink *sink = (struct sink *)watch;
    HOLD(&sink->lock);

    if (!sink->pending) {
        sink->from = *at;
        sink->pending_since = clock_ns(CLOCK_REALTIME);
    }
    sink->pending = true;
    sink->to = *after;
    pthread_cond_broadcast(&sink->changed);
}

static bool hold_unstored(struct sink *sink, const struct event *event, uint64_t block)
{
    HOLD(&sink->lock);

    if (sink->unstored_count >= (size_t)UNSTORED_PER_RANK * (event_rank(event) + 1))
        return false;
    *ARRAY_PUSH(sink->unstored, sink->unstored_count) = (struct unstored){block, event_copy(event)};
    return true;
}

/* The journal counts it as lost either way. */
static void on_unstored(struct journal_watch *watch, const struct event *event,
                        const struct journal_position *end)
{
    if ((!watch->session || session_within(event->session, watch->session)) &&
        hold_unstored((struct sink *)watch, event, end->block))
        on_written(watch, end, end);
}

void sink_release(struct sink *sink)
{
    if (--sink->owners > 0)
        return;
    if (sink->transport) {
        sink->transport->stopping = NULL;
        sink->transport->close(sink->transport);
    }
    close_fd(&sink->cursor.fd);
    scanner_close(&sink->scanner);
    decoded_free(&sink->block);
    buf_free(&sink->batch.text);
    free(sink->batch.lines);
    while (sink->unstored_count)
        free(sink->unstored[--sink->unstored_count].event);
    free(sink->unstored);
    free(sink->host);
    pthread_cond_destroy(&sink->changed);
    pthread_mutex_destroy(&sink->lock);
    free(sink);
}
DEFINE_CLEANUP(struct sink *, sink_release)

static int open_transport(struct sink *sink, const struct sink_options *options,
                          struct error *error)
{
    if (options->kind == SINK_FILE)
        return file_transport_open(options, &sink->transport, error);
    if (options->kind == SINK_KAFKA)
        return kafka_transport_open(&options->kafka, &sink->transport, error);
    sink->transport = stream_transport_open(options);
    return 0;
}

static struct sink *sink_new(struct journal *journal, const struct sink_options *options)
{
    struct event_session host = *journal_view(journal).host;
    struct sink *sink = xcalloc(1, sizeof(*sink));

    host.id = session_id_random();
    host.ancestors[0] = options->session;
    *sink = (struct sink){
        .watch = {.session = options->session, .written = on_written, .unstored = on_unstored},
        .journal = journal,
        .owners = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .status.state = SINK_BEHIND,
        .filter = {.session = options->session,
                   .types = options->types,
                   .severity = options->severity},
        .scanner = SCANNER_INIT,
        .cursor.fd = -1,
        .host = event_session_copy(&host),
    };
    return sink;
}

int sink_start(struct journal *journal, const struct sink_options *options, struct sink **out,
               struct error *error)
{
    CLEANUP(sink_release_p) struct sink *sink = sink_new(journal, options);
    const struct journal_view view = journal_view(journal);
    int r;

    if ((r = encoder_find(options->format, &sink->encoder, error)) < 0 ||
        (r = scanner_open(&sink->scanner, view.state, error)) < 0 ||
        (r = open_transport(sink, options, error)) < 0 ||
        (r = cursor_open(&sink->cursor, &view, options->name, error)) < 0)
        return r;
    sink->transport->stopping = &sink->stopping;
    sink->delivered = sink->cursor.position;
    sink->resuming = memcmp(sink->cursor.position.previous, view.end.previous, HASH_SIZE) != 0;
    if (sink->resuming)
        on_written(&sink->watch, &sink->cursor.position, &view.end);
    sink->notify_fd = options->notify_fd;
    sink->owners++;
    if ((r = thread_start(&sink->thread, pump_run, sink)) < 0) {
        sink->owners--;
        return error_errno(error, r, "cannot start a sink's thread");
    }
    journal_watch(journal, &sink->watch);
    *out = take_ptr(sink);
    return 0;
}

/* With the lock held. */
static enum sink_state state_of(const struct sink *sink)
{
    if (sink->status.state == SINK_BEHIND && !sink->pending && !sink->busy_since)
        return SINK_CAUGHT_UP;
    return sink->status.state;
}

void sink_status(struct sink *sink, struct sink_status *out)
{
    HOLD(&sink->lock);
    uint64_t now = clock_ns(CLOCK_REALTIME);
    uint64_t since = sink->busy_since ? sink->busy_since : sink->pending_since;
    uint64_t passed = sink->busy_since ? sink->passed : sink->from.events;

    *out = sink->status;
    out->state = state_of(sink);
    /* The thread finds a loss only when it gets there, which a sink that is down does not. */
    if (out->state != SINK_CAUGHT_UP && !sink->watch.session)
        out->lost +=
            journal_events_gone(sink->journal, sink->busy_since ? sink->taken : sink->from.events,
                                out->state >= SINK_FAILING);
    out->lost = sink->most_lost = MAX_OF(sink->most_lost, out->lost);
    if (out->state != SINK_CAUGHT_UP && sink->to.events > passed) {
        out->backlog = sink->to.events - passed;
        out->backlog_age = now > since ? now - since : 0;
    }
}

void sink_reopen(struct sink *sink)
{
    HOLD(&sink->lock);
    sink->reopen = true;
    pthread_cond_broadcast(&sink->changed);
}

int sink_restore_cursor(struct sink *sink, const char *name, struct error *error)
{
    return cursor_restore(&sink->cursor, name, error);
}

static void ask_to_stop(struct sink *sink, unsigned wait_ms)
{
    HOLD(&sink->lock);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + wait_ms * NS_PER_MS;

    while (wait_ms && state_of(sink) != SINK_CAUGHT_UP && state_of(sink) != SINK_FAILED &&
           sink_wait(sink, deadline))
        continue;
    sink->stopping = true;
    sink->notify_fd = 0;
    pthread_cond_broadcast(&sink->changed);
}

void sink_stop(struct sink *sink, unsigned wait_ms)
{
    struct timespec until;

    if (!sink)
        return;
    journal_unwatch(sink->journal, &sink->watch);
    ask_to_stop(sink, wait_ms);
    until = as_timespec(clock_ns(CLOCK_REALTIME) + (wait_ms ? STOP_GRACE : 0));
    if (pthread_timedjoin_np(sink->thread, NULL, &until) != 0)
        pthread_detach(sink->thread);
    sink_release(sink);
}
