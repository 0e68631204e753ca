/*
 * When the rings are read and the journal is written. Alerts are written at once. Plain activity
 * is read soon, while /proc still knows its processes, but shares a block with what follows it,
 * since each block is compressed alone. Until that block is written, its records stay in the ring.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int intake_listen(void);
/* Call it before each loop_wait(). */
void intake_prepare_wait(void);
/* Reads the rings if it is time. */
void intake_advance(void);

/* Moves what the rings hold, and the events made here, into the journal. */
void intake_store(void);
/* Has the next intake_advance() do that. */
void intake_read_soon(void);
/* For long jobs: drains the rings and feeds the watchdog, if it is time. It ends no session. */
void intake_keep_up(void);

/* Returns the clock_ms() of the last intake_store(). */
uint64_t intake_stored_at(void);
/* Whether the last intake_store() left no record in a ring. */
bool intake_is_committed(void);
