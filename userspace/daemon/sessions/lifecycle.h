/* From a session's last exit to its stop event, its summary, and the freeing of its slot. */
#pragma once

#include "daemon/sessions/session.h"

/* Takes each session as far towards its end as it can go. */
void sessions_advance(void);
/* Notes that its launcher's command has ended. */
void session_finish(struct session *session);
/* Stores all that has happened in every session, before the collector stops. */
void sessions_flush(void);
