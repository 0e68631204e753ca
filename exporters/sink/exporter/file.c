/* A batch is appended in one write, so rotation never splits a line. */
#include "exporters/sink/exporter/file.h"

#include <sys/stat.h>
#include <zstd.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "exporters/format/ecs.h"
#include "exporters/sink/exporter/channel.h"
#include "exporters/sink/exporter/stream.h"

#define ZSTD_OPENING "\x28\xb5\x2f\xfd"
#define OCSF_OPENING "{\"class_uid\":"
#define TORN_MAX (1 << 20)
#define FLOOD_CHECK_MS 10

struct file {
    struct transport transport;
    int channel;
    const char *path; /* for messages */
    int fd;
    uint64_t rotate_bytes;
    ZSTD_CCtx *compressor; /* or null */
    struct buf frame, kept_frame;
    bool flooded;        /* the last batch was full */
    uint64_t checked_at; /* when the collector last looked at the log's path */
};

/* Returns the offset after the last whole line. */
static off_t whole_lines_end(int fd, off_t size)
{
    char chunk[4096];

    for (off_t end = size; end > 0; end -= (off_t)sizeof(chunk)) {
        off_t start = MAX_OF(end - (off_t)sizeof(chunk), 0);
        const char *newline;

        if (pread(fd, chunk, (size_t)(end - start), start) != end - start)
            return size;
        if ((newline = memrchr(chunk, '\n', (size_t)(end - start))))
            return start + (newline - chunk) + 1;
    }
    return 0;
}

/* Follows the block headers (RFC 8878) of the frame at `at`. Returns its end, or -1 if it has none.
 */
static off_t frame_end(int fd, off_t at, off_t size)
{
    static const uint8_t id_sizes[] = {0, 1, 2, 4}, content_sizes[] = {0, 2, 4, 8};
    uint32_t block = 0;
    uint8_t flags;

    if (pread(fd, &flags, 1, at + 4) != 1)
        return -1;
    at +=
        5 + id_sizes[flags & 3] + content_sizes[flags >> 6] + (!(flags & 0x20) || flags >> 6 == 0);
    while (!(block & 1)) {
        if (pread(fd, &block, 3, at) != 3 || !block)
            return -1;
        at += 3 + ((block >> 1 & 3) == 1 ? 1 : block >> 3);
    }
    at += flags & 4;
    return at <= size ? at : -1;
}

static bool is_frame(int fd, off_t at)
{
    uint32_t magic = ZSTD_MAGICNUMBER;

    return pread(fd, &magic, sizeof(magic), at) > 0 && magic == ZSTD_MAGICNUMBER;
}

/* Whether the bytes at `at` are the start of `opening`, or the zeros that a power cut leaves. */
static bool is_torn(int fd, off_t at, const char *opening)
{
    char start[sizeof(ECS_OPENING)] = "";
    ssize_t n = pread(fd, start, strlen(opening), at);

    return n > 0 && (!start[0] || memcmp(start, opening, (size_t)n) == 0);
}

/*
 * A crash may have left part of a line or frame. The cursor is before that part, so it is cut off
 * and sent again. If the tail does not look like the start of an event, someone else wrote it, and
 * it stays.
 */
static int cut_torn_tail(const struct file *file, int fd, off_t size, struct error *error)
{
    off_t whole = file->compressor ? 0 : whole_lines_end(fd, size);
    int r = 0;

    if (file->compressor ? !is_torn(fd, 0, ZSTD_OPENING) : is_frame(fd, 0))
        return error_set(error, EINVAL,
                         "%s is %scompressed, unlike what would be added: move it away", file->path,
                         file->compressor ? "not " : "");
    for (off_t end;
         file->compressor && is_frame(fd, whole) && (end = frame_end(fd, whole, size)) > 0;)
        whole = end;
    if (whole == size)
        return 0;
    if (size - whole <= TORN_MAX &&
        (file->compressor ? is_torn(fd, whole, ZSTD_OPENING)
                          : is_torn(fd, whole, OCSF_OPENING) || is_torn(fd, whole, ECS_OPENING)))
        r = ftruncate(fd, whole) < 0 ? -errno : 0;
    else if (!file->compressor)
        r = append_whole(fd, text_of("\n"));
    return r < 0 ? error_errno(error, r, "cannot mend the end of %s", file->path) : 0;
}

static int open_log(struct file *file, struct error *error)
{
    AUTO_CLOSE int fd = channel_ask_fd(file->channel, ASK_OUTPUT, 0, error);
    struct stat status;
    int r;

    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0)
        return error_errno(error, errno, "cannot open %s", file->path);
    if (status.st_size && (r = cut_torn_tail(file, fd, status.st_size, error)) < 0)
        return r;
    file->fd = take_fd(&fd);
    return 0;
}

static void file_sync(struct transport *transport)
{
    const struct file *file = (const struct file *)transport;

    if (file->fd >= 0)
        fdatasync(file->fd);
}

static void close_log(struct file *file)
{
    file_sync(&file->transport);
    close_fd(&file->fd);
}

static void file_reopen(struct transport *transport)
{
    close_log((struct file *)transport);
    open_log((struct file *)transport, NULL);
}

