/*
 * A sensor is the kernel side of one state folder: an engine's programs, maps and rings. They are
 * pinned, so they outlive the process. The caller holds the state folder's lock, and uses one
 * thread. engine/open.h opens and closes a sensor.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum engine {
    ENGINE_AUTO,
    ENGINE_LSM,
    ENGINE_COMPAT,
};

struct sensor;

struct sensor_options {
    const char *state; /* an absolute path */
    enum engine engine;
    size_t ring_bytes; /* of the activity ring; 0 for the default */
    uint32_t scale;    /* see abi/limits.h; 0 for 1. Adopted tables keep their sizes */
    bool transient;    /* pin nothing, so that sensor_close() removes it all */
};

struct sensor_info {
    enum engine engine;
    bool adopted;       /* the state was already in the kernel */
    char fallback[512]; /* why `auto` did not get lsm, with the fix; or empty */
    char unproved[512]; /* why the start-up proof could not run on adopted programs; or empty */
    char *pins;         /* the folder of pins */
    uint32_t scale;     /* the one in force */
    uint64_t seed[2];   /* for policy_compile() */
};

/* A protection that is missing. */
struct gap {
    const char *id;
    const char *text;
};

const char *engine_name(enum engine engine);
int engine_from_name(const char *name, enum engine *out);

const struct sensor_info *sensor_info(const struct sensor *sensor);
/* What the engine cannot enforce on this host. The list ends with a null id. */
const struct gap *sensor_gaps(const struct sensor *sensor);
