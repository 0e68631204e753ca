/*
 * The user-space half of bpf/hooks/hold.h. What outlives an unload is pinned under
 * /sys/fs/bpf/picket/held-ID/.
 */
#pragma once

#include "base/error.h"

/*
 * Call it before removing a state folder's pins. It destroys the held sockets that it can. For the
 * rest, it pins and switches on the programs that keep dropping their packets, and then detaches
 * the program that evaluates packets. If it fails, that program stays attached.
 */
int hold_take_over(const char *pins, struct error *error);
/* Removes those pins, of any state folder, once all their held sockets are gone. */
void hold_sweep(void);
