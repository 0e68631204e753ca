#include "exporters/sink/proxy.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/thread.h"
#include "exporters/sink/files.h"
#include "exporters/sink/kafka_files.h"
#include "exporters/sink/supervisor.h"
#include "exporters/sink/timeout.h"

enum {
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

struct proxy {
    pthread_t thread;
    atomic_int owners;
    struct sink_queue *queue;
    struct cursor cursor;
    struct sink_files *files;
    struct buf packed;       /* the bytes that `setup` borrows */
    struct sink_setup setup; /* with the descriptor, which `packed` lacks */

    /* proxy_start() waits for the result of the first worker's start. */
    bool awaited;
    sem_t answered;
    int result;
    struct error refusal;

    int socket;
    uint64_t down_since; /* 0 while there is a worker */
};

static bool is_run_log(const struct proxy *proxy)
{
    return proxy->setup.options.kind == SINK_DESCRIPTOR;
}

static void proxy_release(struct proxy *proxy)
{
    if (--proxy->owners > 0)
        return;
    sink_queue_free(proxy->queue);
    close_fd(&proxy->cursor.fd);
    sink_files_free(proxy->files);
    sink_setup_free(&proxy->setup);
    buf_free(&proxy->packed);
    sem_destroy(&proxy->answered);
    free(proxy);
}
DEFINE_CLEANUP(struct proxy *, proxy_release)

static void answer_start(struct proxy *proxy, int result, const struct error *error)
{
    if (!proxy->awaited)
        return;
    proxy->awaited = false;
    proxy->result = result;
    if (error)
        proxy->refusal = *error;
    sem_post(&proxy->answered);
}

/* Waits for the queue to change, and returns false then. Returns true if `socket` is readable. */
static bool await_change(struct proxy *proxy, int socket, int timeout_ms)
{
    struct pollfd ready[] = {{socket, POLLIN, 0}, {sink_queue_fd(proxy->queue), POLLIN, 0}};
    eventfd_t count;

    if (poll(ready, ARRAY_SIZE(ready), timeout_ms) > 0 && ready[1].revents)
        eventfd_read(ready[1].fd, &count);
    return ready[0].revents;
}

/* Also returns when the queue is closed, or when the worker's end of the socket is. */
static void await_order(struct proxy *proxy, bool idle, uint64_t wait_ms, struct sink_order *out)
{
    uint64_t deadline = clock_ms() + MIN_OF(wait_ms, (uint64_t)INT32_MAX), now;

    while (!sink_queue_take_order(proxy->queue, idle, out) && !sink_queue_is_closed(proxy->queue) &&
           (now = clock_ms()) < deadline &&
           !await_change(proxy, proxy->socket, (int)(deadline - now)))
        continue;
}

static int prepare_answer(struct proxy *proxy, const struct sink_request *request,
                          struct buf *answer, int *fd, struct error *error)
{
    struct sink_order order;

    switch (request->kind) {
    case ASK_SETUP:
        sink_setup_pack(answer, &proxy->setup);
        return 0;
    case ASK_ORDER:
    case ASK_PAUSE:
        await_order(proxy, request->kind == ASK_ORDER, request->number, &order);
        buf_append(answer, &order, sizeof(order));
        return 0;
    case ASK_UNSTORED:
        return sink_queue_get_unstored(proxy->queue, request->number,
                                       request->report.progress.position.block, answer);
    default:
        return sink_files_serve(proxy->files, request, answer, fd, error);
    }
}

/* If the reply cannot be sent, the socket is shut down, and the next read finds that. */
static void reply(struct proxy *proxy, const struct sink_request *request)
{
    AUTO_BUF struct buf answer = {0};
    AUTO_CLOSE int fd = -1;
    struct error error = {0};
    struct sink_reply header = {.result = prepare_answer(proxy, request, &answer, &fd, &error)};

    if (header.result < 0)
        buf_puts(&answer, error.message);
    header.size = answer.size;
    if (sink_queue_is_closed(proxy->queue))
        return;
    if (send_with_fds(proxy->socket, &header, sizeof(header), &fd, fd >= 0) != sizeof(header) ||
        write_all(proxy->socket, answer.data, answer.size) < 0)
        shutdown(proxy->socket, SHUT_RDWR);
}

static enum ending serve_request(struct proxy *proxy, const struct sink_request *request,
                                 struct error *cause)
{
    switch (request->kind) {
    case TELL_STARTED:
        proxy->down_since = 0;
        sink_queue_end_outage(proxy->queue, is_run_log(proxy) ? 0 : OUTAGE_SHOWN_MS);
        answer_start(proxy, 0, NULL);
        return ENDING_NONE;
    case TELL_REFUSED:
        *cause = request->error;
        answer_start(proxy, error_negative((int)(request->number & 0xfff)), cause);
        return ENDING_REFUSED;
    case TELL_PROGRESS:
        sink_queue_take_report(proxy->queue, &request->report, &request->error);
        return request->report.state == SINK_FAILED ? ENDING_FINAL : ENDING_NONE;
    case TELL_DURABLE:
        cursor_save(&proxy->cursor, &request->report.progress.position);
        return ENDING_NONE;
    case TELL_LONG_LINE:
        proxy->setup.mid_line = request->number;
        return ENDING_NONE;
    default:
        if (!sink_queue_is_closed(proxy->queue))
            reply(proxy, request);
        return ENDING_NONE;
    }
}

/*
 * To stop the worker, the proxy shuts down its half of the socket. It then reads on, since the
 * worker still reports its last position. recv() drops any descriptor that the worker sends.
 */
static enum ending serve_worker(struct proxy *proxy, struct error *cause)
{
    enum ending ending = ENDING_NONE;
    struct sink_request request;

