/* Lines to a descriptor that someone else opened: a file that others append to, or a pipe. */
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/mem.h"
#include "exporters/sink/transport.h"

enum {
    POLL_MS = 200,
};

struct stream {
    struct transport transport;
    int fd;
    bool owned, regular;
    uid_t uid;
    size_t partial; /* bytes of the line at `done` that a pipe has taken */
    bool torn;      /* the file ends within a line */
};

int append_whole(int fd, struct text data)
{
    off_t start = -1, end = -1;
    struct stat status;
    size_t done = 0;
    int r = 0;

    while (r == 0 && done < data.size) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, data.data + done, data.size - done));

        r = n < 0 ? -errno : 0;
        done += n > 0 ? (size_t)n : 0;
        if (n > 0 && done < data.size) {
            end = lseek(fd, 0, SEEK_CUR);
            start = start < 0 ? end - n : start;
        }
    }
    /* Only if nobody else has appended since. */
    if (r < 0 && done && fstat(fd, &status) == 0 && status.st_size == end &&
        end - start == (off_t)done && ftruncate(fd, start) == 0)
        lseek(fd, start, SEEK_SET);
    return r;
}

/*
 * A write with root's capabilities would pass quotas, fill reserved blocks and keep a set-uid bit.
 * Capabilities belong to the thread, which needs none to read the journal that it owns.
 */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    uint32_t kept;

    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    kept = sets[0].permitted & 1U << CAP_SETUID;
    sets[0] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
    sets[1] = (struct __user_cap_data_struct){0};
    return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

/* The descriptor is for writing only, so the last byte is read through a second one. */
static bool ends_within_line(int fd)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    AUTO_CLOSE int reader = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    off_t size = reader < 0 ? 0 : lseek(reader, 0, SEEK_END);
    char last = '\n';

    if (size <= 0 || pread(reader, &last, 1, size - 1) != 1 || last == '\n')
        return false;
    /* Another run may be in the middle of a write. An empty one waits for the inode's lock. */
    return write(fd, "", 0) == 0 && lseek(reader, 0, SEEK_END) == size;
}

static int stream_start(struct transport *transport, struct error *error)
{
    struct stream *stream = (struct stream *)transport;
    struct stat status;
    int r = stream->owned ? drop_capabilities() : 0;
    uid_t before;

    if (r < 0)
        return error_errno(error, r, "cannot give up root's capabilities");
    before = (uid_t)setfsuid(stream->uid);
    stream->regular = fstat(stream->fd, &status) == 0 && S_ISREG(status.st_mode);
    stream->torn = stream->regular && ends_within_line(stream->fd);
    setfsuid(before);
    return 0;
}

static int write_file(struct stream *stream, struct batch *batch)
{
    size_t start = batch_offset(batch, batch->done);
    int r = stream->torn ? append_whole(stream->fd, text_of("\n")) : 0;

    if (r < 0)
        return r;
    r = append_whole(stream->fd, (struct text){batch->text.data + start, batch->text.size - start});
    stream->torn = r < 0 && ends_within_line(stream->fd);
    if (r == 0)
        batch->done = batch->count;
    return r;
}

/* Whole lines within PIPE_BUF, which neither block after poll() nor mix with another writer's. */
static int write_pipe(struct stream *stream, struct batch *batch)
{
    while (batch->done < batch->count) {
        size_t start = batch_offset(batch, batch->done) + stream->partial, last = batch->done;
        struct pollfd room = {.fd = stream->fd, .events = POLLOUT};
        ssize_t n;

        if (*stream->transport.stopping)
            return -ECANCELED;
        if (poll(&room, 1, POLL_MS) <= 0)
            continue;
        while (last + 1 < batch->count && batch->lines[last + 1].end - start <= PIPE_BUF)
            last++;
        n = write(stream->fd, batch->text.data + start, batch->lines[last].end - start);
        if (n < 0 && errno != EAGAIN && errno != EINTR)
            return -errno;
        start += n > 0 ? (size_t)n : 0;
        while (batch->done < batch->count && batch->lines[batch->done].end <= start)
            batch->done++;
        stream->partial = start - batch_offset(batch, batch->done);
    }
    return 0;
}

static int stream_deliver(struct transport *transport, struct batch *batch, struct error *error)
{
    struct stream *stream = (struct stream *)transport;
    uid_t before = (uid_t)setfsuid(stream->uid);
    int r = stream->regular ? write_file(stream, batch) : write_pipe(stream, batch);

    setfsuid(before);
    if (r == 0)
        return 0;
    error_format(error, -r, "cannot write the log");
    return r == -EBADF || r == -EINVAL || r == -EMSGSIZE || (r == -EIO && !stream->regular) ? -EPIPE
                                                                                            : r;
}

static void stream_close(struct transport *transport)
{
    struct stream *stream = (struct stream *)transport;

    if (stream->owned && transport->stopping)
        close_fd(&stream->fd);
    free(stream);
}

struct transport *stream_transport_open(const struct sink_options *options)
{
    struct stream *stream = xcalloc(1, sizeof(*stream));
    bool owned = options->kind == SINK_DESCRIPTOR;

    *stream = (struct stream){
        .transport = {.batch_bytes = 64 << 10,
                      .start = stream_start,
                      .deliver = stream_deliver,
                      .close = stream_close},
        .fd = owned ? options->descriptor.fd : STDOUT_FILENO,
        .owned = owned,
        .uid = owned ? options->descriptor.uid : geteuid(),
    };
    return &stream->transport;
}
