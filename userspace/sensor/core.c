#include "sensor/core.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"

#define BATCH 256

int kernel_request(int program, struct pk_request *request)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = request, .ctx_size_in = sizeof(*request));
    int r = bpf_prog_test_run_opts(program, &options);

    return r < 0 ? r : -(int)options.retval;
}

void epoch_advance(struct sensor *sensor)
{
    __atomic_add_fetch(&sensor->globals->epoch, 1, __ATOMIC_SEQ_CST);
}

/* A batch holds whole buckets, so unlike a walk by key it neither repeats nor starts over. */
int map_each(int map, size_t key_size, size_t value_size, map_visitor *visit, void *context)
{
    AUTO_FREE char *keys = xcalloc(BATCH, key_size);
    AUTO_FREE char *values = xcalloc(BATCH, value_size);
    uint32_t position = 0;
    int r = 0;

    for (bool first = true; r == 0; first = false) {
        uint32_t count = BATCH;

        r = bpf_map_lookup_batch(map, first ? NULL : &position, &position, keys, values, &count,
                                 NULL);
        if (r < 0 && r != -ENOENT)
            return r;
        for (uint32_t i = 0; i < count; i++)
            visit(keys + i * key_size, values + i * value_size, context);
    }
    return 0;
}

int map_each_label(const struct sensor *sensor, map_visitor *visit, void *context)
{
    return map_each(sensor->maps[MAP_LABELS], sizeof(struct pk_label_key), sizeof(struct pk_label),
                    visit, context);
}

int upkeep_on_event(struct sensor *sensor, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events};

    return epoll_ctl(sensor->poll, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void upkeep_after(struct sensor *sensor, uint64_t ns)
{
    struct itimerspec once = {
        .it_value = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)}};

    timerfd_settime(sensor->timer, 0, &once, NULL);
}

void upkeep_soon(struct sensor *sensor)
{
    upkeep_after(sensor, 1);
}
