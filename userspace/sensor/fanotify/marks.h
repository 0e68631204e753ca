/* compat: the collector's side of the responder, which starts it and has it mark files. */
#pragma once

#include "sensor/sensor.h"

/* Whether the state folder still has the socket that reaches the responder. Always true on lsm. */
bool sensor_state_is_whole(const struct sensor *sensor);
/* Takes `folder` as the state folder from now on, and makes that socket there if it is missing. */
int sensor_restore_state(struct sensor *sensor, int folder, struct error *error);

/* The rest is for the sensor's other parts. */

/* On compat, connects to the responder of adopted programs, or else starts one. */
int marks_open(struct sensor *sensor, struct error *error);
void marks_close(struct sensor *sensor);
/* Ends the responder of a state folder, if it has one. */
void marks_stop(int state);

/* Returns true once for each death of a responder. */
bool marks_take_death(struct sensor *sensor);
/* How many times marks_take_death() has returned true. */
unsigned marks_deaths(const struct sensor *sensor);
/* Starts a new responder, with no marks, unless one is running. */
int marks_restart(struct sensor *sensor, struct error *error);

/* Marks a file, or with `children` the files in a folder. Returns -EPIPE with no responder. */
int marks_add(struct sensor *sensor, int fd, bool children);
/*
 * Removes the marks of inodes that have no label, since each holds an inode in memory and makes its
 * openers wait. The kernel lists the marks, so those of an earlier collector go too.
 */
void marks_prune(struct sensor *sensor);
void marks_flush(struct sensor *sensor);
