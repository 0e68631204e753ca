/*
 * The user-space half of bpf/hooks/hold.h. What outlives an unload is pinned under
 * /sys/fs/bpf/picket/held-ID/.
 */
#pragma once

#include "base/error.h"

/*
 * Call it before removing a state folder's pins. It destroys the held sockets that it can, and has
 * the guard take over from the program that judges packets. If it fails, that one is still there.
 */
int hold_take_over(const char *pins, struct error *error);
/* Removes each guard, of any state folder, whose sockets are all gone. */
void hold_sweep(void);
