/* Policy slots: their images, and the labels that belong to them. */
#include <sys/mman.h>

#include "base/clock.h"
#include "sensor/state.h"

/* A hook that read a session's layer just before it changed must still find the old image. */
#define RETIREMENT_NS NS_PER_SECOND
/* Each removal waits for a grace period of the kernel's, and records must not wait long. */
#define COLLECTION_NS (20 * NS_PER_MS)
/* Finding a policy's labels reads every bucket of the map, so it is done for several at once. */
#define SWEEP_NS (5 * NS_PER_SECOND)
#define WEAR_LABELS 256
#define WEAR_VIEWS 4

void epoch_advance(struct sensor *sensor)
{
    __atomic_add_fetch(&sensor->globals->epoch, 1, __ATOMIC_SEQ_CST);
}

static int image_id(const struct sensor *sensor, uint32_t slot, uint32_t *id)
{
    return bpf_map_lookup_elem(sensor->maps[MAP_IMAGES], &slot, id);
}

static int image_fill(int map, const struct image *image)
{
    size_t size = image->count * sizeof(*image->cells);
    void *cells = mmap(NULL, size, PROT_WRITE, MAP_SHARED, map, 0);

    if (cells == MAP_FAILED)
        return -errno;
    memcpy(cells, image->cells, size);
    munmap(cells, size);
    return 0;
}

int image_upload(struct sensor *sensor, uint32_t slot, const struct image *image,
                 struct error *error)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE);
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "picket_image", sizeof(uint32_t),
                                        sizeof(union pk_cell), (uint32_t)image->count, &options);
    int r = map < 0 ? map : image_fill(map, image);

    if (r >= 0)
        r = bpf_map_update_elem(sensor->maps[MAP_IMAGES], &slot, &map, BPF_ANY);
    if (r < 0)
        return error_errno(error, r, "cannot give the policy to the kernel");
    /* What is cached about the slot's last image. */
    epoch_advance(sensor);
    sensor->globals->policy_end = MAX_OF(sensor->globals->policy_end, slot + 1);
    return 0;
}

int sensor_policy_add(struct sensor *sensor, const struct image *image, struct error *error)
{
    for (uint32_t slot = PK_ZONES_SLOT + 1; slot < PK_POLICIES_MAX; slot++) {
        uint32_t id;
        int r;

        if (sensor->slots[slot].image || sensor->slots[slot].retired ||
            image_id(sensor, slot, &id) == 0)
            continue;
        r = image_upload(sensor, slot, image, error);
        if (r < 0)
            return r;
        sensor->slots[slot].image = image;
        return (int)slot;
    }
    return error_set(error, ENOSPC, "%d policies are loaded already, which is the limit",
                     PK_POLICIES_MAX - 1);
}

int sensor_policy_adopt(struct sensor *sensor, uint32_t slot, const struct image *image)
{
    uint32_t count = (uint32_t)image->count + 1, id, position;
    AUTO_FREE uint32_t *indexes = xcalloc(count, sizeof(*indexes));
    AUTO_FREE union pk_cell *cells = xcalloc(count, sizeof(*cells));
    AUTO_CLOSE int map = image_id(sensor, slot, &id) < 0 ? -1 : bpf_map_get_fd_by_id(id);

    /* Asking for one cell too many reads to the end. */
    if (map < 0 ||
        bpf_map_lookup_batch(map, NULL, &position, indexes, cells, &count, NULL) != -ENOENT ||
        count != image->count || memcmp(cells, image->cells, count * sizeof(*cells)) != 0)
        return -ESTALE;
    sensor->slots[slot].image = image;
    sensor->slots[slot].retired = 0;
    return 0;
}

static int labels_each(struct sensor *sensor, void (*visit)(const void *, const void *, void *),
                       void *context)
{
    return map_each(sensor->maps[MAP_LABELS], sizeof(struct pk_label_key), sizeof(struct pk_label),
                    visit, context);
}

static void label_merge(struct pk_label *into, const struct pk_label *from)
{
    struct pk_set set = {0};

    for (int i = 0; i < PK_SET_MAX; i++)
        pk_set_add(&set, into->keys[i]);
    for (int i = 0; i < PK_SET_MAX; i++)
        pk_set_add(&set, from->keys[i]);
    memcpy(into->keys, set.keys, sizeof(set.keys));
}

struct inheritance {
    struct sensor *sensor;
    uint32_t slot;
    uint32_t old_slot;
    uint64_t rescanned; /* labels that a scan has found since then stay behind */
    int result;
};

static void inherit_label(const void *old_key, const void *value, void *context)
{
    struct inheritance *job = context;
    struct pk_label_key key = *(const struct pk_label_key *)old_key;
    const struct pk_label *label = value;
    struct pk_label merged = {0};
    int map = job->sensor->maps[MAP_LABELS];

    if (job->result < 0 || key.policy != job->old_slot || label->scan >= job->rescanned)
        return;
    key.policy = job->slot;
    if (bpf_map_lookup_elem(map, &key, &merged) < 0)
        __atomic_add_fetch(&job->sensor->globals->labels[job->slot], 1, __ATOMIC_RELAXED);
    label_merge(&merged, label);
    job->result = bpf_map_update_elem(map, &key, &merged, BPF_ANY);
}

