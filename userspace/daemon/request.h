/* Requests on the control socket. Who asks is known from the kernel alone. */
#pragma once

#include "daemon/client.h"
#include "daemon/session.h"

struct request {
    struct collector *collector;
    struct client *client;
    struct message message;
    uid_t uid;
    uint32_t pid;
    struct session *within; /* the session that the peer is a member of, or null */
    struct buf reply;       /* begun as a MESSAGE_DONE */
    struct error *error;
};

/* A handler gives this when the connection stays open and it has seen to the reply. */
#define REQUEST_KEPT 1

/* request.c */
size_t request_serve(struct collector *collector, struct client *client, struct text input);
bool request_may_see(const struct request *request, const struct session *session);
/* The session that TAG_TARGET names, if the peer may control it. */
int request_target(struct request *request, struct session **out);
/* Replies with an id and a word, as JSON if that was asked for. */
void request_put_outcome(struct request *request, uint64_t id, const char *state);
/* Answers each `picket kill` whose session has no member left. */
void requests_advance(struct collector *collector);

/* start.c */
int request_start(struct request *request);

/* hook.c */
int request_hook(struct request *request);

/* query.c */
int request_query(struct request *request);

/* listing.c */
int request_status(struct request *request);
int request_sessions(struct request *request);

/* apply.c */
int request_apply(struct request *request);
int request_revert(struct request *request);
/* Loads the configured policy, and settles whether it or an applied one governs. */
int governing_load(struct collector *collector, const struct config *config, struct error *error);
/* Reads the configuration again. An error leaves everything as it was, and is announced. */
void daemon_reload(struct collector *collector);
