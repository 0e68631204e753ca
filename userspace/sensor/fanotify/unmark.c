/*
 * compat: removing the marks that no policy needs any more. Each holds an inode in memory, and
 * makes its openers wait. The kernel lists the marks, so this works for an earlier collector's too.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/table.h"
#include "sensor/state.h"

#define LIST_MAX (256U << 20)
#define MINOR_BITS 20

/* Without the generation, which the list lacks. A mark that is confused with another only stays. */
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

/* Only through the cache of names, so that no filesystem on the way can make the collector wait. */
static int open_mount(const char *path, uint64_t id)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    char again[FD_PATH_SIZE];
    struct statx facts;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &facts) < 0 ||
        facts.stx_mnt_id != id)
        return -1;
    return open(fd_path(again, fd), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int open_filesystem(const char *mounts, uint32_t device)
{
    AUTO_FREE char *numbers =
        xasprintf(" %u:%u ", device >> MINOR_BITS, device & ((1U << MINOR_BITS) - 1));
    int fd = -1;

    for (const char *at = mounts; fd < 0 && (at = strstr(at, numbers)); at++) {
        const char *line = memrchr(mounts, '\n', (size_t)(at - mounts)) ?: mounts;
        const char *point = strchr(at + strlen(numbers), ' ');
        AUTO_FREE char *path = point ? xmemdup(point + 1, strcspn(point + 1, " ")) : NULL;

        fd = path ? open_mount(path, strtoull(line, NULL, 10)) : -1;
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

void marks_sweep(struct sensor *sensor)
{
    CLEANUP(table_free) struct table labelled = {0};
    AUTO_BUF struct buf marks = {0};
    AUTO_BUF struct buf mounts = {0};
    AUTO_CLOSE int filesystem = -1;
    uint32_t opened = 0;
    char *rest;

    /* A file whose label was lost is refused only while it has its mark. */
    if (sensor->responder < 0 || memchr(sensor->globals->lacks_labels, 1, PK_POLICIES_MAX) ||
        map_each(sensor->maps[MAP_LABELS], sizeof(struct pk_label_key), sizeof(struct pk_label),
                 note_label, &labelled) < 0 ||
        marks_list(sensor, LIST_MAX, &marks) < 0 ||
        read_file(AT_FDCWD, "/proc/self/mountinfo", LIST_MAX, &mounts) < 0)
        return;
    rest = buf_string(&marks);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        uint32_t device = (uint32_t)hex_field(line, " sdev:");
        AUTO_CLOSE int fd = -1;

        if (!device || table_get(&labelled, inode_key(hex_field(line, " ino:"), device)))
            continue;
        if (device != opened) {
            close_fd(&filesystem);
            filesystem = open_filesystem(buf_string(&mounts), opened = device);
        }
        if (filesystem >= 0 && (fd = open_marked(filesystem, line)) >= 0)
            marks_remove(sensor, fd);
    }
}