    while (ending == ENDING_NONE) {
        bool closed = sink_queue_is_closed(proxy->queue);

        if (closed)
            shutdown(proxy->socket, SHUT_WR);
        else if (!await_change(proxy, proxy->socket, -1))
            continue;
        if (TEMP_FAILURE_RETRY(recv(proxy->socket, &request, sizeof(request), MSG_WAITALL)) !=
            sizeof(request))
            return closed ? ENDING_FINAL : ENDING_BROKEN;
        request.error.message[sizeof(request.error.message) - 1] = '\0';
        ending = serve_request(proxy, &request, cause);
    }
    return ending;
}

static enum ending run_worker(struct proxy *proxy, struct error *cause)
{
    enum ending ending;

    proxy->setup.progress = sink_queue_rewind(proxy->queue);
    if ((proxy->socket = exporter_connect(cause)) < 0)
        return ENDING_BROKEN;
    if ((ending = serve_worker(proxy, cause)) == ENDING_BROKEN)
        exporter_abandon(proxy->socket, cause);
    else
        exporter_disconnect(proxy->socket);
    return ending;
}

static void sit_out_outage(struct proxy *proxy, const struct error *cause, unsigned pause_ms)
{
    uint64_t now = clock_ms(), until = now + pause_ms;

    proxy->down_since = proxy->down_since ?: now;
    if (!is_run_log(proxy) || now - proxy->down_since >= LOG_OUTAGE_HIDDEN_MS)
        sink_queue_begin_outage(proxy->queue, cause);
    for (; now < until && !sink_queue_is_closed(proxy->queue); now = clock_ms())
        await_change(proxy, -1, (int)(until - now));
}

static void *proxy_run(void *argument)
{
    CLEANUP(proxy_release_p) struct proxy *proxy = argument;
    struct error cause = {0};
    enum ending ending;

    while (!sink_queue_is_closed(proxy->queue) &&
           (ending = run_worker(proxy, &cause)) != ENDING_FINAL) {
        answer_start(proxy, -EIO, &cause);
        sit_out_outage(proxy, &cause, ending == ENDING_REFUSED ? RETRY_REFUSED_MS : RECONNECT_MS);
    }
    answer_start(proxy, -EIO, &(struct error){"the exporter gave the sink up"});
    /* Closing a user's descriptor can block, so no other thread may be the one to do it. */
    if (is_run_log(proxy))
        close(proxy->setup.options.descriptor.fd);
    return NULL;
}

/* Packing the options and unpacking them again makes the proxy's own copy. */
static int copy_setup(struct proxy *proxy, const struct journal_view *view,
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
    sink_setup_pack(&proxy->packed, &setup);
    sink_setup_unpack((struct text){proxy->packed.data, proxy->packed.size}, &proxy->setup);
    if (options->kind == SINK_DESCRIPTOR) {
        proxy->setup.options.descriptor = options->descriptor;
    } else if (options->kind == SINK_STDOUT) {
        proxy->setup.options.descriptor.fd = STDOUT_FILENO;
        proxy->setup.options.descriptor.uid = geteuid();
    }
    return 0;
}

int proxy_start(const struct journal_view *view, const struct sink_options *options,
                struct proxy **out, struct error *error)
{
    CLEANUP(proxy_release_p) struct proxy *proxy = xcalloc(1, sizeof(*proxy));
    bool waits = options->kind != SINK_DESCRIPTOR;
    struct journal_position start;
    int r;

    *proxy = (struct proxy){.owners = 1, .cursor.fd = -1, .awaited = waits};
    sem_init(&proxy->answered, 0, 0);
    if ((r = copy_setup(proxy, view, options, error)) < 0 ||
        (r = sink_files_open(&proxy->setup, &proxy->files, error)) < 0 ||
        (r = cursor_open(&proxy->cursor, view, options->name, &start, error)) < 0 ||
        (r = sink_queue_new(&start, &view->end, options->notify_fd, &proxy->queue, error)) < 0)
        return r;
    proxy->owners++;
    if ((r = thread_start(&proxy->thread, proxy_run, proxy)) < 0) {
        proxy->owners--;
        return error_errno(error, r, "cannot start a sink's thread");
    }
    if (waits)
        TEMP_FAILURE_RETRY(sem_wait(&proxy->answered));
    if (waits && proxy->result < 0) {
        r = error_set(error, proxy->result, "%s", proxy->refusal.message);
        proxy_stop(take_ptr(proxy), RETRY_REFUSED_MS);
        return r;
    }
    *out = take_ptr(proxy);
    return 0;
}

struct sink_queue *proxy_queue(const struct proxy *proxy)
{
    return proxy->queue;
}

const struct cursor *proxy_cursor(const struct proxy *proxy)
{
    return &proxy->cursor;
}

void proxy_stop(struct proxy *proxy, unsigned wait_ms)
{
    const struct timespec until = timespec_after(CLOCK_REALTIME, wait_ms);

    sink_queue_close(proxy->queue);
    if (pthread_timedjoin_np(proxy->thread, NULL, &until) != 0)
        pthread_detach(proxy->thread);
    proxy_release(proxy);
}