/*
 * What a scan of the old policy can still find, the new policy's own scan judges afresh. The rest
 * is known by its label alone.
 */
int sensor_policy_inherit(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                          struct error *error)
{
    struct inheritance job = {sensor, slot, old_slot, UINT64_MAX, 0};
    int r;

    if (slot == old_slot)
        return 0;
    if (sensor->slots[old_slot].view_count && guard_rescan(sensor, old_slot, NULL) == 0)
        job.rescanned = sensor->slots[old_slot].scan;
    r = labels_each(sensor, inherit_label, &job) ?: job.result;
    if (sensor->globals->lacks_labels[old_slot])
        sensor->globals->lacks_labels[slot] = 1;
    epoch_advance(sensor);
    return r < 0 ? error_errno(error, r, "cannot carry a label over to the new policy") : 0;
}

/*
 * Labels of logs, workspaces and, on compat, deleted files add up until their slot is removed. So
 * do the root folders that each rescan visits.
 */
bool sensor_policy_is_worn(struct sensor *sensor, uint32_t index)
{
    struct slot *slot = &sensor->slots[index];
    uint32_t count = sensor->globals->labels[index];

    slot->usual_labels = slot->usual_labels ?: count;
    return sensor->globals->lacks_labels[index] || slot->view_count >= WEAR_VIEWS ||
           count > MIN_OF(2 * slot->usual_labels + WEAR_LABELS, PK_POLICY_LABELS_MAX / 8 * 7);
}

void sensor_policy_remove(struct sensor *sensor, uint32_t slot)
{
    guard_forget(sensor, slot);
    sensor->slots[slot].image = NULL;
    sensor->slots[slot].retired = clock_ns(CLOCK_MONOTONIC);
    events_tick(sensor);
}

void sensor_policy_sweep(struct sensor *sensor)
{
    bool used[PK_POLICIES_MAX] = {[PK_ZONES_SLOT] = true};
    uint32_t id;

    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        const struct pk_session *session = &sensor->sessions[slot];

        for (int i = 0; session->id && i < session->layer_count; i++)
            used[PK_LAYER_SLOT(session->layers[i]) % PK_POLICIES_MAX] = true;
    }
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (!used[slot] && !sensor->slots[slot].image && image_id(sensor, slot, &id) == 0)
            sensor_policy_remove(sensor, slot);
    }
}

static void trim(struct sensor *sensor)
{
    struct pk_globals *globals = sensor->globals;
    uint32_t id;

    while (globals->policy_end > PK_ZONES_SLOT + 1 &&
           image_id(sensor, globals->policy_end - 1, &id) < 0)
        globals->policy_end--;
    if (globals->policy_end == PK_ZONES_SLOT + 1) {
        memset(globals->filter, 0, sizeof(globals->filter));
        memset(globals->lost_filter, 0, sizeof(globals->lost_filter));
        marks_flush(sensor);
    } else {
        marks_sweep(sensor);
    }
}

static void collect_label(const void *key, const void *label, void *context)
{
    const struct sensor *sensor = context;

    (void)label;
    if (sensor->slots[((const struct pk_label_key *)key)->policy % PK_POLICIES_MAX].emptied)
        bpf_map_delete_elem(sensor->maps[MAP_LABELS], key);
}

static void free_emptied(struct sensor *sensor)
{
    labels_each(sensor, collect_label, sensor);
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (sensor->slots[slot].emptied) {
            sensor->slots[slot] = (struct slot){0};
            sensor->globals->labels[slot] = 0;
            sensor->globals->lacks_labels[slot] = 0;
            sensor->globals->scans_done[slot] = sensor->globals->scans_asked[slot];
        }
    }
    trim(sensor);
}

void policies_clear_leftovers(struct sensor *sensor)
{
    uint32_t id;

    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++)
        sensor->slots[slot].emptied = image_id(sensor, slot, &id) == -ENOENT;
    free_emptied(sensor);
}

void policies_collect(struct sensor *sensor)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bool any = false;

    for (uint32_t index = 0; index < sensor->globals->policy_end; index++) {
        struct slot *slot = &sensor->slots[index];

        if (slot->retired && !slot->emptied && now - slot->retired >= RETIREMENT_NS &&
            clock_ns(CLOCK_MONOTONIC) - now < COLLECTION_NS) {
            bpf_map_delete_elem(sensor->maps[MAP_IMAGES], &index);
            slot->emptied = true;
        }
        any |= slot->emptied;
    }
    if (any && now >= sensor->next_sweep) {
        sensor->next_sweep = now + SWEEP_NS;
        free_emptied(sensor);
    }
}
