#include "daemon/repair.h"

#include <fcntl.h>

#include "base/same_file.h"
#include "daemon/announce.h"
#include "daemon/store.h"
#include "sensor/state_folder.h"

static bool has(const struct collector *collector, const char *name)
{
    return faccessat(collector->state.fd, name, F_OK, 0) == 0;
}

static bool is_whole(const struct collector *collector)
{
    const struct state *state = &collector->state;

    return leads_to_file(AT_FDCWD, state->path, state->fd) &&
           leads_to_file(state->fd, STATE_LOCK, collector->lock) &&
           has(collector, CONTROL_SOCKET) && sensor_state_is_whole(collector->sensor) &&
           (!collector->session_count || has(collector, SESSIONS_FOLDER)) &&
           (!collector->config.sink_count || has(collector, CURSORS_FOLDER)) &&
           (collector->governing == collector->configured || has(collector, APPLIED_FILE));
}

/* It keeps the path's string, which others borrow. */
static int retake_folder(struct collector *collector, struct error *error)
{
    CLEANUP(state_close) struct state fresh = {0};
    int r = state_open(collector->state.path, &fresh, error);

    if (r < 0)
        return r;
    if (!leads_to_file(fresh.fd, STATE_LOCK, collector->lock)) {
        if ((r = state_lock(&fresh, error)) < 0)
            return r;
        close(collector->lock);
        collector->lock = r;
    }
    if (fchdir(fresh.fd) < 0 || dup3(fresh.fd, collector->state.fd, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot enter %s", fresh.path);
    return 0;
}

static int restore(struct collector *collector, struct error *error)
{
    int r;

    if ((r = retake_folder(collector, error)) < 0 ||
        (!has(collector, CONTROL_SOCKET) && (r = loop_open_socket(collector, error)) < 0) ||
        (r = sensor_restore_state(collector->sensor, collector->state.fd, error)) < 0 ||
        (collector->governing != collector->configured &&
         (r = store_save_applied(collector, collector->governing, error)) < 0))
        return r;
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        if ((r = sink_restore_cursor(collector->sinks[i], collector->config.sinks[i].name, error)) <
            0)
            return r;
    }
    if (collector->is_daemon)
        store_share_retention(collector);
    for (size_t i = 0; i < collector->session_count; i++)
        store_save_session(collector, collector->sessions[i]);
    return is_whole(collector) ? 0 : error_set(error, EIO, "its files cannot be written");
}

static void repair_folder(struct collector *collector)
{
    const char *path = collector->state.path;
    struct error error;
    int r;

    /* A folder that a full disk kept from being made was never removed. */
    if (is_whole(collector) ||
        (!collector->state_broken && collector->journal_failing && has(collector, CONTROL_SOCKET)))
        return;
    if ((r = restore(collector, &error)) == 0)
        announce_status(
            collector, NULL, SEVERITY_HIGH, "state_restored",
            "the state folder %s, or a part of it, was removed, and has been made again", path);
    else if (!collector->state_broken)
        announce_status(collector, NULL, SEVERITY_HIGH, "state_broken",
                        "the state folder %s was removed, and cannot be made again: %s", path,
                        error.message);
    collector->state_broken = r < 0;
    if (r == -EWOULDBLOCK) {
        collector->displaced = true;
        collector->stopping = "its state folder was removed, and another collector has made one";
    }
}

void repair_state(struct collector *collector)
{
    struct journal_incident incident;
    struct journal_stats journal;

    repair_folder(collector);
    if (collector->displaced)
        return;
    journal_tick(collector->journal);
    while (journal_next_incident(collector->journal, &incident)) {
        announce_status(collector, NULL, SEVERITY_HIGH, incident.status, "%s", incident.message);
        free(incident.message);
    }
    journal_stats(collector->journal, &journal);
    if (journal.failure && !collector->journal_failing)
        announce_status(collector, NULL, SEVERITY_HIGH, "journal_failing",
                        "events are being lost: the journal in %s cannot grow: %s",
                        collector->state.path, strerror(-journal.failure));
    else if (!journal.failure && collector->journal_failing)
        announce_status(collector, NULL, SEVERITY_LOW, "journal_recovered",
                        "the journal can be written again");
    collector->journal_failing = journal.failure != 0;
}
