/*
 * The log of `picket run --log`: a sink on a file or pipe that the launcher opened with the user's
 * rights.
 */
#pragma once

#include "daemon/sessions/spec.h"

struct session;

struct run_log {
    struct sink *sink;
    int file;           /* the log, if it is a regular file; else -1 */
    uint64_t wanted_at; /* the events that were stored by this time are being waited for */
    uint64_t delivered; /* as last seen */
    uint64_t progress_at;
    char *trouble; /* why it is incomplete, or null */
};

/* Lets logs wake the loop when they catch up. */
int run_logs_listen(void);
/* Notes in the spec which file the log is, so that a later collector can open it again. */
void run_log_note(struct session_spec *spec, int fd);
/* Takes `*fd` over if it succeeds. */
int run_log_start(struct session *session, int *fd, struct error *error);
/* After adoption: opens a regular file again by its path. */
void run_log_resume(struct session *session);
/* Starts waiting for all the events that are stored now. */
void run_log_want(struct run_log *log);
/* Whether that wait is over. If the log is incomplete, `trouble` says why. */
bool run_log_settled(struct session *session);
void run_log_close(struct run_log *log, unsigned wait_ms);
