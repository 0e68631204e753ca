#include "daemon/control/query.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "daemon/control/query_worker.h"
#include "daemon/core/client.h"
#include "daemon/core/collector.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/session.h"

enum {
    USER_WORKERS_MAX = 8,
    WORKERS_MAX = 128,
};

static struct reader {
    struct loop_source source; /* of its pidfd */
    pid_t pid;                 /* 0 for a free slot */
    uid_t uid;
} readers[WORKERS_MAX];

static void on_reader_exit(struct loop_source *source, uint32_t events)
{
    struct reader *reader = (struct reader *)source;

    (void)events;
    if (!reader->pid || waitpid(reader->pid, NULL, WNOHANG) == 0)
        return;
    loop_remove(source);
    close_fd(&source->fd);
    reader->pid = 0;
}

static int find_slot(const struct request *request, struct reader **slot)
{
    unsigned own = 0;

    *slot = NULL;
    for (struct reader *reader = readers; reader < readers + WORKERS_MAX; reader++) {
        if (!reader->pid)
            *slot = reader;
        else if (reader->uid == request->uid)
            own++;
    }
    if (own >= USER_WORKERS_MAX)
        return error_set(request->error, EBUSY,
                         "you have %u queries running, which is the limit; end one, such as a "
                         "'picket events --follow'",
                         own);
    if (!*slot)
        return error_set(request->error, EBUSY, "it is answering %d queries; try again later",
                         WORKERS_MAX);
    return 0;
}

static int start_reader(struct request *request, struct reader *slot,
                        const struct journal_query *query, int fd)
{
    pid_t pid = query_worker_spawn(collector.state.path, query, request->uid, fd);
    int r;

    if (pid < 0)
        return pid;
    slot->source =
        (struct loop_source){(int)syscall(SYS_pidfd_open, pid, 0), EPOLLIN, on_reader_exit};
    r = slot->source.fd < 0 ? -errno : loop_add(&slot->source);
    if (r < 0) {
        close_fd(&slot->source.fd);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return r;
    }
    slot->pid = pid;
    slot->uid = request->uid;
    return 0;
}

/* The reader gets a pipe and not the connection, so that nothing from the client can reach it. */
static int answer_with_events(struct request *request)
{
    AUTO_CLOSE int read_end = -1;
    AUTO_CLOSE int write_end = -1;
    struct journal_query query;
    struct reader *slot;
    int ends[2];
    int r = journal_query_parse(message_text(&request->message, TAG_TEXT), &query, request->error);

    if (r < 0 || (r = find_slot(request, &slot)) < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(request->error, errno, "cannot make a pipe");
    read_end = ends[0];
    write_end = ends[1];
    fcntl(write_end, F_SETFL, O_NONBLOCK);
    if ((r = start_reader(request, slot, &query, write_end)) < 0)
        return error_errno(request->error, r, "cannot start a reader of the journal");
    /* If this fails, the pipe is left with no read end, and the reader exits. */
    send_with_fds(request->client->source.fd, request->reply.data, request->reply.size, &read_end,
                  1);
    client_close(request->client);
    return REQUEST_ANSWERED;
}

static bool is_named(const struct cached_policy *cached, const char *name)
{
    return cached && strcmp(cached->policy->name, name) == 0;
}

/* Finds only a policy that binds the user: the administrator's, or a running session's. */
static const struct cached_policy *find_policy(const struct request *request, const char *name)
{
    if (is_named(admin_policy(), name))
        return admin_policy();
    for (size_t i = 0; i < session_count(); i++) {
        const struct session *session = session_at(i);

        for (unsigned j = 0; request_may_see(request, session) && j < session->layer_count; j++) {
            const struct layer *layer = session_layer(session, j);

            if (!layer->unknown && is_named(layer->cached, name))
                return layer->cached;
        }
    }
    return NULL;
}

static int answer_with_policy(struct request *request, const char *name)
{
    const struct cached_policy *cached = find_policy(request, name);
    struct message sources;

    if (!cached)
        return error_set(request->error, ENOENT, "no policy of that name applies to you");
    sources = message_view(&cached->sources);
    message_put_all(&request->reply, &sources);
    return 0;
}

int request_query(struct request *request)
{
    const char *policy = message_string(&request->message, TAG_SOURCE_NAME);

    return policy ? answer_with_policy(request, policy) : answer_with_events(request);
}
