/* OCSF's process and file objects. */
#pragma once

#include "event/event.h"

/* Indexed by the number of a bit of enum event_process_flag. */
static const char *const ocsf_process_flags[] = {"args_cut", "args_unknown", "path_cut"};

/* Writes one process, without its relatives. */
void ocsf_put_lone_process(struct buf *out, const char *key, const struct event_session *session,
                           const struct event_process *process);
/* Writes the event's process, with its parent and ancestry. */
void ocsf_put_process(struct buf *out, const char *key, const struct event *event);
void ocsf_put_file(struct buf *out, const char *key, struct text path, uint16_t mode);
