/* The collector: the one process that reads a state folder's rings and writes its journal. */
#pragma once

#include "daemon/config/config.h"

/* Both return the exit status. `picket daemon` stays until it is told to stop. */
int daemon_main(const struct daemon_flags *flags);
/* The one that link_spawn() starts ends with its last session. */
int collector_main(const struct daemon_flags *flags);
