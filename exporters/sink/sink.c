/*
 * Each sink has a thread in the collector, its proxy. The proxy answers the requests of the sink's
 * worker in the exporter, and gets a new worker when that one is gone. It trusts nothing that the
 * worker sends. Whatever may block on the exporter or on a sink's files happens in the proxy, and
 * so delays only this sink.
 */
#include "exporters/sink/sink.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/thread.h"
#include "exporters/format/encoder.h"
#include "exporters/format/ocsf.h"
#include "exporters/sink/cursor.h"
#include "exporters/sink/files.h"
#include "exporters/sink/kafka_files.h"
#include "exporters/sink/queue.h"
#include "exporters/sink/supervisor.h"
#include "exporters/sink/timeout.h"

enum {
    STOP_GRACE_MS = 1000, /* for the worker to flush its file and report its last position */
    RECONNECT_MS = 50,
    RETRY_REFUSED_MS = 2000,
    /* A short outage stays in the status long enough for a check each second to see it. */
    OUTAGE_SHOWN_MS = 2000,
    /* `picket run` gives up on a log that is failing, so a log's short outage is not shown. */
    LOG_OUTAGE_HIDDEN_MS = 5000,
};

/* Why a worker's connection has ended. */
enum ending {
    ENDING_NONE,
    ENDING_FINAL,   /* the sink was stopped, or has given up */
    ENDING_REFUSED, /* the worker could not start, and has said why */
    ENDING_BROKEN,  /* the exporter has died, or has sent garbage */
};

struct sink {
    /* These two belong to the thread that writes the journal. */
    struct journal_subscriber subscriber;
    struct journal *journal;

    pthread_t thread;
    atomic_int owners; /* the caller of sink_start(), and the proxy */
    struct sink_queue *queue;
    struct cursor cursor;
    struct sink_files *files;
    struct buf packed;       /* the bytes that `setup` borrows */
    struct sink_setup setup; /* with the descriptor, which `packed` lacks */

    /* sink_start() waits for the result of the first worker's start. */
    bool awaited;
    sem_t answered;
    int result;
    struct error refusal;

    int socket;
    uint64_t down_since; /* 0 while there is a worker */
};

static bool is_run_log(const struct sink *sink)
{
    return sink->setup.options.kind == SINK_DESCRIPTOR;
}

static void sink_release(struct sink *sink)
{
    if (--sink->owners > 0)
        return;
    sink_queue_free(sink->queue);
    close_fd(&sink->cursor.fd);
    sink_files_free(sink->files);
    sink_setup_free(&sink->setup);
    buf_free(&sink->packed);
    sem_destroy(&sink->answered);
    free(sink);
}
DEFINE_CLEANUP(struct sink *, sink_release)

static void answer_start(struct sink *sink, int result, const struct error *error)
{
    if (!sink->awaited)
        return;
    sink->awaited = false;
    sink->result = result;
    if (error)
        sink->refusal = *error;
    sem_post(&sink->answered);
}

/* Waits for the queue to change, and returns false then. Returns true if `socket` is readable. */
static bool await_change(struct sink *sink, int socket, int timeout_ms)
{
    struct pollfd ready[] = {{socket, POLLIN, 0}, {sink_queue_fd(sink->queue), POLLIN, 0}};
    eventfd_t count;

    if (poll(ready, ARRAY_SIZE(ready), timeout_ms) > 0 && ready[1].revents)
        eventfd_read(ready[1].fd, &count);
    return ready[0].revents;
}

/* Also returns when the queue is closed, or when the worker's end of the socket is. */
static void await_order(struct sink *sink, bool idle, uint64_t wait_ms, struct sink_order *out)
{
    uint64_t deadline = clock_ms() + MIN_OF(wait_ms, (uint64_t)INT32_MAX), now;

    while (!sink_queue_take_order(sink->queue, idle, out) && !sink_queue_is_closed(sink->queue) &&
           (now = clock_ms()) < deadline &&
           !await_change(sink, sink->socket, (int)(deadline - now)))
        continue;
}

static int prepare_answer(struct sink *sink, const struct sink_request *request, struct buf *answer,
                          int *fd, struct error *error)
{
    struct sink_order order;

    switch (request->kind) {
    case ASK_SETUP:
        sink_setup_pack(answer, &sink->setup);
        return 0;
    case ASK_ORDER:
    case ASK_PAUSE:
        await_order(sink, request->kind == ASK_ORDER, request->number, &order);
        buf_append(answer, &order, sizeof(order));
        return 0;
    case ASK_UNSTORED:
        return sink_queue_get_unstored(sink->queue, request->number,
                                       request->report.progress.position.block, answer);
    default:
        return sink_files_serve(sink->files, request, answer, fd, error);
    }
}

