#include "exporters/sink/exporter/stream.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "exporters/sink/exporter/channel.h"

struct stream {
    struct transport transport;
    int channel;
    int fd;
    bool regular;
    size_t partial; /* how many bytes of the line at `done` a pipe has taken */
    bool torn;      /* the output ends within a line that will not be finished */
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
    /* If someone else has appended since, cutting the file would take their lines too. */
    if (r < 0 && done && fstat(fd, &status) == 0 && status.st_size == end &&
        end - start == (off_t)done && ftruncate(fd, start) == 0)
        lseek(fd, start, SEEK_SET);
    return r;
}

/* The descriptor is for writing only, so the last byte is read through a second one. */
static bool ends_within_line(const struct stream *stream)
{
    AUTO_CLOSE int reader = channel_ask_fd(stream->channel, ASK_READER, 0, NULL);
    off_t size = reader < 0 ? 0 : lseek(reader, 0, SEEK_END);
    char last = '\n';

    if (size <= 0 || pread(reader, &last, 1, size - 1) != 1 || last == '\n')
        return false;
    /* Another run may be in the middle of a write. An empty write waits for the inode's lock. */
    return write(stream->fd, "", 0) == 0 && lseek(reader, 0, SEEK_END) == size;
}

static int write_file(struct stream *stream, struct batch *batch)
{
    size_t start = batch_offset(batch, batch->done);
    int r = stream->torn ? append_whole(stream->fd, text_of("\n")) : 0;

    if (r < 0)
        return r;
    r = append_whole(stream->fd, (struct text){batch->text.data + start, batch->text.size - start});
    stream->torn = r < 0 && ends_within_line(stream);
    if (r == 0)
        batch->done = batch->count;
    return r;
}

/* Fails if the sink is stopped first. */
static int await_room(const struct stream *stream)
{
    struct pollfd ready[] = {{stream->fd, POLLOUT, 0}, {stream->channel, POLLRDHUP, 0}};

    if (TEMP_FAILURE_RETRY(poll(ready, ARRAY_SIZE(ready), -1)) < 0)
        return -errno;
    return ready[1].revents ? -ECANCELED : 0;
}

static void tell_long_line(const struct stream *stream, bool under_way)
{
    channel_tell(stream->channel,
                 &(struct sink_request){.kind = TELL_LONG_LINE, .number = under_way});
}

/* Writes as many whole lines as fit in PIPE_BUF, so that they do not mix with another writer's. */
static int write_lines(struct stream *stream, struct batch *batch)
{
    size_t start = batch_offset(batch, batch->done) + stream->partial, last = batch->done;
    bool is_long = batch->lines[last].end - batch_offset(batch, last) > PIPE_BUF;
    ssize_t n;

    while (last + 1 < batch->count && batch->lines[last + 1].end - start <= PIPE_BUF)
        last++;
    if (is_long && !stream->partial)
        tell_long_line(stream, true);
    n = write(stream->fd, batch->text.data + start, batch->lines[last].end - start);
    if (n < 0 && errno != EAGAIN && errno != EINTR)
        return -errno;
    start += n > 0 ? (size_t)n : 0;
    while (batch->done < batch->count && batch->lines[batch->done].end <= start)
        batch->done++;
    stream->partial = start - batch_offset(batch, batch->done);
    if (is_long && !stream->partial)
        tell_long_line(stream, false);
    return 0;
}

static int end_torn_line(struct stream *stream)
{
    if (write(stream->fd, "\n", 1) < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    stream->torn = false;
    tell_long_line(stream, false);
    return 0;
}

static int write_pipe(struct stream *stream, struct batch *batch)
{
    int r = 0;

    while (r == 0 && batch->done < batch->count)
        r = await_room(stream) ?: stream->torn ? end_torn_line(stream) : write_lines(stream, batch);
    return r;
}

static int stream_deliver(struct transport *transport, struct batch *batch, struct error *error)
{
    struct stream *stream = (struct stream *)transport;
    int r = stream->regular ? write_file(stream, batch) : write_pipe(stream, batch);
    bool is_final =
        r == -EBADF || r == -EINVAL || r == -EMSGSIZE || (r == -EIO && !stream->regular);

    if (r < 0)
        error_format(error, -r, "cannot write the log");
    return is_final ? -EPIPE : r;
}

static void stream_close(struct transport *transport)
{
    struct stream *stream = (struct stream *)transport;

    close(stream->fd);
    free(stream);
}

int stream_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                          struct error *error)
{
    int fd = channel_ask_fd(channel, ASK_OUTPUT, 0, error);
    struct stream *stream;
    struct stat status;

    if (fd < 0)
        return fd;
    stream = xcalloc(1, sizeof(*stream));
    *stream = (struct stream){
        .transport = {.batch_bytes = 64 << 10, .deliver = stream_deliver, .close = stream_close},
        .channel = channel,
        .fd = fd,
        .regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode),
    };
    stream->torn = stream->regular ? ends_within_line(stream) : setup->mid_line;
    *out = &stream->transport;
    return 0;
}
