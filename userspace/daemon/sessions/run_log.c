#include "daemon/sessions/run_log.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/rooted.h"

#include "daemon/sessions/session.h"

enum {
    STALL_MS = 10000,
    RECHECK_MS = 20,
};

static struct loop_source news;

static void on_news(struct loop_source *source, uint32_t events)
{
    eventfd_t count;

    (void)events;
    eventfd_read(source->fd, &count);
}

int run_logs_listen(void)
{
    news = (struct loop_source){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), EPOLLIN, on_news};
    return loop_add(&news);
}

void run_log_note(struct session_spec *spec, int fd)
{
    char link[FD_PATH_SIZE], path[PATH_MAX];
    ssize_t length = readlink(fd_path(link, fd), path, sizeof(path));
    mode_t mode;

    spec->log_file = file_identity(fd, &mode);
    if (S_ISREG(mode) && length > 0)
        spec->log_path = xmemdup(path, (size_t)length);
}

int run_log_start(struct session *session, int *fd, struct error *error)
{
    AUTO_FREE char *name = xasprintf(RUN_CURSOR_PREFIX "%s", session->name);
    struct sink_options options = {.kind = SINK_DESCRIPTOR,
                                   .name = name,
                                   .format = session->spec.log_format,
                                   .session = session->id,
                                   .notify_fd = news.fd,
                                   .descriptor = {*fd, session->user.uid}};
    struct run_log *log = &session->log;
    int flags = fcntl(*fd, F_GETFL);
    mode_t mode;
    int r;

    file_identity(*fd, &mode);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return error_set(error, EBADF, "the log is not open for writing");
    if (S_ISREG(mode) && log->file < 0)
        log->file = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
    r = sink_start(collector.journal, &options, &log->sink, error);
    if (r == -ENOSPC || r == -EDQUOT) {
        /* The cursor is needed only after a restart, so on a full disk do without it. */
        options.name = NULL;
        r = sink_start(collector.journal, &options, &log->sink, error);
    }
    if (r < 0)
        return r;
    *fd = -1;
    free(take_ptr(log->trouble));
    return 0;
}

static int open_again(const struct session *session, const char *path)
{
    AUTO_CLOSE int found =
        open_resolved(session->root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", found);
    mode_t mode;

    if (found < 0 || file_identity(found, &mode) != session->spec.log_file || !S_ISREG(mode))
        return -1;
    return open(link, O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);
}

void run_log_resume(struct session *session)
{
    const char *path = session->spec.log_path;
    AUTO_CLOSE int fd = -1;
    struct rights rights;
    struct error error;

    if (!session->spec.log_file)
        return;
    if (path && rights_borrow(&session->user, &rights) == 0) {
        fd = open_again(session, path);
        rights_restore(&rights);
    }
    if (fd < 0 || run_log_start(session, &fd, &error) < 0)
        session->log.trouble =
            xstrdup("it could not be opened again after the collector's restart");
}

void run_log_want(struct run_log *log)
{
    log->wanted_at = log->progress_at = clock_ms();
}

bool run_log_settled(struct session *session)
{
    struct run_log *log = &session->log;
    uint64_t now = clock_ms();
    struct sink_status status;

    if (!log->sink)
        return true;
    sink_status(log->sink, &status);
    free(take_ptr(log->trouble));
    /* While other sessions write, the sink may never catch up. It need only pass `wanted_at`. */
    if (status.state == SINK_CAUGHT_UP ||
        (status.state == SINK_BEHIND && status.backlog_age &&
         status.backlog_age / NS_PER_MS + RECHECK_MS < now - log->wanted_at))
        return true;
    if (status.delivered != log->delivered) {
        log->delivered = status.delivered;
        log->progress_at = now;
    }
    if (status.state == SINK_FAILED || status.state == SINK_FAILING)
        log->trouble = xstrdup(status.error.message);
    else if (now - log->progress_at >= STALL_MS)
        log->trouble = xasprintf("nothing has read it for %d seconds", STALL_MS / 1000);
    else
        loop_wake_within(RECHECK_MS);
    return log->trouble != NULL;
}

void run_log_close(struct run_log *log, unsigned wait_ms)
{
    if (log->sink)
        sink_stop(take_ptr(log->sink), wait_ms);
}
