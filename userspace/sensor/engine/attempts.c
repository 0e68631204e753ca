#include "sensor/engine/attempts.h"

#include "sensor/core.h"
#include "sensor/engine/load.h"

struct attempts {
    int program, link;
    bool must_retry;
};

void attempts_open(struct sensor *sensor)
{
    sensor->attempts = xmemdup(&(struct attempts){-1, -1, false}, sizeof(struct attempts));
}

void attempts_close(struct sensor *sensor)
{
    close_fd(&sensor->attempts->link);
    close_fd(&sensor->attempts->program);
    free(take_ptr(sensor->attempts));
}

static bool policy_asks(const struct sensor *sensor, const struct pk_session *session)
{
    for (int i = 0; i < session->layer_count; i++) {
        const struct compiled_policy *compiled =
            sensor->policies[PK_LAYER_SLOT(session->layers[i])];

        if (compiled && compiled->cells[0].header.features & PK_FEATURE_ATTEMPTS)
            return true;
    }
    return false;
}

static bool any_session_asks(const struct sensor *sensor)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        if (sensor->sessions[slot].id && sensor->sessions[slot].attempts)
            return true;
    }
    return false;
}

/*
 * The link is not pinned: the kernel lets go of a pin late, and until then would refuse to attach
 * the program again.
 */
static int attach(struct sensor *sensor, struct error *error)
{
    int r;

    if (sensor->attempts->link >= 0)
        return 0;
    if (sensor->attempts->program < 0) {
        if ((r = programs_load_one(sensor, ATTEMPT_PROGRAM, error)) < 0)
            return r;
        sensor->attempts->program = r;
    }
    if ((r = bpf_raw_tracepoint_open(NULL, sensor->attempts->program)) < 0)
        return error_errno(error, r, "cannot attach the program that records attempts");
    sensor->attempts->link = r;
    return 0;
}

static int attach_if_asked(struct sensor *sensor, struct error *error)
{
    if (any_session_asks(sensor))
        return attach(sensor, error);
    close_fd(&sensor->attempts->link);
    return 0;
}

int attempts_update(struct sensor *sensor, uint32_t slot, struct error *error)
{
    struct pk_session *session = &sensor->sessions[slot];
    bool asked = session->attempts;

    session->attempts = (session->attempts & PK_ATTEMPTS_BY_OPTION) |
                        (policy_asks(sensor, session) ? PK_ATTEMPTS_BY_POLICY : 0);
    return asked || session->attempts ? attach_if_asked(sensor, error) : 0;
}

void attempts_retry_later(struct sensor *sensor)
{
    sensor->attempts->must_retry = true;
}

int attempts_retry(struct sensor *sensor, struct error *error)
{
    if (!sensor->attempts->must_retry)
        return 0;
    sensor->attempts->must_retry = false;
    return attach_if_asked(sensor, error);
}
