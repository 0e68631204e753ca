/*
 * compat hides guarded sockets in a session's mount namespace. A grant has to uncover them, and its
 * end covers them again. The kernel's verdict does not depend on either.
 */
#pragma once

#include "daemon/sessions/session.h"

/* Notes the masks of a session that is starting, and takes out those that a grant lifts. */
void grant_masks_start(struct session *session, struct strings *masks);
/*
 * Uncovers the sockets that grants lift, and covers the rest, one socket of a session at a time. A
 * user can make a path slow to follow, so children do the mounting and nothing waits for them.
 */
void grant_masks_advance(void);
/* Whether that is done for an outermost session. */
bool grant_masks_are_settled(const struct session *session);
