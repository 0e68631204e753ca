#pragma once

#include "sensor/sensor.h"

/*
 * compat: removes the marks of inodes that have no label, since each holds an inode in memory and
 * makes its openers wait. The kernel lists the marks, so those of an earlier collector go too.
 */
void unmark_unlabelled(struct sensor *sensor);
