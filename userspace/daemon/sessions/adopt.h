/*
 * Taking over from an earlier collector. The kernel says which sessions live, their files say what
 * they are, and the journal says how far their record has come.
 */
#pragma once

#include "daemon/sessions/session.h"

/* For start-up, since it waits for workers. It leaves the sessions' policies unscanned. */
void adopt_sessions(void);
/* Compiles and scans a few of those policies at a time. The kernel enforces them meanwhile. */
void adopt_advance(void);
bool adopt_is_finished(void);
/* Returns WAITING until that is done for one session and those above it, which go first. */
int adopt_await(struct session *session, struct waiter *waiter);
