/* The events that stop a summary or a report from calling a session's record complete. */
#pragma once

#include "event/event.h"

/* Whether the event says that some of the session's work was unseen or unguarded for a time. */
bool event_is_lapse(const struct event *event);
