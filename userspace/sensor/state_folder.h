/* What the sensor keeps in the state folder: on compat, the socket that reaches the responder. */
#pragma once

#include "sensor/sensor.h"

bool sensor_state_is_whole(const struct sensor *sensor);
/* Takes `folder` as the state folder from now on, and puts there what it lacks. */
int sensor_restore_state(struct sensor *sensor, int folder, struct error *error);
