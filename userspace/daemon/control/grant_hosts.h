/* The part of a draft that lifts rules for addresses and names. */
#pragma once

#include "daemon/control/grant_draft.h"

/* Each word may have a port. */
int draft_address(struct draft *draft, const char *word);
int draft_host(struct draft *draft, const char *word);
int draft_denied_connect(struct draft *draft, const struct event *event);
int draft_denied_lookup(struct draft *draft, const struct event *event);
