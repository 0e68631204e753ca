#include "daemon/control/metrics.h"

#include <inttypes.h>

#include "daemon/control/health.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/session.h"
#include "sensor/metrics_port.h"

enum {
    REQUEST_BYTES_MAX = 8192,
};

static struct loop_source listener = {.fd = -1};
static struct error trouble;

static void describe(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP picket_%s %s\n# TYPE picket_%s %s\n", name, help, name, type);
}

static void put_single(struct buf *out, const char *name, const char *type, const char *help,
                       uint64_t value)
{
    describe(out, name, type, help);
    buf_printf(out, "picket_%s %" PRIu64 "\n", name, value);
}

/* A rule's id comes from a user's policy. */
static void put_label(struct buf *out, const char *text)
{
    AUTO_BUF struct buf plain = {0};

    text_escape(&plain, text, strlen(text));
    for (size_t i = 0; i < plain.size; i++) {
        if (plain.data[i] == '"' || plain.data[i] == '\\')
            buf_putc(out, '\\');
        buf_putc(out, plain.data[i]);
    }
}

static void put_verdicts(const struct ingest_verdicts *verdicts, void *out)
{
    for (uint32_t outcome = 0; outcome < ARRAY_SIZE(verdicts->outcomes); outcome++) {
        if (!verdicts->outcomes[outcome])
            continue;
        buf_puts(out, "picket_verdicts_total{rule=\"");
        put_label(out, verdicts->rule);
        buf_printf(out, "\",outcome=\"%s\"} %" PRIu64 "\n", word_for(WORDS_OUTCOME, outcome),
                   verdicts->outcomes[outcome]);
    }
}

static void put_sinks(struct buf *out, const struct health *health)
{
    static const char *const kinds[][3] = {
        {"sink_delivered_total", "counter", "Events that the sink has delivered."},
        {"sink_lost_total", "counter", "Events that left the journal before the sink sent them."},
        {"sink_backlog_events", "gauge", "Events in the journal that the sink has yet to pass."},
        {"sink_backlog_age_seconds", "gauge", "Age of the oldest of those."},
        {"sink_failing", "gauge", "1 while the sink cannot deliver."},
    };

    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
        describe(out, kinds[kind][0], kinds[kind][1], kinds[kind][2]);
        for (size_t i = 0; i < collector.config.sink_count; i++) {
            const struct sink_status status = health->sinks[i];

            buf_printf(out, "picket_%s{sink=\"%s\"} %" PRIu64 "\n", kinds[kind][0],
                       collector.config.sinks[i].name,
                       (uint64_t[]){status.delivered, status.lost, status.backlog,
                                    status.backlog_age / NS_PER_SECOND,
                                    status.state >= SINK_FAILING}[kind]);
        }
    }
}

static void put_metrics(struct buf *out)
{
    const struct ingest_counters *counters = ingest_counters(collector.ingest);
    AUTO_HEALTH struct health health = health_assess(NULL);
    uint64_t frozen = 0;

    for (struct session *session = session_first(); session; session = session->next)
        frozen += session->frozen != FROZEN_NOT;
    describe(out, "info", "gauge", "The version and the engine.");
    buf_printf(out, "picket_info{version=\"" PICKET_VERSION "\",engine=\"%s\"} 1\n",
               engine_name(sensor_info(collector.sensor)->engine));
    put_single(out, "healthy", "gauge", "1 when 'picket status' succeeds.", !health.problem_count);
    describe(out, "problem", "gauge", "1 for each reason why it does not.");
    for (unsigned kind = 0; problem_ids[kind]; kind++)
        buf_printf(out, "picket_problem{id=\"%s\"} %u\n", problem_ids[kind],
                   health.kinds >> kind & 1);
    put_single(out, "enforcing", "gauge", "1 while guarding, and not in audit mode.",
               !health.not_enforcing);
    put_single(out, "policy_applied", "gauge",
               "1 while an applied policy displaces the configured one.", health.applied);
    put_single(out, "sessions", "gauge", "Sessions.", sessions_shown());
    put_single(out, "sessions_frozen", "gauge", "Frozen sessions.", frozen);
    put_single(out, "events_total", "counter", "Events.", counters->events);
    put_single(out, "findings_total", "counter", "Findings.", counters->findings);
    put_single(out, "requests_refused_total", "counter", "Refused connections and requests.",
               collector.refused_requests);
    put_single(out, "journal_bytes", "gauge", "Size of the journal.", health.journal.bytes);
    describe(out, "verdicts_total", "counter", "Verdicts, by rule and outcome.");
    ingest_verdicts(collector.ingest, put_verdicts, out);
    describe(out, "lost_total", "counter", "Events lost before they were stored, by cause.");
    for (unsigned cause = 0; cause < INGEST_LOSS_COUNT; cause++)
        buf_printf(out, "picket_lost_total{cause=\"%s\"} %" PRIu64 "\n", ingest_loss_name(cause),
                   counters->lost[cause]);
    put_sinks(out, &health);
}

