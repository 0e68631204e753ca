/* The steps that every new session takes, whether it is launched, attached or watched. */
#pragma once

#include "daemon/sessions/session.h"
#include "sensor/labels/finds.h"

#define PARTIAL_RECORD                                                                             \
    "the record is partial: it lacks what the processes did before, and the files and "            \
    "connections that they hold open stay usable"

/*
 * Makes a draft, which takes `spec` and `root` over. It adds a new id, picket's own files, and the
 * profile of the agent that `own` or else `command` names.
 */
struct session *start_draft(struct session_spec *spec, struct session *parent,
                            const struct policy *own, struct text command, int *root);
/* Frees a draft, if there is one. */
void start_abandon(struct session **draft);

/* Returns WAITING until the layers that have been chosen for the draft are ready. */
int start_prepare(struct session *draft, struct waiter *waiter, struct error *error);
/*
 * Puts a prepared draft in the kernel, and adds what its scans found to `report`. Its first member
 * is the process that connected `socket`, or none for -1. `entry` has its options.
 */
int start_enter(struct session *draft, struct pk_session entry, int socket,
                struct guard_report *report, struct error *error);
/* Lists and announces a session that is in the kernel. */
void start_announce(struct session *session, const struct guard_report *report);

/*
 * All three steps, for a session with no member yet, which is then saved. Its network is that of
 * the process with this `folder` in /proc. If it succeeds, the session is no longer a draft.
 */
int start_empty(struct session *draft, struct pk_session entry, int folder, struct waiter *waiter,
                struct guard_report *report, struct error *error);
