/* Keeps members from connecting to the port on which the daemon serves its metrics. */
#pragma once

#include "sensor/sensor.h"

/* `socket` is a bound TCP socket of this process, or -1 to guard no port. */
int sensor_guard_metrics(struct sensor *sensor, int socket);
