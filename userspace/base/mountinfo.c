#include "base/mountinfo.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"

#define MOUNTINFO_BYTES_MAX (64 << 20)

static const struct {
    const char *type;
    unsigned long magic; /* 0 where another row has it, or the kernel's headers do not */
    enum mount_kind kind;
} known[] = {
    {"proc", PROC_SUPER_MAGIC, MOUNT_KERNEL},
    {"sysfs", SYSFS_MAGIC, MOUNT_KERNEL},
    {"autofs", AUTOFS_SUPER_MAGIC, MOUNT_REMOTE},
    {"fuse", FUSE_SUPER_MAGIC, MOUNT_REMOTE},
    {"nfs", NFS_SUPER_MAGIC, MOUNT_REMOTE},
    {"cifs", CIFS_SUPER_MAGIC, MOUNT_REMOTE},
    {"smb3", SMB2_SUPER_MAGIC, MOUNT_REMOTE},
    {"9p", V9FS_MAGIC, MOUNT_REMOTE},
    {"ceph", CEPH_SUPER_MAGIC, MOUNT_REMOTE},
    {"afs", AFS_FS_MAGIC, MOUNT_REMOTE},
    {"coda", CODA_SUPER_MAGIC, MOUNT_REMOTE},
    {"lustre", 0, MOUNT_REMOTE},
    {"gpfs", 0, MOUNT_REMOTE},
    {"beegfs", 0, MOUNT_REMOTE},
    {"pvfs2", 0, MOUNT_REMOTE},
};

/* mountinfo writes a space, tab, line break or backslash as three octal digits. */
static const char *unescape(char *text)
{
    char *to = text;

    for (const char *from = text; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return text;
}

static void add_line(struct mounts *mounts, char *line)
{
    char *type = strstr(line, " - "), *fields[5], *minor;
    unsigned long major;

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!type || !line || line > type)
        return;
    type += 3;
    major = strtoul(fields[2], &minor, 10);
    *ARRAY_PUSH(mounts->items, mounts->count) = (struct mount){
        strtoull(fields[0], NULL, 10), makedev(major, *minor ? strtoul(minor + 1, NULL, 10) : 0),
        unescape(fields[3]), unescape(fields[4]), strsep(&type, " ")};
}

void mounts_read(struct mounts *mounts)
{
    mounts_read_file(mounts, "/proc/thread-self/mountinfo");
}

void mounts_read_file(struct mounts *mounts, const char *path)
{
    *mounts = (struct mounts){0};
    if (read_file(AT_FDCWD, path, MOUNTINFO_BYTES_MAX, &mounts->text) < 0)
        return;
    for (char *rest = buf_string(&mounts->text), *line; (line = strsep(&rest, "\n"));)
        add_line(mounts, line);
}

void mounts_free(struct mounts *mounts)
{
    buf_free(&mounts->text);
    free(mounts->items);
    table_free(&mounts->kinds);
}

const struct mount *mounts_find(const struct mounts *mounts, uint64_t id)
{
    for (size_t i = 0; i < mounts->count; i++) {
        if (mounts->items[i].id == id)
            return &mounts->items[i];
    }
    return NULL;
}

/* By prefix, for nfs4, fuseblk and fuse.sshfs. */
static enum mount_kind kind_of_type(const char *type)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (starts_with(type, known[i].type))
            return known[i].kind;
    }
    return MOUNT_LOCAL;
}

/*
 * statfs() would wait for a FUSE or NFS server, so look for the backing device that both register
 * under their superblock's number.
 */
static bool has_server(dev_t device)
{
    AUTO_FREE char *name = xasprintf("/sys/class/bdi/%u:%u%s", major(device), minor(device),
                                     major(device) ? "-fuseblk" : "");

    return access(name, F_OK) == 0;
}

static enum mount_kind kind_of_foreign(const struct mounts *mounts, dev_t device, int fd)
{
    struct statfs about;

    for (size_t i = 0; i < mounts->count; i++) {
        if (mounts->items[i].device == device)
            return kind_of_type(mounts->items[i].type);
    }
    if (has_server(device) || fstatfs(fd, &about) < 0)
        return MOUNT_REMOTE;
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (known[i].magic == (uint32_t)about.f_type)
            return known[i].kind;
    }
    return MOUNT_LOCAL;
}

enum mount_kind mounts_kind(struct mounts *mounts, uint64_t id, dev_t device, int fd)
{
    uintptr_t kind = (uintptr_t)table_get(&mounts->kinds, id);

    if (!kind) {
        const struct mount *mount = mounts_find(mounts, id);

        kind = mount ? kind_of_type(mount->type) : kind_of_foreign(mounts, device, fd);
        table_put(&mounts->kinds, id, (void *)kind);
    }
    return (enum mount_kind)kind;
}

const char *path_below(const char *path, const char *folder)
{
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

    if (strncmp(path, folder, size) != 0 || (path[size] && path[size] != '/'))
        return NULL;
    return strcmp(path + size, "/") == 0 ? "" : path + size;
}
