/* A policy as the fields of a message. */
#pragma once

#include "ipc/message.h"
#include "policy/policy.h"

#define MESSAGE_SOURCES_MAX 64

void message_put_policy(struct buf *out, const struct policy *policy);
/* `out` has room for MESSAGE_SOURCES_MAX items, which borrow from the message. */
int message_policy_sources(const struct message *message, struct policy_sources *out,
                           struct error *error);
/* Parses the policy in this process. It opens no file. */
int message_load_policy(const struct message *message, struct policy **out, struct error *error);
/* For the value of --mode, which may be null. */
enum mode_choice mode_from_name(const char *name);
