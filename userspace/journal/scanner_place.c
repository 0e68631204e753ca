/* Where a scanner reads: finding the journal, and naming a place in it. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/same_file.h"
#include "journal/scanner.h"

char *scanner_file_name(const struct scanner *scanner)
{
    char name[SEGMENT_NAME_SIZE];

    if (scanner_reads_one_file(scanner))
        return xstrdup(scanner->path);
    return xasprintf("%s/%s", scanner->path, segment_name(scanner->next.segment, name));
}

int scanner_blame(const struct scanner *scanner, uint64_t offset, struct error *error,
                  const char *format, ...)
{
    AUTO_FREE char *name = scanner_file_name(scanner);
    AUTO_BUF struct buf what = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&what, format, arguments);
    va_end(arguments);
    return error_set(error, EBADMSG, "%s, byte %" PRIu64 ": %s", name, offset, buf_string(&what));
}

int scanner_refuse(int code, const char *path, struct error *error)
{
    if (code == EACCES)
        return error_set(error, code,
                         "cannot read %s: permission denied. A journal holds every user's command "
                         "lines, so only root and the journal's group may read it: use sudo, or "
                         "read your own run's log with --log",
                         path);
    if (code == ENOENT)
        return error_set(error, code, "there is no journal at %s", path);
    return error_errno(error, code, "cannot read %s", path);
}

static int open_folder(struct scanner *scanner, struct error *error)
{
    AUTO_FREE char *inner = xasprintf("%s/" JOURNAL_FOLDER, scanner->path);

    if ((scanner->folder = open(inner, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
        free(scanner->path);
        scanner->path = take_ptr(inner);
        return 0;
    }
    if (errno != ENOENT)
        return scanner_refuse(errno, inner, error);
    if ((scanner->folder = open(scanner->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return scanner_refuse(errno, scanner->path, error);
    if (faccessat(scanner->folder, JOURNAL_PUBLIC_KEY, F_OK, 0) < 0) {
        AUTO_FREE uint64_t *segments = NULL;
        size_t count;

        if (segments_list(scanner->folder, &segments, &count) < 0 || !count)
            return scanner_refuse(ENOENT, inner, error);
    }
    return 0;
}

int scanner_open(struct scanner *scanner, const char *path, struct error *error)
{
    struct stat status;

    *scanner = (struct scanner)SCANNER_INIT;
    scanner->path = xstrdup(path);
    if (stat(path, &status) < 0)
        return scanner_refuse(errno, path, error);
    if (S_ISDIR(status.st_mode))
        return open_folder(scanner, error);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is neither a folder nor a regular file", path);
    return 0;
}

void scanner_follow_folder(struct scanner *scanner)
{
    int fd;

    if (leads_to_file(AT_FDCWD, scanner->path, scanner->folder) ||
        (fd = open(scanner->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return;
    close(scanner->folder);
    scanner->folder = fd;
}

void scanner_close(struct scanner *scanner)
{
    close_fd(&scanner->folder);
    close_fd(&scanner->fd);
    buf_free(&scanner->window);
    free(scanner->path);
    free(scanner->parts);
    free(scanner->held);
    free(scanner->payloads);
    *scanner = (struct scanner)SCANNER_INIT;
}

static void measure(const struct scanner *scanner, uint64_t *done, uint64_t *total)
{
    AUTO_FREE uint64_t *segments = NULL;
    char name[SEGMENT_NAME_SIZE];
    struct stat status;
    size_t count = 0;

    *done = scanner->next.offset;
    *total = scanner->folder < 0 ? scanner->size : 0;
    if (scanner->folder < 0 || segments_list(scanner->folder, &segments, &count) < 0)
        return;
    for (size_t i = 0; i < count; i++) {
        if (fstatat(scanner->folder, segment_name(segments[i], name), &status, 0) < 0)
            continue;
        *total += (uint64_t)status.st_size;
        *done += segments[i] < scanner->next.segment ? (uint64_t)status.st_size : 0;
    }
}

void scanner_show_progress(const struct scanner *scanner, struct progress *progress,
                           const char *doing)
{
    uint64_t done, total;

    if (!progress_due(progress))
        return;
    measure(scanner, &done, &total);
    progress_show(progress, doing, done, total);
}
