#include "forensics/source/lines.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "forensics/source/transcode.h"

enum {
    CHUNK = 65536,
};

struct lines {
    char *path;
    int fd;
    int spool; /* the copy of a pipe, or -1 */
    bool regular, standard, follow, at_end;
    off_t start;
    uint64_t done;
    struct transcoder transcoder;
    struct buf text;
    size_t taken, searched; /* within `text` */
    bool after_return;
    uint64_t number;
};

static void restart(struct lines *lines)
{
    transcode_free(&lines->transcoder);
    lines->text.size = lines->taken = lines->searched = 0;
    lines->done = lines->number = 0;
    lines->at_end = lines->after_return = false;
}

int spool_open(struct error *error)
{
    const char *folder = getenv("TMPDIR");
    AUTO_FREE char *path = xasprintf("%s/picket-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return error_errno(error, errno, "cannot make %s, for a copy of the input", path);
    unlink(path);
    return fd;
}

int lines_open(const char *path, unsigned flags, struct lines **out, struct error *error)
{
    CLEANUP(lines_close_p) struct lines *lines = xcalloc(1, sizeof(*lines));
    bool standard = strcmp(path, "-") == 0;
    struct stat status;

    lines->spool = -1;
    lines->path = xstrdup(standard ? "standard input" : path);
    lines->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (lines->fd < 0 || fstat(lines->fd, &status) < 0)
        return error_errno(error, errno, "cannot read %s", lines->path);
    lines->regular = S_ISREG(status.st_mode);
    lines->start = lines->regular ? lseek(lines->fd, 0, SEEK_CUR) : 0;
    lines->standard = standard;
    if (flags & LINES_FOLLOW)
        lines_follow(lines);
    if (flags & LINES_REWIND && !lines->regular && (lines->spool = spool_open(error)) < 0)
        return lines->spool;
    *out = take_ptr(lines);
    return 0;
}

void lines_follow(struct lines *lines)
{
    lines->follow = lines->regular && !lines->standard;
}

const char *lines_name(const struct lines *lines)
{
    return lines->path;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    close_fd(&lines->fd);
    close_fd(&lines->spool);
    transcode_free(&lines->transcoder);
    buf_free(&lines->text);
    free(lines->path);
    free(lines);
}

/* After a rewind it reads the spool to its end, and then goes on copying the pipe to it. */
static ssize_t read_chunk(struct lines *lines, char *room)
{
    ssize_t n = lines->spool >= 0 ? read(lines->spool, room, CHUNK) : 0;
    int r;

    if (n == 0 && (n = TEMP_FAILURE_RETRY(read(lines->fd, room, CHUNK))) > 0 && lines->spool >= 0 &&
        (r = write_all(lines->spool, room, (size_t)n)) < 0)
        return r;
    return n < 0 ? -errno : n;
}

/* At the end of a followed file, reopens the path if the file was rotated or emptied. */
static bool follow_path(struct lines *lines)
{
    AUTO_CLOSE int fd = open(lines->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat held, named;

    if (fd < 0 || fstat(fd, &named) < 0 || fstat(lines->fd, &held) < 0)
        return false;
    if ((uint64_t)held.st_size > lines->done)
        return true;
    /* The writer may still append to the old file until the new one has data. */
    if (held.st_ino == named.st_ino ? (uint64_t)held.st_size == lines->done : !named.st_size)
        return false;
    close_fd(&lines->fd);
    lines->fd = take_fd(&fd);
    restart(lines);
    return true;
}

/* Returns 1 if there may be more text, or 0 at the end. */
static int fill(struct lines *lines, struct error *error)
{
    ssize_t n;
    int r;

    if (lines->taken) {
        lines->text.size -= lines->taken;
        lines->searched -= lines->taken;
        memmove(lines->text.data, lines->text.data + lines->taken, lines->text.size);
        lines->taken = 0;
    }
    if (lines->text.size > LINE_BYTES_MAX)
        return error_set(error, EFBIG, "%s, line %" PRIu64 ": longer than the limit of %d MiB",
                         lines->path, lines->number + 1, LINE_BYTES_MAX >> 20);
    if ((r = transcode(&lines->transcoder, lines->at_end, &lines->text, error)) < 0)
        error_prefix(error, "cannot read %s", lines->path);
    if (r != 0 || lines->at_end)
        return r;
    if ((n = read_chunk(lines, buf_reserve(&lines->transcoder.input, CHUNK))) < 0)
        return error_errno(error, (int)n, "cannot read %s", lines->path);
    if (n == 0 && lines->follow)
        return follow_path(lines) ? 1 : -EAGAIN;
    lines->transcoder.input.size += (size_t)n;
    lines->done += (uint64_t)n;
    lines->at_end = n == 0;
    return 1;
}

/* A crash leaves NUL bytes in a file, and joining files leaves byte order marks within one. */
static struct text trim(struct text text)
{
    static const char blanks[] = " \t\f\x1a";

    for (;;) {
        size_t skip = text.size && memchr(blanks, text.data[0], sizeof(blanks));

        if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
            skip = 3;
        if (!skip)
            break;
        text = (struct text){text.data + skip, text.size - skip};
    }
    while (text.size && memchr(blanks, text.data[text.size - 1], sizeof(blanks)))
        text.size--;
    return text;
}

/* The first CR or LF that has not been taken, or null. */
static const char *find_end(struct lines *lines)
{
    const char *end = buf_string(&lines->text) + lines->text.size;
    const char *at = lines->text.data + lines->searched;

    while (at < end && !*(at += strcspn(at, "\r\n")))
        at++;
    lines->searched = lines->text.size;
    return at < end ? at : NULL;
}

int lines_next(struct lines *lines, struct line *line, struct error *error)
{
    for (;;) {
        const char *end = find_end(lines);
        size_t size;
        int r;

        if (!end && (r = fill(lines, error)) != 0) {
            if (r < 0)
                return r;
            continue;
        }
        size =
            end ? (size_t)(end - lines->text.data) - lines->taken : lines->text.size - lines->taken;
        if (!end && !size)
            return 0;
        lines->number += !(end && *end == '\n' && lines->after_return && !size);
        lines->after_return = end && *end == '\r';
        *line = (struct line){trim((struct text){lines->text.data + lines->taken, size}),
                              lines->number, end != NULL};
        lines->searched = lines->taken += size + (end != NULL);
        if (line->text.size)
            return 1;
    }
}

int lines_rewind(struct lines *lines, struct error *error)
{
    if (lseek(lines->spool >= 0 ? lines->spool : lines->fd, lines->start, SEEK_SET) < 0)
        return error_errno(error, errno, "cannot read %s a second time", lines->path);
    restart(lines);
    return 0;
}

void lines_progress(const struct lines *lines, uint64_t *done, uint64_t *total)
{
    struct stat status;

    *done = lines->done;
    *total = lines->regular && fstat(lines->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

bool lines_torn(const struct lines *lines)
{
    return lines->transcoder.within_frame;
}
