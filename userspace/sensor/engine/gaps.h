/* What an engine cannot enforce. docs/threat-model.md lists the same ids. */
#pragma once

#include "sensor/sensor.h"

/* Returns a list for free(), which ends with a null id. */
struct gap *gaps_list(const struct sensor *sensor);
