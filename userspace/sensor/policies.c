/* Policy slots: their images, and the labels that belong to them. */
#include "base/clock.h"
#include "sensor/state.h"

/* A hook that read a session's layer just before it changed must still find the old image. */
#define RETIREMENT_NS NS_PER_SECOND
/* Each removal waits for a grace period of the kernel's, and records must not wait long. */
#define COLLECTION_NS (20 * NS_PER_MS)

void epoch_advance(struct sensor *sensor)
{
    __atomic_add_fetch(&sensor->globals->epoch, 1, __ATOMIC_SEQ_CST);
}

static int image_id(const struct sensor *sensor, uint32_t slot, uint32_t *id)
{
    return bpf_map_lookup_elem(sensor->maps[MAP_IMAGES], &slot, id);
}

int image_upload(struct sensor *sensor, uint32_t slot, const struct image *image,
                 struct error *error)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
    uint32_t count = (uint32_t)image->count;
    AUTO_FREE uint32_t *indexes = xcalloc(count, sizeof(*indexes));
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "picket_image", sizeof(*indexes),
                                        sizeof(union pk_cell), count, &options);
    int r = map;

    for (uint32_t i = 0; i < count; i++)
        indexes[i] = i;
    if (r >= 0)
        r = bpf_map_update_batch(map, indexes, image->cells, &count, NULL);
    if (r >= 0)
        r = bpf_map_update_elem(sensor->maps[MAP_IMAGES], &slot, &map, BPF_ANY);
    if (r < 0)
        return error_errno(error, r, "cannot give the policy to the kernel");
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

/* The keys of all labels. The kernel adds and removes some meanwhile. */
static struct pk_label_key *label_keys(const struct sensor *sensor, size_t *count)
{
    struct pk_label_key *keys = NULL, key;

    for (*count = 0; *count < 2 * PK_LABELS_MAX;) {
        if (bpf_map_get_next_key(sensor->maps[MAP_LABELS], *count ? &keys[*count - 1] : NULL, &key))
            break;
        *ARRAY_PUSH(keys, *count) = key;
    }
    return keys;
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

static int label_copy(struct sensor *sensor, struct pk_label_key key, const struct pk_label *label,
                      uint32_t slot)
{
    struct pk_label merged = {0};

    key.policy = slot;
    if (bpf_map_lookup_elem(sensor->maps[MAP_LABELS], &key, &merged) < 0)
        __atomic_add_fetch(&sensor->globals->labels[slot], 1, __ATOMIC_RELAXED);
    label_merge(&merged, label);
    return bpf_map_update_elem(sensor->maps[MAP_LABELS], &key, &merged, BPF_ANY);
}

/*
 * What a scan of the old policy can still find, the new policy's own scan judges afresh. The rest
 * is known by its label alone.
 */
int sensor_policy_inherit(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                          struct error *error)
{
    bool scanned = sensor->slots[old_slot].view_count && guard_rescan(sensor, old_slot, NULL) == 0;
    size_t count;
    AUTO_FREE struct pk_label_key *keys = label_keys(sensor, &count);

    for (size_t i = 0; i < count && slot != old_slot; i++) {
        struct pk_label label;
        int r;

        if (keys[i].policy != old_slot ||
            bpf_map_lookup_elem(sensor->maps[MAP_LABELS], &keys[i], &label) < 0 ||
            (scanned && label.scan >= sensor->slots[old_slot].scan))
            continue;
        r = label_copy(sensor, keys[i], &label, slot);
        if (r < 0)
            return error_errno(error, r, "cannot carry a label over to the new policy");
    }
    epoch_advance(sensor);
    return 0;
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
        marks_flush(sensor);
    }
}

void policies_collect(struct sensor *sensor)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    AUTO_FREE struct pk_label_key *keys = NULL;
    bool gone[PK_POLICIES_MAX] = {false}, any = false;
    size_t count;

    for (uint32_t slot = 0; slot < PK_POLICIES_MAX; slot++) {
        uint64_t retired = sensor->slots[slot].retired;

        if (!retired || start - retired < RETIREMENT_NS ||
            clock_ns(CLOCK_MONOTONIC) - start > COLLECTION_NS)
            continue;
        bpf_map_delete_elem(sensor->maps[MAP_IMAGES], &slot);
        sensor->slots[slot].retired = 0;
        sensor->globals->labels[slot] = 0;
        gone[slot] = any = true;
    }
    if (!any)
        return;
    keys = label_keys(sensor, &count);
    for (size_t i = 0; i < count; i++) {
        if (gone[keys[i].policy % PK_POLICIES_MAX])
            bpf_map_delete_elem(sensor->maps[MAP_LABELS], &keys[i]);
    }
    trim(sensor);
}
