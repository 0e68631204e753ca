#include "exporters/sink/files.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "exporters/sink/kafka_files.h"
#include "journal/folder.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define APPEND_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

enum {
    LOG_MODE = 0640,
    CHUNK_BYTES = 1 << 20,
    KEEP_DEFAULT = 5,
};

struct sink_files {
    const struct sink_setup *setup;
    int journal;     /* the folder */
    struct stat log; /* of the file that the worker was given last */
};

int sink_files_open(const struct sink_setup *setup, struct sink_files **out, struct error *error)
{
    int journal = open(setup->journal_path, FOLDER_FLAGS);

    if (journal < 0)
        return error_errno(error, errno, "cannot read %s", setup->journal_path);
    *out = xcalloc(1, sizeof(**out));
    **out = (struct sink_files){.setup = setup, .journal = journal};
    return 0;
}

void sink_files_free(struct sink_files *files)
{
    if (files)
        close(files->journal);
    free(files);
}

static int list_segments(struct sink_files *files, struct buf *answer)
{
    AUTO_FREE uint64_t *segments = NULL;
    size_t count;
    int r;

    journal_follow_folder(files->setup->journal_path, &files->journal);
    if ((r = segments_list(files->journal, &segments, &count)) == 0)
        buf_append(answer, segments, count * sizeof(*segments));
    return r;
}

static int open_log(struct sink_files *files, struct error *error)
{
    const char *path = files->setup->options.file.path;
    AUTO_CLOSE int fd =
        open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, LOG_MODE);

    if (fd < 0 || fstat(fd, &files->log) < 0)
        return error_errno(error, errno, "cannot open %s", path);
    if (!S_ISREG(files->log.st_mode) && !S_ISCHR(files->log.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file; for a pipe, use standard output",
                         path);
    return take_fd(&fd);
}

static bool log_has_moved(const struct sink_files *files)
{
    struct stat named;

    return stat(files->setup->options.file.path, &named) < 0 || named.st_ino != files->log.st_ino ||
           named.st_dev != files->log.st_dev;
}

/* A descriptor that is open for writing alone must not let its user read a file through picket. */
static int open_reader(const struct sink_options *options)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", options->descriptor.fd);
    uid_t before = (uid_t)setfsuid(options->descriptor.uid);
    struct stat status;
    int fd = -ESPIPE;

    if (fstat(options->descriptor.fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        fd = -errno;
    setfsuid(before);
    return fd;
}

/*
 * Rotation keeps a log's denials and findings. Each of the log's files has a hidden file beside it
 * with a copy of those lines, so nothing is parsed. When rotation drops a file, its copy is
 * appended to FILE.kept.
 */

/* Returns the path of the copy for the log's file `number`, where 0 is the present file. */
static char *copy_path(const char *path, unsigned number)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;

    return xasprintf("%.*s.%s.keep-%u", (int)(name - path), path, name, number);
}

/* Opens the copy that belongs to the log's present file, for appending. */
static int rotation_open_copy(const char *path)
{
    AUTO_FREE char *copy = copy_path(path, 0);
    int fd = open(copy, APPEND_FLAGS, LOG_MODE);

    return fd < 0 ? -errno : fd;
}

/* Appends all of `from`, or nothing. */
static int append_file(int from, const char *path)
{
    AUTO_CLOSE int to = open(path, APPEND_FLAGS, LOG_MODE);
    AUTO_FREE char *chunk = xcalloc(1, CHUNK_BYTES);
    off_t before = to < 0 ? -1 : lseek(to, 0, SEEK_END);
    ssize_t n = 0;
    int r = 0;

    if (before < 0)
        return -errno;
    while (r == 0 && (n = read(from, chunk, CHUNK_BYTES)) > 0)
        r = write_all(to, chunk, (size_t)n);
    if (r == 0 && (n < 0 || fdatasync(to) < 0))
        r = -errno;
    if (r < 0)
        (void)!ftruncate(to, before);
    return r;
}

