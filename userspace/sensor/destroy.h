/* Ending TCP sockets in the caller's network namespace, through sock_diag. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `port` is the remote one. Gives 0 or a negative errno. */
int destroy_socket(uint16_t port, uint64_t cookie);
/* Tries it on a decoy, which also loads the kernel's modules for it. */
bool destroy_is_possible(void);
