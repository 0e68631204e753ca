/* The event loop of a process. One thread uses it, and its times are those of clock_ms(). */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

/* A descriptor in the loop. It must stay at one address until loop_wait() next returns. */
struct loop_source {
    int fd;
    uint32_t events;
    void (*ready)(struct loop_source *source, uint32_t events);
};

int loop_add(struct loop_source *source);
/* Does nothing if the source has no descriptor. */
void loop_change(struct loop_source *source, uint32_t events);
/* Leaves the descriptor open. */
void loop_remove(const struct loop_source *source);

/* Makes the next loop_wait() return within this time. */
void loop_wake_within(uint64_t ms);
/* Waits for an event, and calls `ready` for each source that has one, each followed by `after`. */
void loop_wait(void (*after)(void));
