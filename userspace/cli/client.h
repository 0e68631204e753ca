/* What the commands that talk to the collector share. */
#pragma once

#include "cli/command.h"
#include "ipc/link.h"

// clang-format off
#define STATE_OPTION(place) \
    {"state", "DIR", "The state folder (default: $" STATE_VARIABLE ", or " DEFAULT_STATE ")", \
     &(place)}
#define ENGINE_OPTION(place) \
    {"engine", "auto|lsm|compat", "auto prefers lsm, and says if it falls back", &(place)}
#define JSON_OPTION(place) {"json", NULL, "Print JSON", NULL, &(place)}
// clang-format on

/* Sends a request and prints its reply. Returns the exit status, or link_ask()'s error. */
int client_try(const char *state, const struct buf *request, struct error *error);
/* The same, but on an error it prints the message and returns 1. */
int client_ask(const char *state, const struct buf *request);
/* Prints a reply, and returns the exit status. */
int client_print(const struct message *reply);

/* Adds what to allow to a request. A path is made absolute, and a URL is reduced to its host. */
void client_put_grant(struct buf *request, const char *word);
