/* The kernel's verdict on a file that one of an agent's built-in tools is about to use. */
#pragma once

#include "sensor/sensor.h"

/*
 * Judges `access` to the file `fd`, or to the name `missing` below that folder, as if by the member
 * that connected `socket`. It opens nothing. A denial is recorded, and gives -EPERM.
 */
int sensor_tool_access(struct sensor *sensor, int socket, int fd, const char *missing,
                       uint8_t access);
