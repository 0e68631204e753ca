#include "base/loop.h"

#include <errno.h>
#include <limits.h>

#include "base/deadline.h"
#include "base/mem.h"

enum {
    EVENTS_MAX = 64,
};

static uint64_t wake_at = UINT64_MAX;

static int epoll_fd(void)
{
    static int fd = -1;

    if (fd < 0)
        fd = epoll_create1(EPOLL_CLOEXEC);
    return fd;
}

int loop_add(struct loop_source *source)
{
    struct epoll_event event = {source->events, {.ptr = source}};

    return epoll_ctl(epoll_fd(), EPOLL_CTL_ADD, source->fd, &event) < 0 ? -errno : 0;
}

void loop_change(struct loop_source *source, uint32_t events)
{
    struct epoll_event event = {events, {.ptr = source}};

    if (source->fd >= 0 && source->events != events &&
        epoll_ctl(epoll_fd(), EPOLL_CTL_MOD, source->fd, &event) == 0)
        source->events = events;
}

void loop_remove(const struct loop_source *source)
{
    epoll_ctl(epoll_fd(), EPOLL_CTL_DEL, source->fd, NULL);
}

void loop_wake_within(uint64_t ms)
{
    uint64_t at = clock_ms() + MIN_OF(ms, INT_MAX);

    wake_at = MIN_OF(wake_at, at);
}

void loop_wait(void (*after)(void))
{
    struct epoll_event events[EVENTS_MAX];
    uint64_t now = clock_ms();
    int count = epoll_wait(epoll_fd(), events, EVENTS_MAX,
                           wake_at > now ? (int)MIN_OF(wake_at - now, INT_MAX) : 0);

    wake_at = UINT64_MAX;
    for (int i = 0; i < count; i++) {
        struct loop_source *source = events[i].data.ptr;

        source->ready(source, events[i].events);
        after();
    }
}
