/* The calls that wait for a scan or a session's file, for callers that are not yet asynchronous. */
#pragma once

#include "abi/session.h"
#include "sensor/sensor.h"

/* Those callers also initialise a struct guard_report by position. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

struct guard_request;
struct guard_report;

int sensor_policy_guard(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                        struct guard_report *report, struct error *error);
int sensor_policy_inherit(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                          struct error *error);
int sensor_recover(struct sensor *sensor, struct error *error);
int sensor_session_start(struct sensor *sensor, const struct pk_session *session, int socket,
                         int root, struct error *error);
int sensor_session_open(struct sensor *sensor, const struct pk_session *session, int root,
                        struct error *error);
