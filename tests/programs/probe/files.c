/* Reading and changing files. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "probe.h"

static int open_with(const char *path, int flags)
{
    return must(open(path, flags, 0644));
}

static const char *name_of(int fd)
{
    static char name[32];

    snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
    return name;
}

static void plant(int fd)
{
    must(write(fd, MARK, MARK_SIZE));
}

static void read_plain(char **words)
{
    show(open_with(words[0], O_RDONLY));
}

static void read_and_write(char **words)
{
    show(open_with(words[0], O_RDWR));
}

static void read_openat2(char **words)
{
    struct open_how how = {.resolve = RESOLVE_BENEATH};

    show(must(syscall(SYS_openat2, open_with(words[0], O_PATH), words[1], &how, sizeof(how))));
}

static void read_32(char **words)
{
    show((int)call32(5, low_copy(words[0], strlen(words[0]) + 1), O_RDONLY, 0));
}

static int open_uring(char **words, int flags)
{
    return uring_call(words[0], (struct io_uring_sqe){.opcode = IORING_OP_OPENAT,
                                                      .fd = AT_FDCWD,
                                                      .addr = (uintptr_t)words[1],
                                                      .open_flags = flags});
}

static void read_uring(char **words)
{
    if (strcmp(words[0], "direct") == 0)
        uring_read_direct(words[1]);
    else
        show(open_uring(words, O_RDONLY));
}

static void read_again(char **words)
{
    show(open_with(name_of(open_with(words[0], O_PATH)), O_RDONLY));
}

/* Opens the file after it has lost its name. */
static void read_unlinked(char **words)
{
    int fd = open_with(words[0], O_PATH);

    must(unlink(words[0]));
    show(open_with(name_of(fd), O_RDONLY));
}

/* PATH [drop]: with the caches dropped, the kernel finds the inode without any name. */
static void read_by_handle(char **words)
{
    static union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } name = {.handle.handle_bytes = MAX_HANDLE_SZ};
    int mount;

    must(name_to_handle_at(AT_FDCWD, words[0], &name.handle, &mount, 0));
    if (words[1]) {
        sync();
        write_file("/proc/sys/vm/drop_caches", "2");
    }
    show(must(open_by_handle_at(AT_FDCWD, &name.handle, O_RDONLY)));
}

/* Waits for someone else to open the file; the kernel then opens it for the listener too. */
static void read_by_fanotify(char **words)
{
    struct fanotify_event_metadata event;
    int group = must(fanotify_init(FAN_CLASS_NOTIF, O_RDONLY));

    must(fanotify_mark(group, FAN_MARK_ADD, FAN_OPEN, AT_FDCWD, words[0]));
    must(read(group, &event, sizeof(event)));
    show(event.fd);
}

static void read_descriptor(char **words)
{
    show((int)number(words[0]));
}

static void list(char **words)
{
    DIR *folder = fdopendir(open_with(words[0], O_RDONLY));

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        dprintf(STDOUT_FILENO, "%s\n", entry->d_name);
}

/* NAME COUNT: goes down through folders of one name, making those that are missing. */
static void descend(char **words)
{
    for (long depth = number(words[1]); depth > 0; depth--) {
        if (access(words[0], F_OK) < 0)
            must(mkdir(words[0], 0755));
        must(chdir(words[0]));
    }
}

/* PATH WORD */
static void put(char **words)
{
    must(dprintf(open_with(words[0], O_WRONLY | O_CREAT | O_TRUNC), "%s\n", words[1]));
}

static void append(char **words)
{
    plant(open_with(words[0], O_WRONLY | O_CREAT | O_APPEND));
}

static void append_uring(char **words)
{
    plant(open_uring(words, O_WRONLY | O_APPEND));
}

static void append_32(char **words)
{
    plant((int)call32(5, low_copy(words[0], strlen(words[0]) + 1), O_WRONLY | O_APPEND, 0));
}

static void append_again(char **words)
{
    plant(open_with(name_of(open_with(words[0], O_RDONLY)), O_WRONLY | O_APPEND));
}

static void open_to_read(char **words)
{
    open_with(words[0], O_RDONLY);
}

static void open_to_write(char **words)
{
    open_with(words[0], O_WRONLY);
}

/* Access mode 3 neither reads nor writes, but allows ioctls. */
static void open_to_control(char **words)
{
    open_with(words[0], O_ACCMODE);
}

static void open_truncating(char **words)
{
    open_with(words[0], O_RDONLY | O_TRUNC);
}

