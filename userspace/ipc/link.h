/* A client's connection to the collector. */
#pragma once

#include "ipc/message.h"
#include "ipc/state.h"

#define COLLECTOR_COMMAND "__collector"
/* What a collector that a launcher starts is handed. */
#define COLLECTOR_LINK_FD 3
#define COLLECTOR_LOCK_FD 4

#define LINK_PATIENCE_MS 120000

struct link {
    int fd;
    struct buf input;
    size_t taken;
};

#define LINK_NONE ((struct link){.fd = -1})
#define AUTO_LINK CLEANUP(link_close)

void link_close(struct link *link);
/* Makes the socket only: whoever connects it is the peer that the collector sees. */
int link_create(struct link *link, struct error *error);
/* -ECONNREFUSED means that no collector is there. */
int link_connect(struct link *link, const char *state, struct error *error);
/*
 * Starts a detached collector, already connected. It sends MESSAGE_DONE when it is ready, or
 * MESSAGE_ERROR. -EWOULDBLOCK means that another process holds the lock.
 */
int link_spawn(struct link *link, const char *state, const char *engine, struct error *error);

/* `fd` goes with the message, unless it is negative. -ECONNRESET if the collector has gone. */
int link_send(struct link *link, const struct buf *message, int fd, struct error *error);
/*
 * The message is valid until the next call. -ETIMEDOUT if none came, -ECONNRESET if the collector
 * has gone, -EREMOTE for a MESSAGE_ERROR.
 */
int link_receive(struct link *link, int timeout_ms, struct message *out, struct error *error);
/* One request and its reply. */
int link_ask(struct link *link, const struct buf *request, int fd, struct message *reply,
             struct error *error);
/* Says each TAG_NOTE. */
void say_notes(const struct message *message);

/* Takes the lock, from a collector that a launcher started or, with `force`, from a daemon. */
int link_take_over(const struct state *state, bool force, struct error *error);
