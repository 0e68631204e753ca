#include "daemon/control/sinks.h"

#include "daemon/sessions/announce.h"
#include "daemon/sessions/session.h"
#include "exporters/sink/supervisor.h"

enum {
    STOP_MS = 5000,
};

static struct sink *sinks[SINKS_MAX];
static bool was_failing[SINKS_MAX];

int sinks_start(struct error *error)
{
    for (size_t i = 0; i < collector.config.sink_count; i++) {
        const struct sink_options *options = &collector.config.sinks[i];
        int r = sink_start(collector.journal, options, &sinks[i], error);

        if (r < 0) {
            error_prefix(error, "sink '%s'", options->name);
            return r;
        }
    }
    return 0;
}

void sinks_status(size_t index, struct sink_status *out)
{
    sink_status(sinks[index], out);
}

int sinks_restore_cursors(struct error *error)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < collector.config.sink_count; i++)
        r = sink_restore_cursor(sinks[i], collector.config.sinks[i].name, error);
    return r;
}

void sinks_reopen(void)
{
    for (size_t i = 0; i < collector.config.sink_count; i++)
        sink_reopen(sinks[i]);
}

void sinks_check(void)
{
    for (size_t i = 0; i < collector.config.sink_count; i++) {
        const char *name = collector.config.sinks[i].name;
        struct sink_status status;
        bool failing;

        sink_status(sinks[i], &status);
        failing = status.state == SINK_FAILING || status.state == SINK_FAILED;
        if (failing && !was_failing[i])
            announce_status(NULL, SEVERITY_MEDIUM, "sink_failing",
                            "sink '%s' is failing, and its events wait in the journal: %s", name,
                            status.error.message);
        else if (!failing && was_failing[i])
            announce_status(NULL, SEVERITY_INFO, "sink_recovered", "sink '%s' works again", name);
        was_failing[i] = failing;
    }
}

static unsigned time_left(uint64_t deadline)
{
    uint64_t now = clock_ms();

    return now < deadline ? (unsigned)(deadline - now) : 0;
}

void sinks_stop(void)
{
    uint64_t deadline = clock_ms() + STOP_MS;

    for (size_t i = 0; i < SINKS_MAX; i++) {
        if (sinks[i])
            sink_stop(take_ptr(sinks[i]), time_left(deadline));
    }
    for (struct session *session = session_first(); session; session = session->next)
        run_log_close(&session->log, time_left(deadline));
    exporter_stop();
}
