#include "sensor/fanotify/unmark.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/hex.h"
#include "base/mountinfo.h"
#include "base/paths.h"
#include "base/rooted.h"
#include "base/table.h"
#include "sensor/core.h"
#include "sensor/fanotify/marks.h"

#define LIST_MAX (256U << 20)
#define MINOR_BITS 20

/* The list of marks has no generations. If two inodes get one key, a mark merely stays longer. */
static uint64_t inode_key(uint64_t number, uint32_t device)
{
    return table_key(device, &number, sizeof(number));
}

static void note_label(const void *key, const void *label, void *labelled)
{
    const struct pk_inode *inode = &((const struct pk_label_key *)key)->inode;

    (void)label;
    table_put(labelled, inode_key(inode->number, inode->device), labelled);
}

/* This uses only the dentry cache, so no filesystem on the way can make the collector wait. */
static int open_mount(const struct mount *mount)
{
    AUTO_CLOSE int fd = open_resolved(AT_FDCWD, mount->point, O_PATH | O_DIRECTORY,
                                      RESOLVE_CACHED | RESOLVE_NO_SYMLINKS);
    char again[FD_PATH_SIZE];
    struct statx folder;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &folder) < 0 ||
        folder.stx_mnt_id != mount->id)
        return -1;
    return open(fd_path(again, fd), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* `device` is in the kernel's own encoding. */
static int open_filesystem(const struct mounts *mounts, uint32_t device)
{
    dev_t wanted = makedev(device >> MINOR_BITS, device & ((1U << MINOR_BITS) - 1));
    int fd = -1;

    for (size_t i = 0; fd < 0 && i < mounts->count; i++) {
        if (mounts->items[i].device == wanted)
            fd = open_mount(&mounts->items[i]);
    }
    return fd;
}

static uint64_t hex_field(const char *line, const char *name)
{
    const char *at = strstr(line, name);

    return at ? strtoull(at + strlen(name), NULL, 16) : 0;
}

static int open_marked(int filesystem, const char *line)
{
    AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + MAX_HANDLE_SZ);
    const char *digits = strstr(line, " f_handle:");

    handle->handle_bytes = (unsigned)hex_field(line, " fhandle-bytes:");
    handle->handle_type = (int)hex_field(line, " fhandle-type:");
    if (!digits || handle->handle_bytes > MAX_HANDLE_SZ ||
        !hex_parse(text_of(digits + strlen(" f_handle:")), handle->f_handle, handle->handle_bytes))
        return -1;
    return open_by_handle_at(filesystem, handle, O_PATH | O_CLOEXEC);
}

void unmark_unlabelled(struct sensor *sensor)
{
    CLEANUP(table_free) struct table labelled = {0};
    AUTO_BUF struct buf marks = {0};
    CLEANUP(mounts_free) struct mounts mounts = {0};
    AUTO_CLOSE int filesystem = -1;
    uint32_t opened = 0;
    char *rest;

    /* A file whose label was lost is refused only while it has its mark. */
    if (sensor->info.engine != ENGINE_COMPAT ||
        memchr(sensor->globals->lacks_labels, 1, PK_POLICIES_MAX) ||
        map_each_label(sensor, note_label, &labelled) < 0 ||
        marks_list(sensor, LIST_MAX, &marks) < 0)
        return;
    mounts_read(&mounts);
    rest = buf_string(&marks);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        uint32_t device = (uint32_t)hex_field(line, " sdev:");
        AUTO_CLOSE int fd = -1;

        if (!device || table_get(&labelled, inode_key(hex_field(line, " ino:"), device)))
            continue;
        if (device != opened) {
            close_fd(&filesystem);
            filesystem = open_filesystem(&mounts, opened = device);
        }
        if (filesystem >= 0 && (fd = open_marked(filesystem, line)) >= 0)
            marks_remove(sensor, fd);
    }
}
