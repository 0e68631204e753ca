/* The sensor's own upkeep, between reads of the rings. */
#pragma once

#include "sensor/sensor.h"

enum sensor_trouble {
    SENSOR_RESPONDER_DIED = 1 << 0, /* freeze the sessions, then call sensor_recover_start() */
    SENSOR_SCAN_FAILED = 1 << 1,    /* something may have gone unguarded */
    SENSOR_LABELS_FULL = 1 << 2,    /* sessions may be denied more than their rules say */
    SENSOR_RUNS_SKIPPED = 1 << 3,
    SENSOR_TASKS_LOST = 1 << 4,
    SENSOR_ATTEMPTS_FAILED = 1 << 5, /* the program that records attempts is not attached */
    SENSOR_KILL_FAILED = 1 << 6,     /* the collector finds this one itself */
};

/* Readable when sensor_maintain() has work. Call that each time, and once a second besides. */
int sensor_fd(const struct sensor *sensor);
/*
 * Starts rescans for what has changed on disk, and frees removed policies. Returns one enum
 * sensor_trouble for the caller to announce, which `error` explains, or 0.
 */
unsigned sensor_maintain(struct sensor *sensor, struct error *error);

/* For sensor_open(). */
int sensor_upkeep_open(struct sensor *sensor, struct error *error);
