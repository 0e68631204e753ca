/*
 * The start-up proof. A program can attach and never run, so a process tries each thing that a
 * small policy forbids: once before it joins a session, and then from a child in that session.
 */
#pragma once

#include "sensor/sensor.h"

/* Returns -ENOSPC if the maps have no room for the proof's policy or session. */
int proof_run(struct sensor *sensor, struct error *error);
