/* Freezing, thawing and killing sessions. Each call acts on the sessions below too. */
#pragma once

#include "daemon/sessions/session.h"

int session_freeze(struct session *session, uid_t by, struct error *error);
/* Freezes every session, because the responder has died. */
int sessions_freeze_all(struct error *error);
/* Returns WAITING while files are still being marked for the session. */
int session_thaw(struct session *session, uid_t by, struct waiter *waiter, struct error *error);
int session_kill(struct session *session, uid_t by, struct error *error);

/* Notes that the kernel may have marked tasks to be killed. */
void kills_expect(void);
/* Kills those tasks, and what is left of killed sessions. */
void kills_advance(void);
