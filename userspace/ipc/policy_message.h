/* A policy as the fields of a message. */
#pragma once

#include "ipc/message.h"
#include "policy/policy.h"

void message_put_policy(struct buf *out, const struct policy *policy);
/* Opens no file. */
int message_load_policy(const struct message *message, struct policy **out, struct error *error);
/* For the value of --mode, which may be null. */
enum mode_choice mode_from_name(const char *name);