static int ask(const struct file *file, enum request_kind kind, struct error *error)
{
    return channel_ask(file->channel, &(struct sink_request){.kind = kind}, NULL, error);
}

/*
 * Asking costs a round trip to the collector, so in a flood it is not done for every batch. A log
 * that was renamed gets a few more lines, which loses none. One that was removed is seen at once.
 */
static bool has_moved(struct file *file)
{
    uint64_t now = clock_ms();
    struct stat status;

    if (file->flooded && now - file->checked_at < FLOOD_CHECK_MS && fstat(file->fd, &status) == 0 &&
        status.st_nlink)
        return false;
    file->checked_at = now;
    return ask(file, ASK_LOG_MOVED, NULL) > 0;
}

/* Opens the log again if it was moved or removed, and has it rotated if `size` would not fit. */
static int prepare(struct file *file, size_t size, struct error *error)
{
    struct stat status;
    int r;

    if (file->fd >= 0 && has_moved(file))
        close_log(file);
    if (file->fd < 0 && (r = open_log(file, error)) < 0)
        return r;
    if (!file->rotate_bytes || fstat(file->fd, &status) < 0 || !status.st_size ||
        (uint64_t)status.st_size + size <= file->rotate_bytes)
        return 0;
    close_log(file);
    return ask(file, ASK_ROTATION, error) ?: open_log(file, error);
}

/* If the file is compressed, turns `data` into a frame in `room`. */
static int compress(const struct file *file, struct text *data, struct buf *room,
                    struct error *error)
{
    size_t size = ZSTD_compressBound(data->size);
    char *frame;

    if (!file->compressor || !data->size)
        return 0;
    frame = buf_reserve(room, size);
    size = ZSTD_compress2(file->compressor, frame, size, data->data, data->size);
    if (ZSTD_isError(size))
        return error_set(error, ENOMEM, "cannot compress: %s", ZSTD_getErrorName(size));
    *data = (struct text){frame, size};
    return 0;
}

static struct text lines_to_keep(const struct file *file, const struct batch *batch,
                                 struct buf *out)
{
    for (size_t i = batch->done; file->rotate_bytes && i < batch->count; i++) {
        if (batch->lines[i].kept)
            buf_append(out, batch->text.data + batch_offset(batch, i),
                       batch->lines[i].end - batch_offset(batch, i));
    }
    return (struct text){out->data, out->size};
}

/* The copy is written first. If the log then cannot be, the copy's new lines are taken back. */
static int append_both(const struct file *file, struct text data, struct text kept,
                       struct error *error)
{
    AUTO_CLOSE int copy = -1;
    off_t before = 0;
    int r = 0;

    if (kept.size && (r = copy = channel_ask_fd(file->channel, ASK_KEPT, 0, NULL)) >= 0)
        r = (before = lseek(copy, 0, SEEK_END)) < 0 ? -errno : append_whole(copy, kept);
    if (r < 0)
        return error_errno(error, r, "cannot keep the denials of %s", file->path);
    if ((r = append_whole(file->fd, data)) == 0)
        return 0;
    if (kept.size)
        (void)!ftruncate(copy, before);
    return error_errno(error, r, "cannot write %s", file->path);
}

static int file_deliver(struct transport *transport, struct batch *batch, struct error *error)
{
    struct file *file = (struct file *)transport;
    size_t start = batch_offset(batch, batch->done);
    struct text data = {batch->text.data + start, batch->text.size - start};
    AUTO_BUF struct buf lines = {0};
    struct text kept = lines_to_keep(file, batch, &lines);
    int r;

    if ((r = compress(file, &data, &file->frame, error)) < 0 ||
        (r = compress(file, &kept, &file->kept_frame, error)) < 0 ||
        (r = prepare(file, data.size, error)) < 0 || (r = append_both(file, data, kept, error)) < 0)
        return r;
    batch->done = batch->count;
    file->flooded = batch->text.size >= transport->batch_bytes;
    return 0;
}

static void file_close(struct transport *transport)
{
    struct file *file = (struct file *)transport;

    close_fd(&file->fd);
    ZSTD_freeCCtx(file->compressor);
    buf_free(&file->frame);
    buf_free(&file->kept_frame);
    free(file);
}

int file_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                        struct error *error)
{
    const struct sink_options *options = &setup->options;
    struct file *file = xcalloc(1, sizeof(*file));
    uint64_t limit = options->file.rotate_bytes;
    int r;

    *file = (struct file){
        .transport = {.batch_bytes = limit ? MIN_OF(limit / 4 + 1, 256U << 10) : 256U << 10,
                      .deliver = file_deliver,
                      .sync = file_sync,
                      .reopen = file_reopen,
                      .close = file_close},
        .channel = channel,
        .path = options->file.path,
        .fd = -1,
        .rotate_bytes = limit,
        .compressor = options->file.compress ? ZSTD_createCCtx() : NULL,
    };
    if (file->compressor)
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_checksumFlag, 1);
    if ((r = open_log(file, error)) < 0) {
        file_close(&file->transport);
        return r;
    }
    *out = &file->transport;
    return 0;
}
