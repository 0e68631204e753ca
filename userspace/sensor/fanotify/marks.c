#include "sensor/fanotify/marks.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/mountinfo.h"
#include "base/paths.h"
#include "base/rooted.h"
#include "base/table.h"
#include "sensor/core.h"
#include "sensor/fanotify/responder.h"

#define LIST_MAX (256U << 20)
#define MINOR_BITS 20

struct marks {
    int responder; /* the connection to it, or -1 */
    bool died;     /* and marks_take_death() has yet to say so */
    unsigned deaths;
};

/* The state folder's path may be too long for an address, so this names it by its descriptor. */
static struct sockaddr_un socket_address(int state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" RESPONDER_SOCKET,
             state);
    return address;
}

static int connect_to_responder(int state)
{
    struct sockaddr_un address = socket_address(state);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return take_fd(&fd);
}

/* Returns -EPIPE if the responder is gone. One that stalls kills itself, so this cannot hang. */
static int command(int responder, int order, int fd)
{
    int result;

    if (send_with_fds(responder, &order, sizeof(order), &fd, fd >= 0) < 0 ||
        TEMP_FAILURE_RETRY(recv(responder, &result, sizeof(result), 0)) != sizeof(result))
        return -EPIPE;
    return result;
}

static int greet(struct sensor *sensor)
{
    AUTO_CLOSE int fd = connect_to_responder(sensor->state);
    int r = fd < 0 ? fd : command(fd, ORDER_HELLO, sensor->request);

    if (r < 0 || (r = upkeep_on_event(sensor, fd, EPOLLRDHUP)) < 0)
        return r;
    sensor->marks->responder = take_fd(&fd);
    return 0;
}

/* The parent may have threads, so this child makes only system calls. */
__attribute__((noreturn)) static void become_responder(int listener, int program, bool transient)
{
    char *argv[] = {"picket", SENSOR_RESPONDER_COMMAND, transient ? "transient" : NULL, NULL};
    char *environment[] = {NULL};
    int null = open("/dev/null", O_RDWR);
    sigset_t none;

    listener = fcntl(listener, F_DUPFD, RESPONDER_PROGRAM + 1);
    program = fcntl(program, F_DUPFD, RESPONDER_PROGRAM + 1);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (null < 0 || listener < 0 || program < 0 || setsid() < 0 || chdir("/") < 0 || _Fork() != 0)
        _exit(0);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    dup2(listener, RESPONDER_LISTENER);
    dup2(program, RESPONDER_PROGRAM);
    close_range(RESPONDER_PROGRAM + 1, ~0U, 0);
    execve("/proc/self/exe", argv, environment);
    _exit(EXIT_FAILURE);
}

static int open_listener(int state)
{
    struct sockaddr_un address = socket_address(state);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || fchmod(fd, 0600) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 4) < 0)
        return -errno;
    return take_fd(&fd);
}

static int start_responder(struct sensor *sensor, struct error *error)
{
    AUTO_CLOSE int listener = -1;
    pid_t child = -1;
    int r;

    marks_stop(sensor->state);
    listener = open_listener(sensor->state);
    if (listener < 0 || (child = fork()) < 0)
        return error_errno(error, listener < 0 ? listener : errno,
                           "cannot start the compat responder");
    if (child == 0)
        become_responder(listener, sensor->request, sensor->options.transient);
    close_fd(&listener);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    r = greet(sensor);
    if (r == -EPIPE || r == -ECONNREFUSED)
        return error_set(error, r, "the compat responder did not start");
    if (r < 0)
        return error_set(error, r,
                         "cannot use fanotify (%s): compat needs a kernel built with "
                         "CONFIG_FANOTIFY_ACCESS_PERMISSIONS=y",
                         strerror(-r));
    return 0;
}

int marks_open(struct sensor *sensor, struct error *error)
{
    sensor->marks = xcalloc(1, sizeof(*sensor->marks));
    sensor->marks->responder = -1;
    if (sensor->info.engine != ENGINE_COMPAT || (sensor->info.adopted && greet(sensor) == 0))
        return 0;
    sensor->marks->died = sensor->info.adopted;
    return start_responder(sensor, error);
}

void marks_close(struct sensor *sensor)
{
    if (!sensor->marks)
        return;
    close_fd(&sensor->marks->responder);
    if (sensor->options.transient)
        marks_stop(sensor->state);
    free(take_ptr(sensor->marks));
}

bool marks_take_death(struct sensor *sensor)
{
    struct marks *marks = sensor->marks;
    struct pollfd responder = {.fd = marks->responder, .events = POLLRDHUP};

    if (poll(&responder, 1, 0) > 0)
        close_fd(&marks->responder);
    else if (!marks->died)
        return false;
    marks->died = false;
    marks->deaths++;
    return true;
}

unsigned marks_deaths(const struct sensor *sensor)
{
    return sensor->marks->deaths;
}

int marks_restart(struct sensor *sensor, struct error *error)
{
    return sensor->marks->responder < 0 ? start_responder(sensor, error) : 0;
}

bool sensor_state_is_whole(const struct sensor *sensor)
{
    return sensor->marks->responder < 0 || faccessat(sensor->state, RESPONDER_SOCKET, F_OK, 0) == 0;
}

int sensor_restore_state(struct sensor *sensor, int folder, struct error *error)
{
    int r = dup3(folder, sensor->state, O_CLOEXEC) < 0 ? -errno : 0;

    if (r == 0 && !sensor_state_is_whole(sensor)) {
        AUTO_CLOSE int listener = open_listener(sensor->state);

        r = listener < 0 ? listener : command(sensor->marks->responder, ORDER_LISTEN, listener);
    }
    return r < 0 ? error_errno(error, r, "cannot make " RESPONDER_SOCKET) : 0;
}

int marks_add(struct sensor *sensor, int fd, bool children)
{
    return command(sensor->marks->responder, children ? ORDER_MARK_CHILDREN : ORDER_MARK_FILE, fd);
}

/* Appends the kernel's description of the marks, a line each. */
static int marks_list(struct sensor *sensor, size_t limit, struct buf *out)
{
    int order = ORDER_LIST, fds[MESSAGE_FDS_MAX], r;
    size_t count = 0;

    if (send_with_fds(sensor->marks->responder, &order, sizeof(order), NULL, 0) < 0 ||
        receive_with_fds(sensor->marks->responder, &r, sizeof(r), fds, &count) != sizeof(r))
        r = -EPIPE;
    if (count)
        r = read_fd(fds[0], limit, out);
    while (count)
        close(fds[--count]);
    return r;
}

void marks_flush(struct sensor *sensor)
{
    if (sensor->marks->responder >= 0)
        command(sensor->marks->responder, ORDER_FLUSH, -1);
}

void marks_stop(int state)
{
    AUTO_CLOSE int fd = connect_to_responder(state);

    if (fd >= 0)
        command(fd, ORDER_QUIT, -1);
    unlinkat(state, RESPONDER_SOCKET, 0);
}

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

void marks_prune(struct sensor *sensor)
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
            command(sensor->marks->responder, ORDER_UNMARK, fd);
    }
}
