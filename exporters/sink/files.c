#include "exporters/sink/files.h"

#include <fcntl.h>
#include <sys/fsuid.h>

#include "base/mem.h"
#include "base/same_file.h"
#include "exporters/sink/kafka_files.h"
#include "exporters/sink/rotation.h"
#include "journal/folder.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

enum {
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

/* If the journal's folder was removed, the writer has made a new one at the same path. */
static int list_segments(struct sink_files *files, struct buf *answer)
{
    const char *path = files->setup->journal_path;
    AUTO_FREE uint64_t *segments = NULL;
    size_t count;
    int fd, r;

    if (!leads_to_file(AT_FDCWD, path, files->journal) && (fd = open(path, FOLDER_FLAGS)) >= 0) {
        close(files->journal);
        files->journal = fd;
    }
    if ((r = segments_list(files->journal, &segments, &count)) == 0)
        buf_append(answer, segments, count * sizeof(*segments));
    return r;
}

static int open_segment(const struct sink_files *files, uint64_t segment)
{
    char name[SEGMENT_NAME_SIZE];
    int fd = openat(files->journal, segment_name(segment, name), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? -errno : fd;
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
        return open_segment(files, request->number);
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
