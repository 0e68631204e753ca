#include "sensor/fanotify/leftover.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/rooted.h"

static int open_folder(int top, const char *path, uint64_t resolve)
{
    return open_resolved(top, path, O_PATH | O_DIRECTORY,
                         RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS | resolve);
}

static bool is_empty_file(int folder, const char *name, struct stat *out)
{
    return folder >= 0 && fstatat(folder, name, out, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(out->st_mode) && out->st_size == 0;
}

/* The opener controls the path, so the name is removed only if it still leads to the file `fd`. */
static bool remove_below(const char *root, const char *folder, const char *name, int fd)
{
    AUTO_CLOSE int top = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int parent = open_folder(top, folder, 0);
    struct stat created, named;

    return fstat(fd, &created) == 0 && is_empty_file(parent, name, &named) &&
           named.st_dev == created.st_dev && named.st_ino == created.st_ino &&
           unlinkat(parent, name, 0) == 0;
}

void leftover_remove(int fd, pid_t opener)
{
    AUTO_FREE char *root = xasprintf("/proc/%d/root", opener);
    char link[FD_PATH_SIZE], path[PATH_MAX] = "";
    char *slash;

    if (readlink(fd_path(link, fd), path, sizeof(path) - 1) < 0 || !(slash = strrchr(path, '/')))
        return;
    *slash = '\0';
    /* The path starts at the root of the opener's mounts, which after a chroot is not its root. */
    if (!remove_below(root, *path ? path : "/", slash + 1, fd))
        remove_below("/", *path ? path : "/", slash + 1, fd);
}

/*
 * The process and its mounts are gone, so the path may lead to another file here. A file is removed
 * only if it has the recorded inode number and owner. Cached look-ups keep the collector from
 * waiting.
 */
void leftover_remove_recorded(const struct pk_record *record)
{
    AUTO_FREE char *reversed = NULL;
    AUTO_CLOSE int folder = -1;
    struct stat named;
    char *slash;

    if (!(record->flags & PK_FLAG_KILLED) || record->type != PK_FILE ||
        record->detail.file.op != PK_FILE_CREATE || record->text_flags[0] != PK_TEXT_REVERSED ||
        !record->text_size[0])
        return;
    reversed = xmemdup(record + 1, record->text_size[0] - 1U);
    folder = open("/", O_PATH | O_CLOEXEC);
    while ((slash = strrchr(reversed, '/'))) {
        AUTO_CLOSE int above = take_fd(&folder);

        folder = open_folder(above, slash + 1, RESOLVE_CACHED);
        *slash = '\0';
    }
    if (is_empty_file(folder, reversed, &named) && named.st_ino == record->detail.file.inode &&
        named.st_uid == record->actor.euid)
        unlinkat(folder, reversed, 0);
}
