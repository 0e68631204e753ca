/* The worker that reads the GNU build id from a program. It can open no file. */
#pragma once

#include "base/worker_job.h"

#define BUILD_ID_BYTES_MAX 64

/*
 * Its one descriptor is a socket on which the open file is waiting. It answers with the bytes of
 * the id, which are empty if the file has none.
 */
const struct worker_job *elf_note_job(void);
