/*
 * compat hides guarded sockets in a session's mount namespace. A grant has to uncover them, and its
 * end covers them again. The kernel's verdict does not depend on either.
 */
#pragma once

#include "daemon/sessions/session.h"

/* Notes the masks of a session that is starting, and takes out those that a grant lifts. */
void grant_masks_start(struct session *session, struct strings *masks);
/* Uncovers the sockets that an outermost session's grants lift, and covers the rest. */
int grant_masks_settle(struct session *session, struct error *error);
