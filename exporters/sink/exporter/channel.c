#include "exporters/sink/exporter/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/io.h"

void channel_tell(int channel, const struct sink_request *request)
{
    write_all(channel, request, sizeof(*request));
}

static int exchange(int channel, const struct sink_request *request, struct buf *answer, int *fd,
                    struct error *error)
{
    AUTO_BUF struct buf unwanted = {0};
    struct sink_reply reply;
    int fds[MESSAGE_FDS_MAX];
    size_t count = 0;
    char *bytes;
    bool whole;

    channel_tell(channel, request);
    whole = receive_with_fds(channel, &reply, sizeof(reply), fds, &count) == sizeof(reply);
    *fd = count ? fds[0] : -1;
    answer = answer ?: &unwanted;
    bytes = buf_reserve(answer, whole ? reply.size : 0);
    if (!whole ||
        (reply.size && recv(channel, bytes, reply.size, MSG_WAITALL) != (ssize_t)reply.size))
        return error_set(error, ECANCELED, "the sink was stopped");
    if (reply.result < 0)
        return error_set(error, (int)reply.result, "%.*s", (int)reply.size, bytes);
    answer->size += reply.size;
    return (int)reply.result;
}

int channel_ask(int channel, const struct sink_request *request, struct buf *answer,
                struct error *error)
{
    AUTO_CLOSE int fd = -1;

    return exchange(channel, request, answer, &fd, error);
}

int channel_ask_fd(int channel, enum request_kind kind, uint64_t number, struct error *error)
{
    AUTO_CLOSE int fd = -1;
    int r =
        exchange(channel, &(struct sink_request){.kind = kind, .number = number}, NULL, &fd, error);

    if (r < 0)
        return r;
    /* If the process is at its limit of descriptors, the kernel drops the one that was sent. */
    return fd < 0 ? error_errno(error, EMFILE, "the exporter cannot take a file") : take_fd(&fd);
}

bool channel_is_closed(int channel)
{
    return poll(&(struct pollfd){channel, POLLRDHUP, 0}, 1, 0) > 0;
}
