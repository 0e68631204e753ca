#include "sensor/labels/policies.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "policy/compile/zones.h"
#include "sensor/core.h"
#include "sensor/fanotify/marks.h"
#include "sensor/labels/changes.h"
#include "sensor/labels/labels.h"
#include "sensor/labels/scans.h"

/* A hook that read a session's layer just before it changed must still find the old policy. */
#define RETIREMENT_NS NS_PER_SECOND
/* Each unload waits for an RCU grace period, so one call stops unloading after this long. */
#define COLLECTION_NS (20 * NS_PER_MS)
/* Finding a policy's labels reads every bucket of the map, so it is done for several at once. */
#define SWEEP_NS (5 * NS_PER_SECOND)

struct slot {
    uint64_t removed_at; /* or 0 */
    bool unloaded;       /* the kernel no longer has its policy, but may have its labels */
};

struct policy_slots {
    struct slot slots[PK_POLICIES_MAX];
    uint64_t next_sweep;
};

static struct slot *slot_at(const struct sensor *sensor, uint32_t index)
{
    return &sensor->policy_slots->slots[index % PK_POLICIES_MAX];
}

/* Returns the id of the map that holds the slot's policy, or -ENOENT if the slot is empty. */
static int64_t map_id(const struct sensor *sensor, uint32_t slot)
{
    uint32_t id;
    int r = bpf_map_lookup_elem(sensor->maps[MAP_IMAGES], &slot, &id);

    return r < 0 ? r : (int64_t)id;
}

static int fill_map(int map, const struct compiled_policy *compiled)
{
    size_t size = compiled->count * sizeof(*compiled->cells);
    void *cells = mmap(NULL, size, PROT_WRITE, MAP_SHARED, map, 0);

    if (cells == MAP_FAILED)
        return -errno;
    memcpy(cells, compiled->cells, size);
    munmap(cells, size);
    return 0;
}

static int upload(struct sensor *sensor, uint32_t slot, const struct compiled_policy *compiled,
                  struct error *error)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE);
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "picket_image", sizeof(uint32_t),
                                        sizeof(union pk_cell), (uint32_t)compiled->count, &options);
    int r = map < 0 ? map : fill_map(map, compiled);

    if (r >= 0)
        r = bpf_map_update_elem(sensor->maps[MAP_IMAGES], &slot, &map, BPF_ANY);
    if (r < 0)
        return error_errno(error, r, "cannot give the policy to the kernel");
    /* Verdicts of the slot's last policy may still be cached. */
    epoch_advance(sensor);
    sensor->globals->policy_end = MAX_OF(sensor->globals->policy_end, slot + 1);
    return 0;
}

static bool slot_holds(const struct sensor *sensor, uint32_t slot,
                       const struct compiled_policy *compiled)
{
    /* Asking for one cell too many reads to the end. */
    uint32_t count = (uint32_t)compiled->count + 1, position;
    AUTO_FREE uint32_t *indexes = xcalloc(count, sizeof(*indexes));
    AUTO_FREE union pk_cell *cells = xcalloc(count, sizeof(*cells));
    int64_t id = map_id(sensor, slot);
    AUTO_CLOSE int map = id < 0 ? -1 : bpf_map_get_fd_by_id((uint32_t)id);

    return map >= 0 &&
           bpf_map_lookup_batch(map, NULL, &position, indexes, cells, &count, NULL) == -ENOENT &&
           count == compiled->count && memcmp(cells, compiled->cells, count * sizeof(*cells)) == 0;
}

int sensor_policy_add(struct sensor *sensor, const struct compiled_policy *compiled,
                      struct error *error)
{
    for (uint32_t slot = PK_ZONES_SLOT + 1; slot < PK_POLICIES_MAX; slot++) {
        int r;

        if (sensor->policies[slot] || slot_at(sensor, slot)->removed_at ||
            map_id(sensor, slot) >= 0)
            continue;
        if ((r = upload(sensor, slot, compiled, error)) < 0)
            return r;
        sensor->policies[slot] = compiled;
        return (int)slot;
    }
    return error_set(error, ENOSPC, "%d policies are loaded already, which is the limit",
                     PK_POLICIES_MAX - 1);
}

int sensor_policy_adopt(struct sensor *sensor, uint32_t slot,
                        const struct compiled_policy *compiled)
{
    if (!slot_holds(sensor, slot, compiled))
        return -ESTALE;
    sensor->policies[slot] = compiled;
    slot_at(sensor, slot)->removed_at = 0;
    return 0;
}

/*
 * Labels of logs, workspaces and, on compat, deleted files add up until their slot is removed. So
 * do the root folders that each rescan visits.
 */
bool sensor_policy_is_crowded(struct sensor *sensor, uint32_t index)
{
    return sensor->globals->lacks_labels[index] || scans_have_grown(sensor, index) ||
           sensor->globals->labels[index] > PK_POLICY_LABELS_MAX / 8 * 7;
}

