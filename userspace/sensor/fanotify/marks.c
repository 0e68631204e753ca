/* Starting the compat responder, and having it mark files. */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/io.h"
#include "sensor/fanotify/responder.h"
#include "sensor/state.h"

/* Through a descriptor, since the state folder's path may be longer than an address can be. */
static struct sockaddr_un socket_address(int state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" RESPONDER_SOCKET,
             state);
    return address;
}

static int dial(int state)
{
    struct sockaddr_un address = socket_address(state);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return take_fd(&fd);
}

/* -EPIPE if the responder is gone. One that stalls kills itself, so this does not hang. */
static int command(int responder, int order, int fd)
{
    int result;

    if (send_with_fds(responder, &order, sizeof(order), &fd, fd >= 0) < 0 ||
        TEMP_FAILURE_RETRY(recv(responder, &result, sizeof(result), 0)) != sizeof(result))
        return -EPIPE;
    return result;
}

int marks_connect(struct sensor *sensor)
{
    AUTO_CLOSE int fd = dial(sensor->state);
    int r = fd < 0 ? fd : command(fd, ORDER_HELLO, sensor->request);

    if (r < 0 || (r = events_add(sensor, fd, EPOLLRDHUP)) < 0)
        return r;
    sensor->responder = take_fd(&fd);
    return 0;
}

/* In a child of a process that may have threads, so with system calls alone. */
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

int marks_listen_again(struct sensor *sensor)
{
    AUTO_CLOSE int listener = open_listener(sensor->state);

    return listener < 0 ? listener : command(sensor->responder, ORDER_LISTEN, listener);
}

int marks_start(struct sensor *sensor, struct error *error)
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
    r = marks_connect(sensor);
    if (r == -EPIPE || r == -ECONNREFUSED)
        return error_set(error, r, "the compat responder did not start");
    if (r < 0)
        return error_set(error, r,
                         "cannot use fanotify (%s): compat needs a kernel built with "
                         "CONFIG_FANOTIFY_ACCESS_PERMISSIONS=y",
                         strerror(-r));
    return 0;
}

int marks_add(struct sensor *sensor, int fd, bool children)
{
    return command(sensor->responder, children ? ORDER_MARK_CHILDREN : ORDER_MARK_FILE, fd);
}

void marks_remove(struct sensor *sensor, int fd)
{
    command(sensor->responder, ORDER_UNMARK, fd);
}

int marks_list(struct sensor *sensor, size_t limit, struct buf *out)
{
    int order = ORDER_LIST, fds[MESSAGE_FDS_MAX], r;
    size_t count = 0;

    if (send_with_fds(sensor->responder, &order, sizeof(order), NULL, 0) < 0 ||
        receive_with_fds(sensor->responder, &r, sizeof(r), fds, &count) != sizeof(r))
        r = -EPIPE;
    if (count)
        r = read_fd(fds[0], limit, out);
    while (count)
        close(fds[--count]);
    return r;
}

void marks_flush(struct sensor *sensor)
{
    if (sensor->responder >= 0)
        command(sensor->responder, ORDER_FLUSH, -1);
}

void marks_stop(int state)
{
    AUTO_CLOSE int fd = dial(state);

    if (fd >= 0)
        command(fd, ORDER_QUIT, -1);
    unlinkat(state, RESPONDER_SOCKET, 0);
}
