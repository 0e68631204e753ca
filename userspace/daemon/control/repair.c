#include "daemon/control/repair.h"

#include <fcntl.h>

#include "base/same_file.h"
#include "daemon/control/dispatch.h"
#include "daemon/control/sinks.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/session.h"
#include "daemon/sessions/store.h"
#include "sensor/fanotify/marks.h"

static bool state_broken, journal_failing, displaced;

static bool has(const char *name)
{
    return faccessat(collector.state.fd, name, F_OK, 0) == 0;
}

static bool is_whole(void)
{
    const struct state *state = &collector.state;

    return leads_to_file(AT_FDCWD, state->path, state->fd) &&
           leads_to_file(state->fd, STATE_LOCK, collector.lock) && has(CONTROL_SOCKET) &&
           sensor_state_is_whole(collector.sensor) && (!session_count() || has(SESSIONS_FOLDER)) &&
           (!collector.config.sink_count || has(CURSORS_FOLDER)) &&
           (admin_policy() == admin_policy_configured() || has(APPLIED_FILE));
}

/* collector.state.path stays as it is, since others borrow it. */
static int retake_folder(struct error *error)
{
    CLEANUP(state_close) struct state fresh = {0};
    int r = state_open(collector.state.path, &fresh, error);

    if (r < 0)
        return r;
    if (!leads_to_file(fresh.fd, STATE_LOCK, collector.lock)) {
        if ((r = state_lock(&fresh, error)) < 0)
            return r;
        close(collector.lock);
        collector.lock = r;
    }
    if (fchdir(fresh.fd) < 0 || dup3(fresh.fd, collector.state.fd, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot enter %s", fresh.path);
    return 0;
}

static int restore(struct error *error)
{
    int r;

    if ((r = retake_folder(error)) < 0 ||
        (!has(CONTROL_SOCKET) && (r = control_listen(error)) < 0) ||
        (r = sensor_restore_state(collector.sensor, collector.state.fd, error)) < 0 ||
        (admin_policy() != admin_policy_configured() &&
         (r = store_save_applied(admin_policy(), error)) < 0) ||
        (r = sinks_restore_cursors(error)) < 0)
        return r;
    if (collector.is_daemon)
        store_share_retention();
    for (struct session *session = session_first(); session; session = session->next)
        store_save_session(session);
    return is_whole() ? 0 : error_set(error, EIO, "its files cannot be written");
}

static void repair_folder(void)
{
    const char *path = collector.state.path;
    struct error error;
    int r;

    /* If the disk is full, a missing folder was never made, so do not announce it as removed. */
    if (is_whole() || (!state_broken && journal_failing && has(CONTROL_SOCKET)))
        return;
    if ((r = restore(&error)) == 0)
        announce_status(
            NULL, SEVERITY_HIGH, "state_restored",
            "the state folder %s, or a part of it, was removed, and has been made again", path);
    else if (!state_broken)
        announce_status(NULL, SEVERITY_HIGH, "state_broken",
                        "the state folder %s was removed, and cannot be made again: %s", path,
                        error.message);
    state_broken = r < 0;
    if (r == -EWOULDBLOCK) {
        displaced = true;
        collector.stopping = "its state folder was removed, and another collector has made one";
    }
}

void repair_state(void)
{
    struct journal_incident incident;
    AUTO_FREE char *trouble = NULL;

    repair_folder();
    if (displaced)
        return;
    journal_tick(collector.journal);
    while (journal_next_incident(collector.journal, &incident)) {
        announce_status(NULL, SEVERITY_HIGH, incident.status, "%s", incident.message);
        free(incident.message);
    }
    trouble = store_journal_trouble();
    if (trouble && !journal_failing)
        announce_status(NULL, SEVERITY_HIGH, "journal_failing", "%s", trouble);
    else if (!trouble && journal_failing)
        announce_status(NULL, SEVERITY_LOW, "journal_recovered",
                        "the journal can be written again");
    journal_failing = trouble != NULL;
}

bool repair_has_failed(void)
{
    return state_broken;
}

bool repair_is_displaced(void)
{
    return displaced;
}
