#include "cli/query.h"

#include <poll.h>

#include "base/io.h"
#include "ipc/link.h"
#include "ipc/policy_message.h"

/* The descriptor comes with the reply's first bytes, which link_receive() would read without it. */
static int receive_pipe(struct link *link, struct error *error)
{
    struct pollfd wait = {link->fd, POLLIN, 0};
    int fds[MESSAGE_FDS_MAX] = {-1};
    AUTO_CLOSE int pipe = -1;
    struct message reply;
    size_t count = 0;
    ssize_t n;
    int r;

    if (TEMP_FAILURE_RETRY(poll(&wait, 1, LINK_PATIENCE_MS)) == 0)
        return error_set(error, ETIMEDOUT, "the collector does not answer");
    n = receive_with_fds(link->fd, buf_reserve(&link->input, MESSAGE_HEADER_SIZE),
                         MESSAGE_HEADER_SIZE, fds, &count);
    link->input.size += n > 0 ? (size_t)n : 0;
    pipe = count ? fds[0] : -1;
    if ((r = link_receive(link, LINK_PATIENCE_MS, &reply, error)) < 0)
        return r;
    return pipe < 0 ? error_set(error, EPROTO, "its reply has no answer") : take_fd(&pipe);
}

int query_events(const char *state, const struct journal_query *query, struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    int r = link_connect(&link, state, error);

    if (r == -ECONNREFUSED)
        return error_set(error, EACCES,
                         "only root and the journal's group may read %s, and no daemon is running "
                         "to read your sessions for you: use sudo, or read your own run's log "
                         "with --log",
                         state);
    message_begin(&request, MESSAGE_QUERY);
    message_put(&request, TAG_TEXT, query, sizeof(*query));
    if (r == 0 && (r = link_send(&link, &request, -1, error)) == 0)
        r = receive_pipe(&link, error);
    if (r < 0)
        error_prefix(error, "cannot read your sessions through the daemon");
    return r;
}

struct policy *query_policy(const char *state, const char *name)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    struct policy *policy = NULL;
    struct message reply;
    struct error ignored;

    message_begin(&request, MESSAGE_QUERY);
    message_put_string(&request, TAG_SOURCE_NAME, name);
    if (link_connect(&link, state, &ignored) == 0 &&
        link_ask(&link, &request, -1, &reply, &ignored) == 0)
        message_load_policy(&reply, &policy, &ignored);
    return policy;
}
