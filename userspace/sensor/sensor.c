#include "sensor/sensor.h"

#include "sensor/core.h"

static const char *const engine_names[] = {
    [ENGINE_AUTO] = "auto", [ENGINE_LSM] = "lsm", [ENGINE_COMPAT] = "compat"};

const char *engine_name(enum engine engine)
{
    return engine_names[engine];
}

int engine_from_name(const char *name, enum engine *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(engine_names); i++) {
        if (strcmp(name, engine_names[i]) == 0) {
            *out = (enum engine)i;
            return 0;
        }
    }
    return -EINVAL;
}

const struct sensor_info *sensor_info(const struct sensor *sensor)
{
    return &sensor->info;
}

const struct gap *sensor_gaps(const struct sensor *sensor)
{
    return sensor->gaps;
}
