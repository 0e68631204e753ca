/* Ends TCP sockets whose segments the kernel drops, so that their owners fail and do not hang. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/record.h"

struct sensor;

/* Destroys the socket of a record with PK_FLAG_DESTROY. */
int sensor_destroy_socket(struct sensor *sensor, const struct pk_record *record);
/* For a socket in the caller's network namespace. `port` is the remote one. */
int destroy_socket(uint16_t port, uint64_t cookie);
/* Tries it on a decoy, which also loads the kernel's modules for it. */
bool destroy_is_possible(void);
