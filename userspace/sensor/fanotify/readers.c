/*
 * Reading an event opens its file, and if that open fails the kernel denies the event. So a reader
 * must block where the opener would, as on a lease, and another reader takes over in the meantime.
 */
#include "sensor/fanotify/readers.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/fanotify.h>

#include "base/io.h"
#include "sensor/core.h"
#include "sensor/fanotify/leftover.h"
#include "sensor/fanotify/responder.h"

#define READERS_MAX 256
#define IDLE_MAX 4
#define STACK_SIZE (256 << 10)
#define LAST_READER_WAIT_US 1000

static int group, poller;
static atomic_int readers, idle;
static atomic_bool answered;
/* Requests are made one at a time, so that they take only one entry of the kernel's scratch pool.
 */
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

int readers_start(int fanotify)
{
    const struct sigaction interrupt = {.sa_handler = on_alarm};
    struct epoll_event wanted = {.events = EPOLLIN};
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    sigaction(SIGALRM, &interrupt, NULL);
    group = fanotify;
    poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0 || epoll_ctl(poller, EPOLL_CTL_ADD, group, &wanted) < 0)
        return -errno;
    return add_reader();
}

bool readers_are_working(void)
{
    return atomic_exchange(&answered, false) || idle > 0;
}
