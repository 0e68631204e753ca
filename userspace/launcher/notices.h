/* The lines that a run writes on standard error while its command is running. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NOTICES_HELD_MAX 100

struct notices {
    char *held[NOTICES_HELD_MAX];
    size_t held_count;
    size_t dropped;
};

/* Shows the line, or holds it if that would draw over a full-screen program or block. */
void notices_add(struct notices *notices, const char *line);
/* Shows the line over a full-screen program too, since that is frozen and draws no more. */
void notices_interrupt(struct notices *notices, const char *line);
/* Shows what is held. */
void notices_flush(struct notices *notices);
