/* Lines to a file by its path. A batch is one write, so rotation never splits a line. */
#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/mem.h"
#include "exporters/format/ecs.h"
#include "exporters/sink/kept.h"
#include "exporters/sink/transport.h"

#define ZSTD_OPENING "\x28\xb5\x2f\xfd"
#define OCSF_OPENING "{\"class_uid\":"
#define TORN_MAX (1 << 20)

struct file {
    struct transport transport;
    char *path;
    int fd;
    uint64_t rotate_bytes;
    unsigned keep;
    ZSTD_CCtx *compressor; /* or null */
    struct buf frame, kept_frame;
};

/* The end of the last whole line. */
static off_t sound_lines(int fd, off_t size)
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

/* The offset after the frame at `at`, by its block headers (RFC 8878), or -1 if it is cut off. */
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
 * A crash may have left part of a line or frame. The cursor is before it, so it comes again. What
 * does not look like that, picket did not write, and leaves.
 */
static int cut_torn_tail(const struct file *file, int fd, off_t size, struct error *error)
{
    off_t sound = file->compressor ? 0 : sound_lines(fd, size);
    int r = 0;

    if (file->compressor ? !is_torn(fd, 0, ZSTD_OPENING) : is_frame(fd, 0))
        return error_set(error, EINVAL,
                         "%s is %scompressed, unlike what would be added: move it away", file->path,
                         file->compressor ? "not " : "");
    for (off_t end;
         file->compressor && is_frame(fd, sound) && (end = frame_end(fd, sound, size)) > 0;)
        sound = end;
    if (sound == size)
        return 0;
    if (size - sound <= TORN_MAX &&
        (file->compressor ? is_torn(fd, sound, ZSTD_OPENING)
                          : is_torn(fd, sound, OCSF_OPENING) || is_torn(fd, sound, ECS_OPENING)))
        r = ftruncate(fd, sound) < 0 ? -errno : 0;
    else if (!file->compressor)
        r = append_whole(fd, text_of("\n"));
    return r < 0 ? error_errno(error, r, "cannot mend the end of %s", file->path) : 0;
}

static int open_path(struct file *file, struct error *error)
{
    AUTO_CLOSE int fd =
        open(file->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0640);
    struct stat status;
    int r;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, errno, "cannot open %s", file->path);
    if (!S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file; for a pipe, use standard output",
                         file->path);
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

static void let_go(struct file *file)
{
    file_sync(&file->transport);
    close_fd(&file->fd);
}

static void file_reopen(struct transport *transport)
{
    let_go((struct file *)transport);
    open_path((struct file *)transport, NULL);
}

static int rotate(struct file *file, struct error *error)
{
    int r = kept_rotate(file->path, file->keep, file->rotate_bytes);

    if (r < 0)
        return error_errno(error, r, "cannot keep the denials of %s", file->path);
    let_go(file);
    for (unsigned n = file->keep; n > 0; n--) {
        AUTO_FREE char *from = n > 1 ? xasprintf("%s.%u", file->path, n - 1) : xstrdup(file->path);
        AUTO_FREE char *to = xasprintf("%s.%u", file->path, n);

        if (rename(from, to) < 0 && errno != ENOENT)
            return error_errno(error, errno, "cannot rename %s", from);
    }
    return open_path(file, error);
}

/* A file that was moved or removed is noticed without a signal, so that nothing goes into a void.
 */
static int prepare(struct file *file, size_t size, struct error *error)
{
    struct stat held, named;
    int r;

    if (file->fd >= 0 && (fstat(file->fd, &held) < 0 || stat(file->path, &named) < 0 ||
                          held.st_ino != named.st_ino || held.st_dev != named.st_dev))
        let_go(file);
    if (file->fd < 0 && (r = open_path(file, error)) < 0)
        return r;
    if (file->rotate_bytes && fstat(file->fd, &held) == 0 && held.st_size &&
        (uint64_t)held.st_size + size > file->rotate_bytes)
        return rotate(file, error);
    return 0;
}

/* If the file is compressed, turns `data` into a frame in `room`. */
static int pack(const struct file *file, struct text *data, struct buf *room, struct error *error)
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
        if (batch->lines[i].outlasts)
            buf_append(out, batch->text.data + batch_offset(batch, i),
                       batch->lines[i].end - batch_offset(batch, i));
    }
    return (struct text){out->data, out->size};
}

static int file_deliver(struct transport *transport, struct batch *batch, struct error *error)
{
    struct file *file = (struct file *)transport;
    size_t start = batch_offset(batch, batch->done);
    struct text data = {batch->text.data + start, batch->text.size - start};
    AUTO_BUF struct buf lines = {0};
    struct text kept = lines_to_keep(file, batch, &lines);
    off_t before = 0;
    int r;

    if ((r = pack(file, &data, &file->frame, error)) < 0 ||
        (r = pack(file, &kept, &file->kept_frame, error)) < 0 ||
        (r = prepare(file, data.size, error)) < 0)
        return r;
    if (kept.size && (r = kept_add(file->path, kept, &before)) < 0)
        return error_errno(error, r, "cannot keep the denials of %s", file->path);
    if ((r = append_whole(file->fd, data)) < 0) {
        if (kept.size)
            kept_take_back(file->path, before);
        return error_errno(error, r, "cannot write %s", file->path);
    }
    batch->done = batch->count;
    return 0;
}

static void file_close(struct transport *transport)
{
    struct file *file = (struct file *)transport;

    close_fd(&file->fd);
    ZSTD_freeCCtx(file->compressor);
    buf_free(&file->frame);
    buf_free(&file->kept_frame);
    free(file->path);
    free(file);
}

int file_transport_open(const struct sink_options *options, struct transport **out,
                        struct error *error)
{
    struct file *file = xcalloc(1, sizeof(*file));
    uint64_t limit = options->file.rotate_bytes;
    int r;

    *file = (struct file){
        .transport = {.batch_bytes = limit ? MIN_OF(limit / 4 + 1, 256U << 10) : 256U << 10,
                      .deliver = file_deliver,
                      .sync = file_sync,
                      .reopen = file_reopen,
                      .close = file_close},
        .path = xstrdup(options->file.path),
        .fd = -1,
        .rotate_bytes = limit,
        .keep = options->file.keep ? options->file.keep : 5,
        .compressor = options->file.compress ? ZSTD_createCCtx() : NULL,
    };
    if (file->compressor)
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_checksumFlag, 1);
    if ((r = open_path(file, error)) < 0) {
        file_close(&file->transport);
        return r;
    }
    *out = &file->transport;
    return 0;
}