/* If the reply cannot be sent, the socket is shut down, and the next read finds that. */
static void reply(struct sink *sink, const struct sink_request *request)
{
    AUTO_BUF struct buf answer = {0};
    AUTO_CLOSE int fd = -1;
    struct error error = {0};
    struct sink_reply header = {.result = prepare_answer(sink, request, &answer, &fd, &error)};

    if (header.result < 0)
        buf_puts(&answer, error.message);
    header.size = answer.size;
    if (sink_queue_is_closed(sink->queue))
        return;
    if (send_with_fds(sink->socket, &header, sizeof(header), &fd, fd >= 0) != sizeof(header) ||
        write_all(sink->socket, answer.data, answer.size) < 0)
        shutdown(sink->socket, SHUT_RDWR);
}

static enum ending serve_request(struct sink *sink, const struct sink_request *request,
                                 struct error *cause)
{
    switch (request->kind) {
    case TELL_STARTED:
        sink->down_since = 0;
        sink_queue_end_outage(sink->queue, is_run_log(sink) ? 0 : OUTAGE_SHOWN_MS);
        answer_start(sink, 0, NULL);
        return ENDING_NONE;
    case TELL_REFUSED:
        *cause = request->error;
        answer_start(sink, error_negative((int)(request->number & 0xfff)), cause);
        return ENDING_REFUSED;
    case TELL_PROGRESS:
        sink_queue_take_report(sink->queue, &request->report, &request->error);
        return request->report.state == SINK_FAILED ? ENDING_FINAL : ENDING_NONE;
    case TELL_DURABLE:
        cursor_save(&sink->cursor, &request->report.progress.position);
        return ENDING_NONE;
    case TELL_LONG_LINE:
        sink->setup.mid_line = request->number;
        return ENDING_NONE;
    default:
        if (!sink_queue_is_closed(sink->queue))
            reply(sink, request);
        return ENDING_NONE;
    }
}

/*
 * To stop the worker, the proxy shuts down its half of the socket. It then reads on, since the
 * worker still reports its last position. recv() drops any descriptor that the worker sends.
 */
static enum ending serve_worker(struct sink *sink, struct error *cause)
{
    enum ending ending = ENDING_NONE;
    struct sink_request request;

    while (ending == ENDING_NONE) {
        bool closed = sink_queue_is_closed(sink->queue);

        if (closed)
            shutdown(sink->socket, SHUT_WR);
        else if (!await_change(sink, sink->socket, -1))
            continue;
        if (TEMP_FAILURE_RETRY(recv(sink->socket, &request, sizeof(request), MSG_WAITALL)) !=
            sizeof(request))
            return closed ? ENDING_FINAL : ENDING_BROKEN;
        request.error.message[sizeof(request.error.message) - 1] = '\0';
        ending = serve_request(sink, &request, cause);
    }
    return ending;
}

static enum ending run_worker(struct sink *sink, struct error *cause)
{
    enum ending ending;

    sink->setup.progress = sink_queue_rewind(sink->queue);
    if ((sink->socket = exporter_connect(cause)) < 0)
        return ENDING_BROKEN;
    if ((ending = serve_worker(sink, cause)) == ENDING_BROKEN)
        exporter_abandon(sink->socket, cause);
    else
        exporter_disconnect(sink->socket);
    return ending;
}

static void sit_out_outage(struct sink *sink, const struct error *cause, unsigned pause_ms)
{
    uint64_t now = clock_ms(), until = now + pause_ms;

    sink->down_since = sink->down_since ?: now;
    if (!is_run_log(sink) || now - sink->down_since >= LOG_OUTAGE_HIDDEN_MS)
        sink_queue_begin_outage(sink->queue, cause);
    for (; now < until && !sink_queue_is_closed(sink->queue); now = clock_ms())
        await_change(sink, -1, (int)(until - now));
}

static void *run_proxy(void *argument)
{
    CLEANUP(sink_release_p) struct sink *sink = argument;
    struct error cause = {0};
    enum ending ending;

    while (!sink_queue_is_closed(sink->queue) &&
           (ending = run_worker(sink, &cause)) != ENDING_FINAL) {
        answer_start(sink, -EIO, &cause);
        sit_out_outage(sink, &cause, ending == ENDING_REFUSED ? RETRY_REFUSED_MS : RECONNECT_MS);
    }
    answer_start(sink, -EIO, &(struct error){"the exporter gave the sink up"});
    /* Closing a user's descriptor can block, so no other thread may be the one to do it. */
    if (is_run_log(sink))
        close(sink->setup.options.descriptor.fd);
    return NULL;
}