static ssize_t serve(struct client *client, struct text input)
{
    AUTO_FREE char *request = xmemdup(input.data, MIN_OF(input.size, REQUEST_BYTES_MAX));
    bool whole = strstr(request, "\r\n\r\n") || strstr(request, "\n\n");
    bool found =
        whole && (starts_with(request, "GET /metrics ") || starts_with(request, "GET /metrics?"));
    AUTO_BUF struct buf body = {0};
    AUTO_BUF struct buf reply = {0};

    if (!whole && input.size < REQUEST_BYTES_MAX)
        return 0;
    if (found)
        put_metrics(&body);
    else
        buf_puts(&body, "picket serves GET /metrics\n");
    buf_printf(&reply,
               "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
               found ? "200 OK" : "404 Not Found", body.size, buf_string(&body));
    client_answer(client, &reply);
    return (ssize_t)input.size;
}

static void on_connection(struct loop_source *source, uint32_t events)
{
    static const struct client_protocol protocol = {.serve = serve};

    (void)events;
    clients_accept(source, &protocol);
}

/* The port is guarded before it listens, so that no member gets in between. */
static int open_port(void)
{
    const union socket_address *address = &collector.config.metrics;
    const int on = 1;
    int r;

    listener = (struct loop_source){
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), EPOLLIN,
        on_connection};
    if (listener.fd < 0 || setsockopt(listener.fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(listener.fd, &address->any, sizeof(*address)) < 0)
        return -errno;
    if ((r = sensor_guard_metrics(collector.sensor, listener.fd)) < 0)
        return r;
    return listen(listener.fd, SOMAXCONN) < 0 ? -errno : loop_add(&listener);
}

void metrics_close(void)
{
    if (listener.fd < 0)
        return;
    /* The guard goes first, since the next daemon may guard the port as soon as it is free. */
    sensor_guard_metrics(collector.sensor, -1);
    close_fd(&listener.fd);
}

void metrics_keep_open(void)
{
    unsigned port = ntohs(collector.config.metrics.v4.sin_port);
    struct error *error = &trouble;
    bool was_failing = *error->message;
    int r;

    loop_change(&listener, EPOLLIN);
    if (collector.config.metrics.any.sa_family == AF_UNSPEC || listener.fd >= 0)
        return;
    if ((r = open_port()) < 0) {
        metrics_close();
        error_format(error, -r, "cannot serve metrics on port %u", port);
        if (!was_failing)
            announce_status(NULL, SEVERITY_HIGH, "metrics_failing",
                            "%s; until that works, any answers there are not picket's",
                            error->message);
    } else if (was_failing) {
        *error->message = '\0';
        announce_status(NULL, SEVERITY_LOW, "metrics_recovered", "metrics are served on port %u",
                        port);
    }
}

const char *metrics_trouble(void)
{
    return trouble.message;
}
