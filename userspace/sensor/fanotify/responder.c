#include "sensor/fanotify/responder.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/fanotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "base/io.h"
#include "base/paths.h"
#include "sensor/core.h"
#include "sensor/fanotify/readers.h"

#define STALL_SECONDS 5

static int run_order(int group, int order, int fd)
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

static void send_list(int group, int collector)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", group);
    AUTO_CLOSE int list = open(path, O_RDONLY | O_CLOEXEC);
    int result = list < 0 ? -errno : 0;

    send_with_fds(collector, &result, sizeof(result), &list, list >= 0);
}

static void serve(int group, int *collector)
{
    int order, fds[MESSAGE_FDS_MAX], result;
    size_t count;

    if (receive_with_fds(*collector, &order, sizeof(order), fds, &count) != sizeof(order)) {
        close_fd(collector);
    } else if (order == ORDER_LIST) {
        send_list(group, *collector);
    } else {
        result = run_order(group, order, count ? fds[0] : -1);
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

static int open_group(void)
{
    int group = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_TID |
                                  FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
                              O_RDONLY | O_CLOEXEC);

    return group < 0 ? -errno : readers_start(group) ?: group;
}

int sensor_responder_main(int argc, char **argv)
{
    /* The timer's SIGKILL ends even a stopped process, and the kernel then releases every opener.
     */
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec stall = {.it_value.tv_sec = STALL_SECONDS};
    struct pollfd waits[] = {{-1, POLLIN, 0}, {RESPONDER_LISTENER, POLLIN, 0}};
    /* A transient responder serves one collector, and exits when that one leaves. */
    bool transient = argc > 1 && strcmp(argv[argc - 1], "transient") == 0;
    struct bpf_prog_info program = {0};
    uint32_t size = sizeof(program);
    timer_t timer;
    int group;

    if (bpf_obj_get_info_by_fd(RESPONDER_PROGRAM, &program, &size) < 0 ||
        timer_create(CLOCK_MONOTONIC, &death, &timer) < 0) {
        say("only picket itself starts the responder");
        return EXIT_PICKET_FAILED;
    }
    prepare_process();
    group = open_group();
    for (;;) {
        if (group < 0 || readers_are_working())
            timer_settime(timer, 0, &stall, NULL);
        if (poll(waits, ARRAY_SIZE(waits), 1000) <= 0)
            continue;
        if (waits[0].revents) {
            serve(group, &waits[0].fd);
            if (waits[0].fd < 0 && (transient || group < 0))
                return 0;
        } else if (waits[1].revents) {
            close_fd(&waits[0].fd);
            waits[0].fd = accept4(RESPONDER_LISTENER, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        }
    }
}
