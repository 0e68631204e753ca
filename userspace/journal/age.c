#include "journal/age.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"

#define CLOCK_FILE "clock"
/* Two clocks cannot be read at the same instant, so a smaller change does not count as a step. */
#define STEP_MIN ((int64_t)NS_PER_SECOND)

static int64_t boot_time(uint64_t now)
{
    return (int64_t)(now - clock_ns(CLOCK_BOOTTIME));
}

static uint64_t moved(uint64_t time, int64_t step, uint64_t now)
{
    int64_t sum = (int64_t)(time + (uint64_t)step);

    return sum < 0 ? 0 : MIN_OF((uint64_t)sum, now);
}

/* If this fails, the next writer behaves as it would after a reboot. */
static void save_clock(const struct store *store)
{
    AUTO_CLOSE int fd = store_open_file(store, CLOCK_FILE, O_CREAT);

    if (fd < 0 || pwrite(fd, &store->clock, sizeof(store->clock), 0) != sizeof(store->clock))
        unlinkat(store->folder, CLOCK_FILE, 0);
}

static void follow_step(struct store *store, int64_t step, uint64_t now)
{
    char name[SEGMENT_NAME_SIZE];

    store->clock.boot_time = boot_time(now);
    /*
     * A backward step is saved first. Otherwise, after a crash half-way through the loop, the next
     * writer would age the segments a second time.
     */
    if (step < 0)
        save_clock(store);
    for (size_t i = 0; step && i < store->segment_count; i++) {
        struct stored_segment *segment = &store->segments[i];
        struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};

        segment->changed = moved(segment->changed, step, now);
        times[1].tv_sec = (time_t)(segment->changed / NS_PER_SECOND);
        utimensat(store->folder, segment_name(segment->block, name), times, AT_SYMLINK_NOFOLLOW);
    }
    store->created = moved(store->created, step, now);
    save_clock(store);
}

/*
 * Across a reboot, downtime cannot be told from a wrong clock, so a long interval counts as a step
 * of the clock.
 */
static int64_t step_since_last_boot(const struct store *store, uint64_t now)
{
    int64_t interval;

    if (!store->segment_count)
        return 0;
    interval = (int64_t)(now - store->segments[store->segment_count - 1].changed);
    return interval < 0 || (uint64_t)interval > store->max_age / 4 ? interval : 0;
}

void age_open(struct store *store, struct text boot_id)
{
    AUTO_CLOSE int fd = openat(store->folder, CLOCK_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    uint64_t now = clock_ns(CLOCK_REALTIME);
    struct stored_clock saved;

    store->clock.boot = table_key(0, boot_id.data, boot_id.size);
    if (read(fd, &saved, sizeof(saved)) == sizeof(saved) && saved.boot == store->clock.boot) {
        store->clock = saved;
        age_now(store);
    } else {
        follow_step(store, step_since_last_boot(store, now), now);
    }
}

uint64_t age_now(struct store *store)
{
    uint64_t now = clock_ns(CLOCK_REALTIME);
    int64_t step = (int64_t)((uint64_t)boot_time(now) - (uint64_t)store->clock.boot_time);

    if (step > STEP_MIN || step < -STEP_MIN)
        follow_step(store, step, now);
    return now;
}
