#include "sensor/engine/blocking.h"

#include "sensor/engine/sessions.h"
#include "sensor/labels/scans.h"

struct outcome {
    struct guard_report *report;
    struct error *error;
    int result;
};

static void on_done(void *context, int result, const struct guard_report *report,
                    const struct error *error)
{
    struct outcome *outcome = context;

    outcome->result = result < 0 ? error_set(outcome->error, result, "%s", error->message) : 0;
    for (size_t i = 0; outcome->report && i < report->masks.count; i++)
        strings_add(&outcome->report->masks, report->masks.items[i]);
    for (size_t i = 0; outcome->report && i < report->gaps.count; i++)
        strings_add(&outcome->report->gaps, report->gaps.items[i]);
}

int sensor_policy_guard(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                        struct guard_report *report, struct error *error)
{
    struct outcome outcome = {report, error, 0};

    *report = (struct guard_report){0};
    sensor_scan_wait(sensor_scan_start(sensor, slot, request, on_done, &outcome));
    return outcome.result;
}

int sensor_policy_inherit(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                          struct error *error)
{
    struct outcome outcome = {NULL, error, 0};

    sensor_scan_wait(sensor_inherit_start(sensor, slot, old_slot, on_done, &outcome));
    return outcome.result;
}

int sensor_recover(struct sensor *sensor, struct error *error)
{
    struct outcome outcome = {NULL, error, 0};

    sensor_scan_wait(sensor_recover_start(sensor, on_done, &outcome));
    return outcome.result;
}

int sensor_session_start(struct sensor *sensor, const struct pk_session *session, int socket,
                         int root, struct error *error)
{
    struct resolvers resolvers;

    resolvers_read(sensor_info(sensor)->seed, root, &resolvers);
    return sensor_session_add(sensor, session, &resolvers, socket, error);
}

int sensor_session_open(struct sensor *sensor, const struct pk_session *session, int root,
                        struct error *error)
{
    return sensor_session_start(sensor, session, -1, root, error);
}
