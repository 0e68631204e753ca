/*
 * A user's request to read the record of their own sessions. With TAG_TEXT, a struct journal_query,
 * the reply carries a pipe on which a worker answers. With TAG_SOURCE_NAME, it holds that policy.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "daemon/query_worker.h"
#include "daemon/request.h"

enum {
    USER_WORKERS_MAX = 8,
    WORKERS_MAX = 128,
};

static struct worker {
    struct watch watch; /* of its pidfd */
    pid_t pid;          /* 0 for a free slot */
    uid_t uid;
} workers[WORKERS_MAX];

static void on_worker_exit(struct collector *collector, struct watch *watch, uint32_t events)
{
    struct worker *worker = (struct worker *)watch;

    (void)events;
    if (!worker->pid || waitpid(worker->pid, NULL, WNOHANG) == 0)
        return;
    epoll_ctl(collector->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    close_fd(&watch->fd);
    worker->pid = 0;
}

static int find_slot(const struct request *request, struct worker **slot)
{
    unsigned own = 0;

    *slot = NULL;
    for (struct worker *worker = workers; worker < workers + WORKERS_MAX; worker++) {
        if (!worker->pid)
            *slot = worker;
        else if (worker->uid == request->uid)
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

static int start_worker(struct request *request, struct worker *slot,
                        const struct journal_query *query, int fd)
{
    pid_t pid = query_worker_spawn(request->collector->state.path, query, request->uid, fd);
    int r;

    if (pid < 0)
        return pid;
    slot->watch = (struct watch){(int)syscall(SYS_pidfd_open, pid, 0), EPOLLIN, on_worker_exit};
    r = slot->watch.fd < 0 ? -errno : watch_add(request->collector, &slot->watch);
    if (r < 0) {
        close_fd(&slot->watch.fd);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return r;
    }
    slot->pid = pid;
    slot->uid = request->uid;
    return 0;
}

/* The worker gets a pipe and not the connection, so that nothing from the client can reach it. */
static int answer_with_events(struct request *request)
{
    AUTO_CLOSE int reader = -1;
    AUTO_CLOSE int writer = -1;
    struct journal_query query;
    struct worker *slot;
    int ends[2];
    int r = journal_query_parse(message_text(&request->message, TAG_TEXT), &query, request->error);

    if (r < 0 || (r = find_slot(request, &slot)) < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(request->error, errno, "cannot make a pipe");
    reader = ends[0];
    writer = ends[1];
    fcntl(writer, F_SETFL, O_NONBLOCK);
    if ((r = start_worker(request, slot, &query, writer)) < 0)
        return error_errno(request->error, r, "cannot start a reader of the journal");
    /* If this fails the pipe has no reader, and the worker ends. */
    send_with_fds(request->client->watch.fd, request->reply.data, request->reply.size, &reader, 1);
    client_close(request->collector, request->client);
    return REQUEST_KEPT;
}

static bool is_named(const struct rulebook *book, const char *name)
{
    return book && strcmp(book->policy->name, name) == 0;
}

/* Only a policy that binds the user: the administrator's, or one of their running sessions'. */
static const struct rulebook *find_policy(const struct request *request, const char *name)
{
    const struct collector *collector = request->collector;

    if (is_named(collector->governing, name))
        return collector->governing;
    for (size_t i = 0; i < collector->session_count; i++) {
        const struct session *session = collector->sessions[i];

        for (unsigned j = 0; request_may_see(request, session) && j < session->layer_count; j++) {
            const struct layer *layer = session_layer(session, j);

            if (!layer->unknown && is_named(layer->book, name))
                return layer->book;
        }
    }
    return NULL;
}

static int answer_with_policy(struct request *request, const char *name)
{
    const struct rulebook *book = find_policy(request, name);
    struct message sources;

    if (!book)
        return error_set(request->error, ENOENT, "no policy of that name applies to you");
    sources = message_view(&book->sources);
    message_put_all(&request->reply, &sources);
    return 0;
}

int request_query(struct request *request)
{
    const char *policy = message_string(&request->message, TAG_SOURCE_NAME);

    return policy ? answer_with_policy(request, policy) : answer_with_events(request);
}
