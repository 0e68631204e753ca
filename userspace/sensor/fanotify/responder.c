#include "sensor/fanotify/responder.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/fanotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "base/io.h"
#include "base/paths.h"
#include "sensor/core.h"
#include "sensor/fanotify/leftover.h"

#define STALL_SECONDS 5
#define READERS_MAX 256
#define IDLE_MAX 4
#define STACK_SIZE (256 << 10)
#define LAST_READER_WAIT_US 1000

static int group; /* of fanotify, or a negative errno */
static int poller;
static atomic_int readers, idle;
static atomic_bool answered;
/* Requests take turns, so that they need only one entry of the kernel's scratch pool. */
static pthread_mutex_t asking = PTHREAD_MUTEX_INITIALIZER;

static void answer(const struct fanotify_event_metadata *event)
{
    struct pk_request request = {
        .type = PK_REQUEST_CHECK_OPEN, .fd = event->fd, .pid = (uint32_t)event->pid};
    struct fanotify_response response = {.fd = event->fd};
    int r;

    pthread_mutex_lock(&asking);
    r = kernel_request(RESPONDER_PROGRAM, &request);
    pthread_mutex_unlock(&asking);
    /* With no verdict neither answer is safe, so exit: the collector then freezes the sessions. */
    if (r < 0 && r != -EPERM && r != -EEXIST)
        _exit(EXIT_FAILURE);
    if (r == -EEXIST)
        leftover_remove(event->fd, event->pid);
    response.response = r < 0 ? FAN_DENY : FAN_ALLOW;
    /* Close the file, or its opener could get no lease. Keep its number, which names the event. */
    dup2(STDIN_FILENO, event->fd);
    write_all(group, &response, sizeof(response));
    close(event->fd);
}

static void on_alarm(int signal)
{
    (void)signal;
}

/* If no reader can take over, blocking would hold up every opener, so this one open fails. */
static ssize_t read_briefly(struct fanotify_event_metadata *event)
{
    sigset_t alarm, before;
    ssize_t size;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, &before);
    ualarm(LAST_READER_WAIT_US, LAST_READER_WAIT_US);
    size = read(group, event, sizeof(*event));
    ualarm(0, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return size;
}

static int add_reader(void);

/*
 * Reading an event opens its file, and if that open fails the kernel denies the event. So a reader
 * must block where the opener would, as on a lease, and another reader takes over in the meantime.
 */
static void *read_events(void *unused)
{
    for (;;) {
        struct fanotify_event_metadata event;
        struct epoll_event ready;
        ssize_t size;

        if (epoll_wait(poller, &ready, 1, -1) <= 0)
            continue;
        size = --idle > 0 || add_reader() == 0 ? read(group, &event, sizeof(event))
                                               : read_briefly(&event);
        if (size == sizeof(event) && event.fd >= 0)
            answer(&event);
        answered = true;
        if (idle >= IDLE_MAX)
            break;
        idle++;
    }
    readers--;
    return unused;
}

static int add_reader(void)
{
    pthread_attr_t options;
    pthread_t thread;
    int r;

    pthread_attr_init(&options);
    pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&options, STACK_SIZE);
    idle++;
    r = ++readers > READERS_MAX ? EAGAIN : pthread_create(&thread, &options, read_events, NULL);
    if (r) {
        idle--;
        readers--;
    }
    pthread_attr_destroy(&options);
    return -r;
}

static int readers_start(void)
{
    const struct sigaction interrupt = {.sa_handler = on_alarm};
    struct epoll_event wanted = {.events = EPOLLIN};
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    sigaction(SIGALRM, &interrupt, NULL);
    group = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_TID |
                              FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
                          O_RDONLY | O_CLOEXEC);
    if (group < 0 || (poller = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, group, &wanted) < 0)
        return -errno;
    return add_reader();
}

static int run_order(int order, int fd)
{
    uint64_t events = FAN_OPEN_PERM | (order == ORDER_MARK_FILE ? 0 : FAN_EVENT_ON_CHILD);
    unsigned action = order == ORDER_UNMARK ? FAN_MARK_REMOVE : FAN_MARK_ADD;
    char path[FD_PATH_SIZE];

    if (group < 0)
        return group;
    if (order == ORDER_HELLO)
        return fd >= 0 && dup2(fd, RESPONDER_PROGRAM) < 0 ? -errno : 0;
    if (order == ORDER_LISTEN)
        return fd >= 0 && dup2(fd, RESPONDER_LISTENER) < 0 ? -errno : 0;
    if (order == ORDER_QUIT)
        _exit(EXIT_SUCCESS);
    if (order == ORDER_FLUSH)
        return fanotify_mark(group, FAN_MARK_FLUSH, 0, AT_FDCWD, NULL) < 0 ? -errno : 0;
    return fanotify_mark(group, action, events, AT_FDCWD, fd_path(path, fd)) < 0 ? -errno : 0;
}

static void send_list(int collector)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", group);
    AUTO_CLOSE int list = open(path, O_RDONLY | O_CLOEXEC);
    int result = list < 0 ? -errno : 0;

    send_with_fds(collector, &result, sizeof(result), &list, list >= 0);
}

static void serve(int *collector)
{
    int order, fds[MESSAGE_FDS_MAX], result;
    size_t count;

    if (receive_with_fds(*collector, &order, sizeof(order), fds, &count) != sizeof(order)) {
        close_fd(collector);
    } else if (order == ORDER_LIST) {
        send_list(*collector);
    } else {
        result = run_order(order, count ? fds[0] : -1);
        send_with_fds(*collector, &result, sizeof(result), NULL, 0);
    }
    while (count)
        close(fds[--count]);
}

static void prepare_process(void)
{
    prctl(PR_SET_NAME, "picket-respond");
    setpriority(PRIO_PROCESS, 0, -20);
    write_text(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
    mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

int sensor_responder_main(int argc, char **argv)
{
    /* The timer's SIGKILL ends even a stopped process, which releases every opener. */
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec stall = {.it_value.tv_sec = STALL_SECONDS};
    struct pollfd waits[] = {{-1, POLLIN, 0}, {RESPONDER_LISTENER, POLLIN, 0}};
    /* A transient responder serves one collector, and exits when that one leaves. */
    bool transient = argc > 1 && strcmp(argv[argc - 1], "transient") == 0;
    struct bpf_prog_info program = {0};
    uint32_t size = sizeof(program);
    timer_t timer;
    int r;

    if (bpf_obj_get_info_by_fd(RESPONDER_PROGRAM, &program, &size) < 0 ||
        timer_create(CLOCK_MONOTONIC, &death, &timer) < 0) {
        say("only picket itself starts the responder");
        return EXIT_PICKET_FAILED;
    }
    prepare_process();
    if ((r = readers_start()) < 0)
        group = r;
    for (;;) {
        if (group < 0 || atomic_exchange(&answered, false) || idle > 0)
            timer_settime(timer, 0, &stall, NULL);
        if (poll(waits, ARRAY_SIZE(waits), 1000) <= 0)
            continue;
        if (waits[0].revents) {
            serve(&waits[0].fd);
            if (waits[0].fd < 0 && (transient || group < 0))
                return 0;
        } else if (waits[1].revents) {
            close_fd(&waits[0].fd);
            waits[0].fd = accept4(RESPONDER_LISTENER, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        }
    }
}
