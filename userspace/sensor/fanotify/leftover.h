/* compat: an open creates its file before picket hears of it, so a denial must remove the file. */
#pragma once

#include <sys/types.h>

#include "abi/record.h"

/* Removes the file at `fd`, which the waiting thread `opener` has created, if it is still empty. */
void leftover_remove(int fd, pid_t opener);

/* The same, if the record is of a process that was killed for creating a file. */
void leftover_remove_recorded(const struct pk_record *record);
