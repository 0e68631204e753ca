/* What the commands that talk to the collector share. */
#pragma once

#include "cli/command.h"
#include "ipc/link.h"

// clang-format off
#define STATE_OPTION(place) \
    {"state", "DIR", "The state folder (default: $" STATE_VARIABLE ", or " DEFAULT_STATE ")", \
     &(place), NULL}
#define JSON_OPTION(place) {"json", NULL, "Print JSON", NULL, &(place)}
// clang-format on

/* Sends a request and prints its reply. Gives the exit status, or link_ask()'s error. */
int client_try(const char *state, const struct buf *request, struct error *error);
/* The same, but it says what went wrong and gives 1. */
int client_ask(const char *state, const struct buf *request);
/* Prints a reply, and gives the exit status. */
int client_print(const struct message *reply);
/* A whole command, for a request that names one session. */
int client_control(const struct command *command, enum message_type type, int argc, char **argv);
