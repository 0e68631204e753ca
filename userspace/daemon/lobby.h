/* Watches, and the sessions that come of them. abi/watch.h has the terms. */
#pragma once

#include "daemon/process.h"
#include "daemon/request.h"

/* lobby.c */
/*
 * Makes a lobby with the request's policy, which takes no newcomers yet. `facts` is a begun
 * MESSAGE_SAVED_SESSION, and `kind` an enum pk_lobby.
 */
int lobby_new(struct request *request, struct buf *facts, unsigned kind, struct session **out);
/* Takes up the lobbies that were adopted, and has the kernel stop newcomers for this collector. */
int lobbies_attend(struct collector *collector, struct error *error);
void lobbies_leave(struct collector *collector);
/* Makes the configured watches those of `config`. After an error they are as they were. */
int lobbies_configure(struct collector *collector, const struct config *config,
                      struct error *error);
/* Takes no more newcomers. The sessions that came of it go on. */
void lobby_close(struct collector *collector, struct session *lobby);
int request_watch(struct request *request);
int request_unwatch(struct request *request);
int request_watches(struct request *request);

/* arrivals.c */
/* Puts the tasks that are in watched cgroups already in their lobbies. */
void arrivals_gather(struct collector *collector);
/* Gives the members of lobbies their sessions, and wakes those that were stopped. */
void arrivals_settle(struct collector *collector);

/* attach.c */
/* Makes a session of a running process and its descendants. It adds to `facts`. `sandbox` is for
 * admit_sandbox(), or null. */
int attach_tree(struct request *request, struct process *first, struct buf *facts,
                const char *sandbox, struct session **out);
int request_attach_tree(struct request *request);

/* oci.c */
int request_container(struct request *request);
/* Closes the lobbies of containers that ended before they ran anything. */
void containers_check(struct collector *collector);