int sensor_policy_guard_log(struct sensor *sensor, uint32_t slot, int fd, struct error *error)
{
    const struct compiled_policy *compiled = sensor->policies[slot];
    struct pk_set guard = {0};
    struct stat log;
    int r;

    if (!compiled || !compiled->own_file_guard || fstat(fd, &log) < 0 || !S_ISREG(log.st_mode))
        return 0;
    pk_set_add(&guard, compiled->own_file_guard);
    /* A label that is newer than any scan is never copied to a replacement policy. */
    if ((r = labels_add(sensor, slot, fd, &guard, UINT64_MAX)) < 0)
        return error_errno(error, r, "cannot label the log");
    /* If the mark fails, a process that opens the log is killed instead of refused. */
    if (sensor->info.engine == ENGINE_COMPAT)
        marks_add(sensor, fd, false);
    return 0;
}

void sensor_policy_remove(struct sensor *sensor, uint32_t slot)
{
    scans_forget(sensor, slot);
    changes_forget(sensor, slot);
    sensor->policies[slot] = NULL;
    slot_at(sensor, slot)->removed_at = clock_ns(CLOCK_MONOTONIC);
    upkeep_soon(sensor);
}

void sensor_policy_sweep(struct sensor *sensor)
{
    bool used[PK_POLICIES_MAX] = {[PK_ZONES_SLOT] = true};

    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        const struct pk_session *session = &sensor->sessions[slot];

        for (int i = 0; session->id && i < session->layer_count; i++)
            used[PK_LAYER_SLOT(session->layers[i]) % PK_POLICIES_MAX] = true;
    }
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (!used[slot] && !sensor->policies[slot] && map_id(sensor, slot) >= 0)
            sensor_policy_remove(sensor, slot);
    }
}

static void delete_if_unloaded(const void *key, const void *label, void *context)
{
    const struct sensor *sensor = context;

    (void)label;
    if (slot_at(sensor, ((const struct pk_label_key *)key)->policy)->unloaded)
        bpf_map_delete_elem(sensor->maps[MAP_LABELS], key);
}

static void free_unloaded(struct sensor *sensor)
{
    struct pk_globals *globals = sensor->globals;

    map_each_label(sensor, delete_if_unloaded, sensor);
    for (uint32_t slot = 0; slot < globals->policy_end; slot++) {
        if (slot_at(sensor, slot)->unloaded) {
            *slot_at(sensor, slot) = (struct slot){0};
            globals->labels[slot] = 0;
            globals->lacks_labels[slot] = 0;
            globals->scans_done[slot] = globals->scans_asked[slot];
        }
    }
    while (globals->policy_end > PK_ZONES_SLOT + 1 && map_id(sensor, globals->policy_end - 1) < 0)
        globals->policy_end--;
    if (globals->policy_end == PK_ZONES_SLOT + 1) {
        memset(globals->filter, 0, sizeof(globals->filter));
        memset(globals->lost_filter, 0, sizeof(globals->lost_filter));
        marks_flush(sensor);
    } else {
        marks_prune(sensor);
    }
}

bool policy_slots_collect(struct sensor *sensor)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bool any_removed = false, any_unloaded = false;

    for (uint32_t index = 0; index < sensor->globals->policy_end; index++) {
        struct slot *slot = slot_at(sensor, index);

        if (slot->removed_at && !slot->unloaded && now - slot->removed_at >= RETIREMENT_NS &&
            clock_ns(CLOCK_MONOTONIC) - now < COLLECTION_NS) {
            bpf_map_delete_elem(sensor->maps[MAP_IMAGES], &index);
            slot->unloaded = true;
        }
        any_removed |= slot->removed_at != 0;
        any_unloaded |= slot->unloaded;
    }
    if (any_unloaded && now >= sensor->policy_slots->next_sweep) {
        sensor->policy_slots->next_sweep = now + SWEEP_NS;
        free_unloaded(sensor);
    }
    return any_removed;
}

int policy_slots_open(struct sensor *sensor, struct error *error)
{
    CLEANUP(compiled_policy_free) struct compiled_policy zones = {0};
    int r = zones_compile(sensor->info.seed, &zones);

    sensor->policy_slots = xcalloc(1, sizeof(*sensor->policy_slots));
    if (r < 0)
        return error_errno(error, r, "cannot build the table of DNS zones");
    if (!slot_holds(sensor, PK_ZONES_SLOT, &zones))
        r = upload(sensor, PK_ZONES_SLOT, &zones, error);
    if (r < 0 || !sensor->info.adopted)
        return r;
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++)
        slot_at(sensor, slot)->unloaded = map_id(sensor, slot) == -ENOENT;
    free_unloaded(sensor);
    return 0;
}

void policy_slots_close(struct sensor *sensor)
{
    free(take_ptr(sensor->policy_slots));
}
