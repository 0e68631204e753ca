/* The program that records attempts slows every system call, so it is attached only on demand. */
#include "sensor/state.h"

static bool policy_asks(const struct sensor *sensor, const struct pk_session *session)
{
    for (int i = 0; i < session->layer_count; i++) {
        const struct image *image = sensor->slots[PK_LAYER_SLOT(session->layers[i])].image;

        if (image && image->cells[0].header.features & PK_FEATURE_ATTEMPTS)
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

    if (sensor->attempt_link >= 0)
        return 0;
    if (sensor->attempt_program < 0) {
        if ((r = engine_load_program(sensor, ATTEMPT_PROGRAM, error)) < 0)
            return r;
        sensor->attempt_program = r;
    }
    if ((r = bpf_raw_tracepoint_open(NULL, sensor->attempt_program)) < 0)
        return error_errno(error, r, "cannot attach the program that records attempts");
    sensor->attempt_link = r;
    return 0;
}

int attempts_settle(struct sensor *sensor, struct error *error)
{
    if (any_session_asks(sensor))
        return attach(sensor, error);
    close_fd(&sensor->attempt_link);
    return 0;
}

int attempts_update(struct sensor *sensor, uint32_t slot, struct error *error)
{
    struct pk_session *session = &sensor->sessions[slot];
    bool asked = session->attempts;

    session->attempts = (session->attempts & PK_ATTEMPTS_BY_OPTION) |
                        (policy_asks(sensor, session) ? PK_ATTEMPTS_BY_POLICY : 0);
    return asked || session->attempts ? attempts_settle(sensor, error) : 0;
}
