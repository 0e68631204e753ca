/* An event in words. Each function appends text that is safe on a terminal, with no newline. */
#pragma once

#include "event/event.h"

/* Appends the action and its target: "read /home/dev/.aws/credentials", "connect 10.0.0.1:443". */
void describe_action(struct buf *out, const struct event *event);
/* "denied: cat[412] read /home/dev/.aws/credentials (cred.aws)" */
void describe_event(struct buf *out, const struct event *event);
/* The same, preceded by the time and the short id, as `picket events --format text` prints it. */
void describe_line(struct buf *out, const struct event *event);
/* The arguments, quoted as for a shell where they need it. */
void describe_command(struct buf *out, const struct event_process *process);
/* One word, quoted if a shell needs that. */
void describe_argument(struct buf *out, struct text argument);