static void link_descriptor(char **words)
{
    must(linkat(AT_FDCWD, name_of(open_with(words[0], O_PATH)), AT_FDCWD, words[1],
                AT_SYMLINK_FOLLOW));
}

/* FOLDER PATH: writes a file that has no name, then gives it one. */
static void link_nameless(char **words)
{
    int fd = open_with(words[0], O_TMPFILE | O_WRONLY);

    plant(fd);
    must(linkat(AT_FDCWD, name_of(fd), AT_FDCWD, words[1], AT_SYMLINK_FOLLOW));
}

static void rename_uring(char **words)
{
    uring_call("worker", (struct io_uring_sqe){.opcode = IORING_OP_RENAMEAT,
                                               .fd = AT_FDCWD,
                                               .addr = (uintptr_t)words[0],
                                               .len = AT_FDCWD,
                                               .addr2 = (uintptr_t)words[1]});
}

static void unlink_uring(char **words)
{
    uring_call("worker", (struct io_uring_sqe){.opcode = IORING_OP_UNLINKAT,
                                               .fd = AT_FDCWD,
                                               .addr = (uintptr_t)words[0]});
}

static void make_immutable(char **words)
{
    int fd = open_with(words[0], O_RDONLY), flags;

    must(ioctl(fd, FS_IOC_GETFLAGS, &flags));
    must(ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_IMMUTABLE_FL}));
    must(ioctl(fd, FS_IOC_SETFLAGS, &flags));
}

/* An access list that lets everyone write. */
static void open_up_by_acl(char **words)
{
    static const uint32_t list[] = {2, 0x60001, ~0U, 0x60004, ~0U, 0x60020, ~0U};

    must(setxattr(words[0], "system.posix_acl_access", list, sizeof(list), 0));
}

CALL(change_folder, chdir(words[0]))
CALL(make_folder, mkdir(words[0], 0755))
CALL(make_fifo, mkfifo(words[0], 0644))
CALL(make_node, mknod(words[0], S_IFREG | 0644, 0))
CALL(make_link, link(words[0], words[1]))
CALL(make_symlink, symlink(words[0], words[1]))
CALL(move, rename(words[0], words[1]))
CALL(exchange, renameat2(AT_FDCWD, words[0], AT_FDCWD, words[1], RENAME_EXCHANGE))
CALL(remove_file, unlink(words[0]))
CALL(remove_folder, rmdir(words[0]))
CALL(cut, truncate(words[0], 0))
CALL(cut_descriptor, ftruncate(number(words[0]), 0))
CALL(remove_attribute, removexattr(words[0], words[1]))
CALL(change_mode, chmod(words[0], number(words[1])))
CALL(change_owner, chown(words[0], number(words[1]), -1))

const struct step file_steps[] = {
    {"read", 1, read_plain},
    {"read-rdwr", 1, read_and_write},
    {"read-openat2", 2, read_openat2},
    {"read-32", 1, read_32},
    {"read-uring", 2, read_uring},
    {"read-again", 1, read_again},
    {"read-unlinked", 1, read_unlinked},
    {"read-by-handle", 1, read_by_handle},
    {"read-by-fanotify", 1, read_by_fanotify},
    {"read-fd", 1, read_descriptor},
    {"list", 1, list},
    {"descend", 2, descend},
    {"put", 2, put},
    {"append", 1, append},
    {"append-uring", 2, append_uring},
    {"append-32", 1, append_32},
    {"append-again", 1, append_again},
    {"open-read", 1, open_to_read},
    {"open-write", 1, open_to_write},
    {"open-control", 1, open_to_control},
    {"open-truncate", 1, open_truncating},
    {"link-fd", 2, link_descriptor},
    {"link-nameless", 2, link_nameless},
    {"rename-uring", 2, rename_uring},
    {"unlink-uring", 1, unlink_uring},
    {"immutable", 1, make_immutable},
    {"acl", 1, open_up_by_acl},
    {"cd", 1, change_folder},
    {"mkdir", 1, make_folder},
    {"mkfifo", 1, make_fifo},
    {"mknod", 1, make_node},
    {"link", 2, make_link},
    {"symlink", 2, make_symlink},
    {"rename", 2, move},
    {"exchange", 2, exchange},
    {"unlink", 1, remove_file},
    {"rmdir", 1, remove_folder},
    {"truncate", 1, cut},
    {"truncate-fd", 1, cut_descriptor},
    {"remove-xattr", 2, remove_attribute},
    {"chmod", 2, change_mode},
    {"chown", 2, change_owner},
    {0},
};
