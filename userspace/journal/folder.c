#include "journal/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/same_file.h"

int journal_refuse(int code, const char *path, struct error *error)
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

static int open_folder(char **path, int *folder, struct error *error)
{
    AUTO_FREE char *inner = xasprintf("%s/" JOURNAL_FOLDER, *path);
    AUTO_FREE uint64_t *segments = NULL;
    size_t count;

    if ((*folder = open(inner, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
        free(*path);
        *path = take_ptr(inner);
        return 0;
    }
    if (errno != ENOENT)
        return journal_refuse(errno, inner, error);
    if ((*folder = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return journal_refuse(errno, *path, error);
    if (faccessat(*folder, JOURNAL_PUBLIC_KEY, F_OK, 0) < 0 &&
        (segments_list(*folder, &segments, &count) < 0 || !count))
        return journal_refuse(ENOENT, inner, error);
    return 0;
}

int journal_locate(char **path, int *folder, struct error *error)
{
    struct stat status;

    if (stat(*path, &status) < 0)
        return journal_refuse(errno, *path, error);
    if (S_ISDIR(status.st_mode))
        return open_folder(path, folder, error);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is neither a folder nor a regular file", *path);
    return 0;
}

void journal_follow_folder(const char *path, int *folder)
{
    int fd;

    if (leads_to_file(AT_FDCWD, path, *folder) ||
        (fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return;
    close(*folder);
    *folder = fd;
}

char *segment_name(uint64_t block, char out[SEGMENT_NAME_SIZE])
{
    snprintf(out, SEGMENT_NAME_SIZE, "%016" PRIu64 ".pkj", block);
    return out;
}

int segment_open(int folder, uint64_t block)
{
    char name[SEGMENT_NAME_SIZE];
    int fd = openat(folder, segment_name(block, name), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? -errno : fd;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

int segments_list(int folder, uint64_t **segments, size_t *count)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    char name[SEGMENT_NAME_SIZE];

    *segments = NULL;
    *count = 0;
    if (!listing)
        return error_negative(errno);
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        uint64_t block = strtoull(entry->d_name, NULL, 10);

        if (block < INT64_MAX && strcmp(entry->d_name, segment_name(block, name)) == 0)
            *ARRAY_PUSH(*segments, *count) = block;
    }
    if (*count)
        qsort(*segments, *count, sizeof(**segments), compare_numbers);
    return 0;
}

void segments_measure(int folder, uint64_t segment, uint64_t *before, uint64_t *total)
{
    AUTO_FREE uint64_t *segments = NULL;
    char name[SEGMENT_NAME_SIZE];
    struct stat status;
    size_t count;

    segments_list(folder, &segments, &count);
    for (size_t i = 0; i < count; i++) {
        if (fstatat(folder, segment_name(segments[i], name), &status, 0) < 0)
            continue;
        *total += (uint64_t)status.st_size;
        *before += segments[i] < segment ? (uint64_t)status.st_size : 0;
    }
}
