#include "sensor/engine/maps.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "sensor/core.h"
#include "sensor/engine/pins.h"

#define ALERT_RING_BYTES (1U << 20)
#define ACTIVITY_RING_BYTES (4U << 20)

static const char *const map_names[MAP_COUNT] = {
    [MAP_GLOBALS] = "globals",
    [MAP_SESSIONS] = "sessions",
    [MAP_MEMBERS] = "members",
    [MAP_IMAGES] = "images",
    [MAP_LABELS] = "labels",
    [MAP_DNS_STATES] = "dns_states",
    [MAP_ALERTS] = "alerts",
    [MAP_ACTIVITY] = "activity",
    [MAP_BINDINGS] = "bindings",
    [MAP_GRANTS] = "grants",
    [MAP_QUOTAS] = "quotas",
    [MAP_NSCD_RELAY] = "nscd_relay",
    [MAP_METRICS_PORT] = "metrics_port",
    [MAP_SCAN_BELL] = "scan_bell",
};

static uint32_t scratch_count(void)
{
    return 96 + 2 * (uint32_t)MAX_OF(libbpf_num_possible_cpus(), 1);
}

static uint32_t ring_size(size_t wanted)
{
    uint32_t size = MAX_OF(SMALLEST_RING_BYTES, (uint32_t)getpagesize());

    while (size < wanted && size < 1U << 30)
        size *= 2;
    return size;
}

static uint32_t scale_of(const struct sensor *sensor)
{
    return sensor->options.scale ?: 1;
}

void maps_size(const struct sensor *sensor, struct bpf_object *object)
{
    static const char *const scaled[] = {"members",    "threads",    "labels",    "dns_pending",
                                         "dns_grants", "dns_labels", "dns_visits"};
    const size_t scale = scale_of(sensor);
    uint32_t activity = ring_size(sensor->options.ring_bytes ?: ACTIVITY_RING_BYTES * scale);

    for (size_t i = 0; i < ARRAY_SIZE(scaled); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, scaled[i]);

        bpf_map__set_max_entries(map, bpf_map__max_entries(map) * (uint32_t)scale);
    }
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "activity"), activity);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "alerts"),
                             MIN_OF(activity, ring_size(ALERT_RING_BYTES * scale)));
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "work_areas"), scratch_count());
}

/* Scratch memory holds nothing between calls, and its layout may change with any build. */
static bool is_state(const struct bpf_map *map)
{
    return !bpf_map__is_internal(map) && strcmp(bpf_map__name(map), "work_areas") != 0;
}

int maps_reuse(struct bpf_object *object, const char *folder, struct error *error)
{
    struct bpf_map *map;

    bpf_object__for_each_map(map, object)
    {
        AUTO_FREE char *path = xasprintf("%s/maps/%s", folder, bpf_map__name(map));
        AUTO_CLOSE int fd = is_state(map) ? bpf_obj_get(path) : -1;
        uint32_t size = bpf_map__value_size(map);

        if (fd >= 0 && (bpf_map__reuse_fd(map, fd) < 0 || bpf_map__value_size(map) != size))
            return error_set(error, EPROTO,
                             "%s is from a picket that this one cannot take over from: end its "
                             "sessions, then run 'picket unload'",
                             path);
    }
    return 0;
}

int maps_pin(struct bpf_object *object, const char *folder, struct error *error)
{
    AUTO_FREE char *maps = xasprintf("%s/maps", folder);
    struct bpf_map *map;
    int r = 0;

    bpf_object__for_each_map(map, object)
    {
        if (r == 0 && is_state(map))
            r = pins_add(bpf_map__fd(map), maps, bpf_map__name(map), error);
    }
    return r;
}

static void *map_memory(int fd, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static int map_shared_state(struct sensor *sensor, struct error *error)
{
    struct pk_request request = {.type = PK_REQUEST_REGISTER};
    struct pk_globals *globals = map_memory(sensor->maps[MAP_GLOBALS], sizeof(*globals));
    int r;

    sensor->globals = globals;
    sensor->sessions =
        map_memory(sensor->maps[MAP_SESSIONS], sizeof(struct pk_session) * PK_SESSIONS_MAX);
    if (!globals || !sensor->sessions)
        return error_errno(error, errno, "cannot map the kernel's tables");
    r = kernel_request(sensor->request, &request);
    if (r < 0)
        return error_errno(error, r, "the kernel does not take requests");
    sensor->task = request.task;
    if (!globals->work_areas) {
        if (getrandom(globals->seed, sizeof(globals->seed), 0) < 0)
            return error_errno(error, errno, "cannot draw a seed");
        globals->pid_level = request.pid_level;
        globals->mount_namespace = request.mount_namespace;
        globals->scale = scale_of(sensor);
        globals->work_areas = scratch_count();
    }
    sensor->info.scale = (uint32_t)globals->scale;
    memcpy(sensor->info.seed, globals->seed, sizeof(globals->seed));
    return 0;
}

int maps_open(struct sensor *sensor, const struct bpf_object *object, const char *folder,
              struct error *error)
{
    for (int i = 0; i < MAP_COUNT; i++) {
        AUTO_FREE char *pin = xasprintf("maps/%s", map_names[i]);

        sensor->maps[i] = object ? fcntl(bpf_object__find_map_fd_by_name(object, map_names[i]),
                                         F_DUPFD_CLOEXEC, 3)
                                 : pins_open(folder, pin);
        if (sensor->maps[i] < 0)
            return error_errno(error, errno, "cannot open %s/%s", folder ?: ".", pin);
    }
    return map_shared_state(sensor, error);
}

void maps_close(struct sensor *sensor)
{
    if (sensor->globals)
        munmap(take_ptr(sensor->globals), sizeof(struct pk_globals));
    if (sensor->sessions)
        munmap(take_ptr(sensor->sessions), sizeof(struct pk_session) * PK_SESSIONS_MAX);
    for (int i = 0; i < MAP_COUNT; i++)
        close_fd(&sensor->maps[i]);
}
