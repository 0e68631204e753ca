/* The program that records attempts slows every system call, so it is attached only on demand. */
#pragma once

#include "sensor/sensor.h"

void attempts_open(struct sensor *sensor);
void attempts_close(struct sensor *sensor);
/* Attaches or detaches the program, for a session that has started, ended or changed a policy. */
int attempts_update(struct sensor *sensor, uint32_t slot, struct error *error);
/* Has attempts_retry() try to attach the program, so that a failure can be reported from there. */
void attempts_retry_later(struct sensor *sensor);
int attempts_retry(struct sensor *sensor, struct error *error);
