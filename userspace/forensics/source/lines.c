#include "forensics/source/lines.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "exporters/format/ocsf_decode.h"
#include "forensics/source/transcode.h"

enum {
    CHUNK = 65536,
    OPENING_LINES_MAX = 100,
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

    /* As one of several logs. */
    size_t given;            /* its place among the paths */
    uint64_t time, sequence; /* of its first event */
    uint64_t last_line;
};

struct logs {
    struct lines **items;
    size_t count, current;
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
    lines->follow = flags & LINES_FOLLOW && lines->regular && !standard;
    if (flags & LINES_REWIND && !lines->regular && (lines->spool = spool_open(error)) < 0)
        return lines->spool;
    *out = take_ptr(lines);
    return 0;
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

static int lines_rewind(struct lines *lines, struct error *error)
{
    if (lseek(lines->spool >= 0 ? lines->spool : lines->fd, lines->start, SEEK_SET) < 0)
        return error_errno(error, errno, "cannot read %s a second time", lines->path);
    restart(lines);
    return 0;
}

/* A file with no event yet is the one that rotation has just made, so it goes last. */
static int find_first_event(struct lines *log, struct error *error)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    struct line line;
    int r = 0;

    log->time = UINT64_MAX;
    for (int i = 0; i < OPENING_LINES_MAX && (r = lines_next(log, &line, error)) > 0; i++) {
        if (ocsf_decode(&decoder, line.text, NULL) == 0) {
            log->time = decoder.event.time;
            log->sequence = decoder.event.sequence;
            break;
        }
    }
    return r < 0 ? r : lines_rewind(log, error);
}

static int compare_logs(const void *left, const void *right)
{
    const struct lines *a = *(struct lines *const *)left, *b = *(struct lines *const *)right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    return (a->given > b->given) - (a->given < b->given);
}

int logs_open(char *const *paths, size_t count, unsigned flags, struct logs **out,
              struct error *error)
{
    CLEANUP(logs_close_p) struct logs *logs = xcalloc(1, sizeof(*logs));
    unsigned each = count > 1 ? LINES_REWIND : flags & LINES_REWIND;
    struct lines *newest;

    logs->items = xcalloc(count, sizeof(struct lines *));
    logs->count = count;
    for (size_t i = 0; i < count; i++) {
        int r = lines_open(paths[i], each, &logs->items[i], error);

        if (r < 0 || (count > 1 && (r = find_first_event(logs->items[i], error)) < 0))
            return r;
        logs->items[i]->given = i;
    }
    qsort(logs->items, count, sizeof(struct lines *), compare_logs);
    newest = logs->items[count - 1];
    newest->follow = flags & LINES_FOLLOW && newest->regular && !newest->standard;
    *out = take_ptr(logs);
    return 0;
}

void logs_close(struct logs *logs)
{
    if (!logs)
        return;
    for (size_t i = 0; i < logs->count; i++)
        lines_close(logs->items[i]);
    free(logs->items);
    free(logs);
}

int logs_next(struct logs *logs, struct line *line, struct error *error)
{
    int r;

    while ((r = lines_next(logs->items[logs->current], line, error)) == 0 &&
           logs->current + 1 < logs->count)
        logs->current++;
    if (r > 0)
        logs->items[logs->current]->last_line = line->number;
    return r;
}

int logs_rewind(struct logs *logs, struct error *error)
{
    int r = 0;

    logs->current = 0;
    for (size_t i = 0; i < logs->count && r == 0; i++)
        r = lines_rewind(logs->items[i], error);
    return r;
}

void logs_progress(const struct logs *logs, uint64_t *done, uint64_t *total)
{
    *done = *total = 0;
    for (size_t i = 0; i < logs->count; i++) {
        const struct lines *lines = logs->items[i];
        struct stat status;

        *done += lines->done;
        *total += lines->regular && fstat(lines->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    }
}

const char *logs_name(const struct logs *logs)
{
    return logs->items[logs->current]->path;
}

const char *logs_torn(const struct logs *logs, uint64_t *last_line)
{
    for (size_t i = 0; i < logs->count; i++) {
        *last_line = logs->items[i]->last_line;
        if (logs->items[i]->transcoder.within_frame)
            return logs->items[i]->path;
    }
    return NULL;
}
