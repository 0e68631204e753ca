#include "sensor/engine/ring.h"

#include <sys/mman.h>

#include "sensor/core.h"
#include "sensor/engine/maps.h"
#include "sensor/engine/pins.h"
#include "sensor/fanotify/leftover.h"

struct ring {
    unsigned long *consumed;
    const unsigned long *produced;
    const char *data;
    size_t size;
    unsigned long visited;
};

/* The kernel maps the data twice in a row, so a record that wraps is contiguous. */
static size_t mapped_size(const struct ring *ring)
{
    return (size_t)getpagesize() + ring->size + SMALLEST_RING_BYTES;
}

static int ring_open(struct ring *ring, int fd)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);
    void *memory;

    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
        return -errno;
    ring->size = info.max_entries;
    memory = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    ring->consumed = memory;
    memory = mmap(NULL, mapped_size(ring), PROT_READ, MAP_SHARED, fd, getpagesize());
    if (memory == MAP_FAILED)
        return -errno;
    ring->produced = memory;
    ring->data = (const char *)memory + (size_t)getpagesize();
    ring->visited = *ring->consumed;
    return 0;
}

int rings_open(struct sensor *sensor, struct error *error)
{
    int r = 0;

    sensor->rings = xcalloc(PK_RING_COUNT, sizeof(*sensor->rings));
    for (int i = 0; r == 0 && i < PK_RING_COUNT; i++)
        r = ring_open(&sensor->rings[i], sensor_ring_fd(sensor, (enum pk_ring)i));
    return r < 0 ? error_errno(error, r, "cannot map a ring") : 0;
}

void rings_close(struct sensor *sensor)
{
    for (int i = 0; sensor->rings && i < PK_RING_COUNT; i++) {
        struct ring *ring = &sensor->rings[i];

        if (ring->consumed)
            munmap(ring->consumed, (size_t)getpagesize());
        if (ring->produced)
            munmap((void *)ring->produced, mapped_size(ring));
    }
    free(take_ptr(sensor->rings));
}

int sensor_ring_fd(const struct sensor *sensor, enum pk_ring ring)
{
    return sensor->maps[ring == PK_RING_ALERTS ? MAP_ALERTS : MAP_ACTIVITY];
}

/* The kernel wakes the collector at an eighth, so such a ring is surely past a sixteenth. */
bool sensor_is_filling(const struct sensor *sensor)
{
    for (int i = 0; i < PK_RING_COUNT; i++) {
        const struct ring *ring = &sensor->rings[i];

        if (__atomic_load_n(ring->produced, __ATOMIC_ACQUIRE) - *ring->consumed >= ring->size / 16)
            return true;
    }
    return false;
}

/*
 * Steps `*position` over one entry, unless it is still being written. `*record` is null for one
 * that holds nothing for the caller.
 */
static bool ring_next(const struct ring *ring, unsigned long *position,
                      const struct pk_record **record)
{
    const char *entry = ring->data + (*position & (ring->size - 1));
    uint32_t header = __atomic_load_n((const uint32_t *)entry, __ATOMIC_ACQUIRE);
    uint32_t size = header & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
    const struct pk_record *found = (const void *)(entry + BPF_RINGBUF_HDR_SZ);

    if (header & (uint32_t)BPF_RINGBUF_BUSY_BIT)
        return false;
    *position += (size + BPF_RINGBUF_HDR_SZ + 7) & ~7UL;
    *record =
        header == size && size >= sizeof(*found) && found->size == size && found->slot < PROOF_SLOT
            ? found
            : NULL;
    return true;
}

size_t sensor_read(struct sensor *sensor, size_t limit,
                   void (*visit)(const struct pk_record *, void *), void *context)
{
    size_t count = 0;

    for (int i = 0; i < PK_RING_COUNT; i++) {
        struct ring *ring = &sensor->rings[i];
        unsigned long end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
        const struct pk_record *record;

        while (count < limit && ring->visited != end && ring_next(ring, &ring->visited, &record)) {
            if (record) {
                leftover_remove_recorded(record);
                visit(record, context);
                count++;
            }
        }
    }
    return count;
}

void sensor_commit(struct sensor *sensor)
{
    for (int i = 0; i < PK_RING_COUNT; i++) {
        struct ring *ring = &sensor->rings[i];
        unsigned long position = *ring->consumed;
        const struct pk_record *record;

        while (position != ring->visited && ring_next(ring, &position, &record)) {
            if (record && sensor->sessions[record->slot].id == record->session)
                sensor->sessions[record->slot].drained[i] += record->size;
        }
        __atomic_store_n(ring->consumed, position, __ATOMIC_RELEASE);
    }
}
