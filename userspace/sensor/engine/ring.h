/*
 * Reading the rings. libbpf's reader frees each record at once, but this one keeps it in the ring
 * until the caller has stored it.
 */
#pragma once

#include "abi/record.h"
#include "abi/session.h"
#include "sensor/sensor.h"

/*
 * Readable while the ring holds records. Each alert wakes a waiter. Activity does so only with the
 * first record into an empty ring, and at each eighth of the ring that fills.
 */
int sensor_ring_fd(const struct sensor *sensor, enum pk_ring ring);
/* Whether a ring is so full that its room should be given back without delay. */
bool sensor_is_filling(const struct sensor *sensor);

/*
 * Visits up to `limit` records past those already visited, alerts first, and returns their number.
 * They stay valid, and in the ring, until sensor_commit().
 *
 * A record is numbered after its room is reserved. So when a session's numbers have a hole, the
 * missing record is in a ring already, and another call finds it.
 */
size_t sensor_read(struct sensor *sensor, size_t limit,
                   void (*visit)(const struct pk_record *, void *), void *context);
/* Gives the room of the visited records back to the kernel. Call it once they are stored. */
void sensor_commit(struct sensor *sensor);

/* For sensor_open() and sensor_close(). */
int rings_open(struct sensor *sensor, struct error *error);
void rings_close(struct sensor *sensor);
