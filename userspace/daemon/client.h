/* Connections to the collector. None can make it wait, and each user's share is bounded. */
#pragma once

#include <sys/socket.h>

#include "daemon/account.h"
#include "daemon/collector.h"

/* Whose account the connections for metrics are on. */
#define UID_METRICS ((uid_t) - 1)

struct client {
    struct watch watch;
    struct client *next;
    struct account *account;
    struct ucred peer;
    /* Gives how many bytes of the input it used: 0 if it needs more. */
    size_t (*serve)(struct collector *collector, struct client *client, struct text input);
    struct buf input, output;
    int passed;              /* the descriptor that came with the request, or -1 */
    uint64_t deadline;       /* or 0 */
    struct session *session; /* that it is the launcher of */
    uint64_t victim;         /* the session whose end it waits for */
    bool json;
    bool pending;  /* it counts against its user's connections */
    bool answered; /* it is closed once the output has gone */
    bool closed;
};

typedef size_t client_server(struct collector *collector, struct client *client, struct text input);

void clients_accept(struct collector *collector, struct watch *listener, client_server *serve);
/* Takes `fd` over. Null if its user has too many. */
struct client *client_add(struct collector *collector, int fd, client_server *serve);
/* Makes it a session's launcher, with no deadline. */
void client_bind(struct client *client, struct session *session);
void client_send(struct collector *collector, struct client *client, const struct buf *bytes);
/* Sends the last that it will get. */
void client_answer(struct collector *collector, struct client *client, const struct buf *bytes);
bool client_is_behind(const struct client *client);
void client_close(struct collector *collector, struct client *client);

/* Closes those past their deadline, and frees the closed. */
void clients_reap(struct collector *collector);
/* Whether one of root's has yet to make its request. */
bool clients_expected(const struct collector *collector);
void clients_free(struct collector *collector);
