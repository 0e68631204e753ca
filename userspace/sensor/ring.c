/* Reading the rings. libbpf's reader frees each record at once; this one waits until it is stored.
 */
#include <sys/mman.h>

#include "sensor/fanotify/leftover.h"
#include "sensor/state.h"

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

/* The kernel lays the data out twice over, so that a record that wraps is in one piece. */
static size_t mapped_size(const struct ring *ring)
{
    return page_size() + ring->size + SMALLEST_RING_BYTES;
}

static int ring_open(struct ring *ring, int fd)
{
    struct bpf_map_info facts = {0};
    uint32_t size = sizeof(facts);
    void *memory;

    if (bpf_obj_get_info_by_fd(fd, &facts, &size) < 0)
        return -errno;
    ring->size = facts.max_entries;
    memory = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    ring->consumed = memory;
    memory = mmap(NULL, mapped_size(ring), PROT_READ, MAP_SHARED, fd, (off_t)page_size());
    if (memory == MAP_FAILED)
        return -errno;
    ring->produced = memory;
    ring->data = (const char *)memory + page_size();
    ring->visited = *ring->consumed;
    return 0;
}

int rings_open(struct sensor *sensor, struct error *error)
{
    int r = ring_open(&sensor->rings[PK_RING_ALERTS], sensor->maps[MAP_ALERTS]);

    if (r == 0)
        r = ring_open(&sensor->rings[PK_RING_ACTIVITY], sensor->maps[MAP_ACTIVITY]);
    return r < 0 ? error_errno(error, r, "cannot map a ring") : 0;
}

void rings_close(struct sensor *sensor)
{
    for (int i = 0; i < PK_RING_COUNT; i++) {
        struct ring *ring = &sensor->rings[i];

        if (ring->consumed)
            munmap(ring->consumed, page_size());
        if (ring->produced)
            munmap((void *)ring->produced, mapped_size(ring));
        *ring = (struct ring){0};
    }
}

int sensor_ring_fd(const struct sensor *sensor, enum pk_ring ring)
{
    return sensor->maps[ring == PK_RING_ALERTS ? MAP_ALERTS : MAP_ACTIVITY];
}

/* Half of the kernel's step, so that a ring which has woken the collector counts for sure. */
bool sensor_is_filling(const struct sensor *sensor)
{
    for (const struct ring *ring = sensor->rings; ring < sensor->rings + PK_RING_COUNT; ring++) {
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
