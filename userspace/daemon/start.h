/* The steps that every new session takes, whether it is launched, attached or watched. */
#pragma once

#include "daemon/announce.h"
#include "daemon/request.h"

#define PARTIAL_RECORD                                                                             \
    "the record is partial: it lacks what the processes did before, and the files and "            \
    "connections that they hold open stay usable"

/* A new id, the time, picket's own files, and the profile of the agent that `command` names. */
void start_put_common(struct collector *collector, struct buf *facts, const struct policy *own,
                      struct text command, int root);
/*
 * Puts a session that has its policies in the kernel, with no member. Its network is that of the
 * process with this folder in /proc. `lobby` is an enum pk_lobby.
 */
int start_empty(struct collector *collector, struct session *session, int record, unsigned lobby,
                int folder, struct guard_report *report, struct error *error);
/* Frees one that was never registered. */
void start_abandon(struct collector *collector, struct session *session);
/* Lists, announces and saves a session that is in the kernel. */
void start_publish(struct collector *collector, struct session *session,
                   struct guard_report *report);
