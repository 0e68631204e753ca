/* The sinks of the daemon's configuration. */
#include "daemon/announce.h"

enum {
    STOP_MS = 5000,
};

int sinks_start(struct collector *collector, struct error *error)
{
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        const struct sink_options *options = &collector->config.sinks[i];
        int r = sink_start(collector->journal, options, &collector->sinks[i], error);

        if (r < 0) {
            error_prefix(error, "sink '%s'", options->name);
            return r;
        }
    }
    return 0;
}

void sinks_reopen(struct collector *collector)
{
    for (size_t i = 0; i < collector->config.sink_count; i++)
        sink_reopen(collector->sinks[i]);
}

void sinks_check(struct collector *collector)
{
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        const char *name = collector->config.sinks[i].name;
        struct sink_status status;
        bool failing;

        sink_status(collector->sinks[i], &status);
        failing = status.state == SINK_FAILING || status.state == SINK_FAILED;
        if (failing && !collector->sink_failing[i])
            announce_status(collector, NULL, SEVERITY_MEDIUM, "sink_failing",
                            "sink '%s' is failing, and its events wait in the journal: %s", name,
                            status.error.message);
        else if (!failing && collector->sink_failing[i])
            announce_status(collector, NULL, SEVERITY_INFO, "sink_recovered",
                            "sink '%s' works again", name);
        collector->sink_failing[i] = failing;
    }
}

static unsigned time_left(uint64_t deadline)
{
    uint64_t now = clock_ms();

    return now < deadline ? (unsigned)(deadline - now) : 0;
}

void sinks_stop(struct collector *collector)
{
    uint64_t deadline = clock_ms() + STOP_MS;

    for (size_t i = 0; i < SINKS_MAX; i++) {
        if (collector->sinks[i])
            sink_stop(take_ptr(collector->sinks[i]), time_left(deadline));
    }
    for (size_t i = 0; i < collector->session_count; i++)
        run_log_close(&collector->sessions[i]->log, time_left(deadline));
}
