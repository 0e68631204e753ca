/* What a watch covers: from the fields of a MESSAGE_WATCH to the patterns that the kernel reads. */
#pragma once

#include "ipc/message.h"
#include "policy/policy.h"

/* The names of enum pk_holding from PK_HOLDING_CONFINE on, then null. */
extern const char *const while_down_names[];

/* Reads a cgroup's path, given with or without /sys/fs/cgroup. The root cgroup is "". */
int watch_path(const char *given, char **out, struct error *error);
/* Appends them as sensor_watch_add() takes them. */
int watch_patterns(const struct message *spec, struct strings *out, struct error *error);
/* Whether they cover the cgroup with this path. */
bool watch_covers(const struct strings *patterns, const char *path);