static int save_oldest(const char *path, unsigned keep, uint64_t limit)
{
    AUTO_FREE char *copy = copy_path(path, keep);
    AUTO_FREE char *kept = xasprintf("%s.kept", path);
    AUTO_FREE char *older = xasprintf("%s.kept.1", path);
    AUTO_CLOSE int fd = open(copy, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    int r;

    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    if (stat(kept, &status) == 0 && (uint64_t)status.st_size >= limit && rename(kept, older) < 0)
        return -errno;
    if ((r = append_file(fd, kept)) < 0)
        return r;
    return unlink(copy) < 0 ? -errno : 0;
}

static int rotate_copies(const char *path, unsigned keep, uint64_t limit)
{
    int r = save_oldest(path, keep, limit);

    for (unsigned n = keep; r == 0 && n > 0; n--) {
        AUTO_FREE char *from = copy_path(path, n - 1);
        AUTO_FREE char *to = copy_path(path, n);

        if (rename(from, to) < 0 && errno != ENOENT)
            r = -errno;
    }
    return r;
}

/* Moves FILE to FILE.1, and so on. If FILE.kept has `limit` bytes, it moves to FILE.kept.1. */
static int rotation_run(const char *path, unsigned keep, uint64_t limit, struct error *error)
{
    int r = rotate_copies(path, keep, limit);

    if (r < 0)
        return error_errno(error, r, "cannot keep the denials of %s", path);
    for (unsigned n = keep; n > 0; n--) {
        AUTO_FREE char *from = n > 1 ? xasprintf("%s.%u", path, n - 1) : xstrdup(path);
        AUTO_FREE char *to = xasprintf("%s.%u", path, n);

        if (rename(from, to) < 0 && errno != ENOENT)
            return error_errno(error, errno, "cannot rename %s", from);
    }
    return 0;
}

static int refuse(struct error *error)
{
    return error_set(error, EPERM, "the exporter asked for a file that its sink does not have");
}

static int open_requested(struct sink_files *files, const struct sink_request *request,
                          struct error *error)
{
    const struct sink_options *options = &files->setup->options;
    const struct kafka_options *kafka = &options->kafka;
    bool is_file = options->kind == SINK_FILE, is_stream = options->descriptor.fd >= 0;
    int fd;

    if (request->kind == ASK_SEGMENT)
        return segment_open(files->journal, request->number);
    if (request->kind == ASK_OUTPUT && is_file)
        return open_log(files, error);
    if (request->kind == ASK_OUTPUT && is_stream)
        return (fd = fcntl(options->descriptor.fd, F_DUPFD_CLOEXEC, 0)) < 0
                   ? error_errno(error, errno, "cannot write the log")
                   : fd;
    if (request->kind == ASK_READER && is_stream)
        return open_reader(options);
    if (request->kind == ASK_KEPT && is_file && options->file.rotate_bytes)
        return rotation_open_copy(options->file.path);
    if (request->kind == ASK_KAFKA_FILE && request->number < kafka->property_count &&
        kafka_property_is_location(&kafka->properties[request->number]))
        return kafka_copy_tls_file(&kafka->properties[request->number], error);
    if (request->kind == ASK_KAFKA_KEYTAB && kafka_property_value(kafka, KAFKA_KEYTAB))
        return kafka_copy_keytab(kafka, error);
    return refuse(error);
}

int sink_files_serve(struct sink_files *files, const struct sink_request *request,
                     struct buf *answer, int *fd, struct error *error)
{
    const struct sink_options *options = &files->setup->options;
    int r;

    switch (request->kind) {
    case ASK_SEGMENTS:
        return list_segments(files, answer);
    case ASK_LOG_MOVED:
        return options->kind == SINK_FILE ? log_has_moved(files) : refuse(error);
    case ASK_ROTATION:
        if (options->kind != SINK_FILE || !options->file.rotate_bytes)
            return refuse(error);
        return rotation_run(options->file.path, options->file.keep ?: KEEP_DEFAULT,
                            options->file.rotate_bytes, error);
    default:
        if ((r = open_requested(files, request, error)) < 0)
            return r;
        *fd = r;
        return 0;
    }
}
