/* A session's events in order, indented by the process tree. */
#pragma once

#include "forensics/source/source.h"

/* As they were typed. */
struct replay_options {
    const char *from, *to, *speed;
    bool all;  /* also reads that no rule names, clean exits and repeated findings */
    bool json; /* a line has the depth and the OCSF event */
};

/* Refuses a bad time or speed, before anything is read. */
int replay_check(const struct replay_options *options, struct error *error);
int replay_play(struct source *source, const struct replay_options *options, FILE *out,
                struct error *error);
