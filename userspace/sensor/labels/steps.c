#include "sensor/labels/steps.h"

#include "sensor/state.h"

/* Finding a policy's steps reads every bucket of the map. */
#define PRUNE_LABELS 1024

int steps_add(struct sensor *sensor, uint32_t slot, int root, const struct scan_step *step)
{
    struct pk_request request = {.type = PK_REQUEST_STEP,
                                 .fd = step->fd,
                                 .slot = slot,
                                 .args = (uintptr_t)step->body,
                                 .script_fd = root};

    return engine_request(sensor->request, &request);
}

struct pruning {
    struct sensor *sensor;
    uint32_t slot;
};

static void prune_step(const void *map_key, const void *value, void *context)
{
    const struct pk_label_key *key = map_key;
    const struct pk_label *label = value;
    const struct pruning *job = context;
    struct sensor *sensor = job->sensor;

    if (key->is_step && key->policy == job->slot && label->scan < sensor->slots[job->slot].scan &&
        bpf_map_delete_elem(sensor->maps[MAP_LABELS], key) == 0)
        __atomic_sub_fetch(&sensor->globals->labels[job->slot], 1, __ATOMIC_RELAXED);
}

void steps_prune(struct sensor *sensor, uint32_t slot)
{
    struct pruning job = {sensor, slot};

    if (sensor->globals->labels[slot] < sensor->slots[slot].pruned_labels + PRUNE_LABELS)
        return;
    map_each(sensor->maps[MAP_LABELS], sizeof(struct pk_label_key), sizeof(struct pk_label),
             prune_step, &job);
    epoch_advance(sensor);
    sensor->slots[slot].pruned_labels = sensor->globals->labels[slot];
}

static bool has_layer(const struct pk_session *session, uint32_t slot)
{
    for (int i = 0; session->id && i < session->layer_count; i++) {
        if (PK_LAYER_SLOT(session->layers[i]) == slot)
            return true;
    }
    return false;
}

void steps_report_readers(struct sensor *sensor, uint32_t slot, int fd)
{
    for (uint32_t session = 0; session < PK_SESSIONS_MAX; session++) {
        struct pk_request request = {.type = PK_REQUEST_EXPOSURE, .fd = fd, .slot = session};

        if (has_layer(&sensor->sessions[session], slot))
            engine_request(sensor->request, &request);
    }
}
