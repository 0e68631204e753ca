/* Connections to the collector. None can make it wait, and each user's share is bounded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "base/loop.h"
#include "daemon/core/waiter.h"

/*
 * What one user's connections hold, and how often they ask. The members of the user's sessions
 * have a separate account, so that an agent cannot crowd out the request that would kill it.
 */

#define ACCOUNT_REQUESTS_PER_SECOND 100
#define ACCOUNT_REQUEST_BURST 300

struct account {
    struct account *pool; /* shared by every account but root's outside sessions, which has none */
    unsigned pending;     /* connections that are not a launcher's; changed atomically */
    size_t input;
    uint64_t paid_until; /* by clock_ms(): see account_take_request() */
};

/* The account lasts as long as the process. */
struct account *account_of(uid_t uid, bool member);
/* Counts one request, unless that would pass the rate. Root outside a session has no limit. */
bool account_take_request(struct account *account);
/* Closes a descriptor that came from this user, without waiting for it. */
void account_dispose(struct account *account, int *fd);

struct client;

struct client_protocol {
    /*
     * Returns how many bytes of the input it used, 0 if it needs more, or WAITING. After WAITING it
     * gets the same input again each time that the client's waiter is due.
     */
    ssize_t (*serve)(struct client *client, struct text input);
    /* Frees `client->request`, when a client that has one goes away. */
    void (*cancel)(struct client *client);
};

struct client {
    struct loop_source source;
    struct client *next;
    const struct client_protocol *protocol;
    struct account *account;
    struct ucred peer;
    struct buf input, output;
    int passed;        /* the descriptor that came with the request, or -1 */
    uint64_t deadline; /* or 0 */

    void *request; /* the protocol's state */
    struct waiter waiter;
    uint64_t session;       /* the id of the session that it is the launcher of */
    struct client **holder; /* that session's pointer to it */

    bool pending; /* it counts against its user's connections */
    bool waiting;
    bool answered; /* it is closed once the output has gone */
    bool closed;
};

void clients_accept(struct loop_source *listener, const struct client_protocol *protocol);
/* Takes `fd` over. Returns null if its user has too many connections. */
struct client *client_add(int fd, const struct client_protocol *protocol);
/* Makes it a session's launcher, with no deadline. `*holder` points to it until it is unbound. */
void client_bind(struct client *client, uint64_t session, struct client **holder);
void client_unbind(struct client *client);
void client_send(struct client *client, const struct buf *bytes);
/* Sends the client's last message. */
void client_answer(struct client *client, const struct buf *bytes);
bool client_is_behind(const struct client *client);
void client_close(struct client *client);

/* Serves the clients whose wait is over, closes those past their deadline, and frees the closed. */
void clients_advance(void);
/* Whether a connection of root's has yet to be answered, or to become a launcher. */
bool clients_expected(void);
/* Ends every request that waits, and closes its connection. */
void clients_cancel(void);
void clients_free(void);