/* Packing the options and unpacking them again makes the sink's own copy. */
static int copy_setup(struct sink *sink, const struct journal_view *view,
                      const struct sink_options *options, struct error *error)
{
    const struct kafka_options *kafka = &options->kafka;
    AUTO_FREE char *journal_path = xasprintf("%s/" JOURNAL_FOLDER, view->state);
    AUTO_FREE struct kafka_property *properties =
        xcalloc(kafka->property_count, sizeof(*properties));
    struct sink_setup setup = {
        .options = *options, .journal_path = journal_path, .host = *view->host};
    CLEANUP(strings_free) struct strings secrets = {0};

    for (size_t i = 0; i < kafka->property_count; i++) {
        char *secret;
        int r;

        properties[i] = kafka->properties[i];
        if (!properties[i].file)
            continue;
        if ((r = kafka_read_secret(&properties[i], &secret, error)) < 0)
            return r;
        properties[i].value = *ARRAY_PUSH(secrets.items, secrets.count) = secret;
    }
    setup.options.kafka.properties = properties;
    sink_setup_pack(&sink->packed, &setup);
    sink_setup_unpack((struct text){sink->packed.data, sink->packed.size}, &sink->setup);
    if (options->kind == SINK_DESCRIPTOR) {
        sink->setup.options.descriptor = options->descriptor;
    } else if (options->kind == SINK_STDOUT) {
        sink->setup.options.descriptor.fd = STDOUT_FILENO;
        sink->setup.options.descriptor.uid = geteuid();
    }
    return 0;
}

/* Waits up to `wait_ms` for the proxy. If it has not ended by then, it frees the sink itself. */
static void stop_proxy(struct sink *sink, unsigned wait_ms)
{
    const struct timespec until = timespec_after(CLOCK_REALTIME, wait_ms);

    sink_queue_close(sink->queue);
    if (pthread_timedjoin_np(sink->thread, NULL, &until) != 0)
        pthread_detach(sink->thread);
    sink_release(sink);
}

static void on_written(struct journal_subscriber *subscriber, const struct journal_position *at,
                       const struct journal_position *after)
{
    sink_queue_add_blocks(((struct sink *)subscriber)->queue, at, after);
}

static void on_unstored(struct journal_subscriber *subscriber, const struct event *event,
                        const struct journal_position *end)
{
    if (!subscriber->session || session_within(event->session, subscriber->session))
        sink_queue_add_unstored(((struct sink *)subscriber)->queue, event, end);
}

int sink_start(struct journal *journal, const struct sink_options *options, struct sink **out,
               struct error *error)
{
    CLEANUP(sink_release_p) struct sink *sink = xcalloc(1, sizeof(*sink));
    const struct journal_view view = journal_view(journal);
    bool waits = options->kind != SINK_DESCRIPTOR;
    const struct encoder *encoder;
    struct journal_position start;
    int r;

    *sink = (struct sink){
        .subscriber = {.session = options->session, .written = on_written, .unstored = on_unstored},
        .journal = journal,
        .owners = 1,
        .cursor.fd = -1,
        .awaited = waits,
    };
    sem_init(&sink->answered, 0, 0);
    if ((r = encoder_find(options->format, &encoder, error)) < 0 ||
        (r = copy_setup(sink, &view, options, error)) < 0 ||
        (r = sink_files_open(&sink->setup, &sink->files, error)) < 0 ||
        (r = cursor_open(&sink->cursor, &view, options->name, &start, error)) < 0 ||
        (r = sink_queue_new(&start, &view.end, options->notify_fd, &sink->queue, error)) < 0)
        return r;
    sink->owners++;
    if ((r = thread_start(&sink->thread, run_proxy, sink)) < 0) {
        sink->owners--;
        return error_errno(error, r, "cannot start a sink's thread");
    }
    if (waits)
        TEMP_FAILURE_RETRY(sem_wait(&sink->answered));
    if (waits && sink->result < 0) {
        r = error_set(error, sink->result, "%s", sink->refusal.message);
        stop_proxy(take_ptr(sink), RETRY_REFUSED_MS);
        return r;
    }
    journal_subscribe(journal, &sink->subscriber);
    *out = take_ptr(sink);
    return 0;
}

void sink_status(struct sink *sink, struct sink_status *out)
{
    /* What retention took of the whole journal says nothing about one session. */
    sink_queue_status(sink->queue, sink->subscriber.session ? NULL : sink->journal, out);
}

void sink_reopen(struct sink *sink)
{
    sink_queue_reopen(sink->queue);
}

int sink_restore_cursor(struct sink *sink, const char *name, struct error *error)
{
    return cursor_restore(&sink->cursor, name, error);
}

void sink_stop(struct sink *sink, unsigned wait_ms)
{
    if (!sink)
        return;
    journal_unsubscribe(sink->journal, &sink->subscriber);
    sink_queue_wait_until_empty(sink->queue, wait_ms);
    stop_proxy(sink, wait_ms ? STOP_GRACE_MS : 0);
}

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
        for (enum event_type type = EVENT_NONE + 1; type < EVENT_TYPE_COUNT; type++)
            *types |= (uint32_t)(ocsf_class(type) == class_names[i].class) << type;
        return 0;
    }
    return error_set(error, EINVAL, "there is no class '%s'; there are %s", name,
                     buf_string(&known));
}
