/* What a start request says of the session to be, checked and bounded. */
#pragma once

#include "ipc/message.h"

/* Appends the command with its secrets masked, its folders and its variables. */
int facts_from_request(struct buf *facts, const struct message *request, struct error *error);
/* The names of the variables that look like secrets, each NUL-terminated. Empty if malformed. */
struct text facts_secret_variables(const struct message *request);
