#include "daemon/client.h"

#include <fcntl.h>
#include <pthread.h>

#include "daemon/session.h"

enum {
    USER_PENDING_MAX = 128,   /* connections that are not a launcher's yet */
    USERS_PENDING_MAX = 2048, /* of all ordinary users together */
    ROOT_PENDING_MAX = 2048,
    USER_INPUT_MAX = 2 * MESSAGE_MAX,
    ALL_INPUT_MAX = 32 * MESSAGE_MAX,
    REQUEST_MS = 30000,
    BEHIND_BYTES = 65536,
    READ_BYTES = 65536,
    ACCEPTS_MAX = 32,
    PASSED_FDS_MAX = 253, /* the kernel's SCM_MAX_FD */
    CLOSER_STACK_BYTES = 256 << 10,
};

struct account {
    unsigned pending; /* atomic: closing threads lower it */
    size_t input;
};

static struct account everyone; /* but root */

static struct account *account_of(struct collector *collector, uid_t uid)
{
    struct account *account = table_get(&collector->accounts, uid);

    if (!account)
        table_put(&collector->accounts, uid, account = xcalloc(1, sizeof(*account)));
    return account;
}

static void count_pending(struct account *account, uid_t uid, int change)
{
    __atomic_add_fetch(&account->pending, (unsigned)change, __ATOMIC_ACQ_REL);
    if (uid != 0)
        __atomic_add_fetch(&everyone.pending, (unsigned)change, __ATOMIC_ACQ_REL);
}

static unsigned pending_of(const struct account *account)
{
    return __atomic_load_n(&account->pending, __ATOMIC_ACQUIRE);
}

struct disposal {
    struct account *account;
    uid_t uid;
    int fd;
};

static void *close_slowly(void *argument)
{
    AUTO_FREE struct disposal *disposal = argument;

    close(disposal->fd);
    count_pending(disposal->account, disposal->uid, -1);
    return NULL;
}

/*
 * close() waits on a FUSE file and on a lingering socket, and so does that of a connection with one
 * in its queue. A thread does it, and counts as one of the user's connections until it is done.
 */
void client_dispose(struct collector *collector, uid_t uid, int *fd)
{
    struct disposal *disposal;
    pthread_attr_t attributes;
    pthread_t thread;

    if (*fd < 0)
        return;
    disposal = xcalloc(1, sizeof(*disposal));
    *disposal = (struct disposal){account_of(collector, uid), uid, take_fd(fd)};
    count_pending(disposal->account, uid, 1);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
    if (pthread_create(&thread, &attributes, close_slowly, disposal) != 0)
        close_slowly(disposal);
    pthread_attr_destroy(&attributes);
}

/* Once it is shut down, nothing more can be queued on it. */
static void hang_up(struct collector *collector, uid_t uid, int fd)
{
    char byte;

    shutdown(fd, SHUT_RDWR);
    if (uid != UID_METRICS && recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
        client_dispose(collector, uid, &fd);
    close_fd(&fd);
}

static void settle(struct client *client)
{
    if (client->pending)
        count_pending(client->account, client->peer.uid, -1);
    client->pending = false;
    client->deadline = 0;
}

static void set_input_size(struct client *client, size_t size)
{
    client->account->input += size - client->input.size;
    if (client->peer.uid != 0)
        everyone.input += size - client->input.size;
    client->input.size = size;
    if (!size)
        buf_free(&client->input);
}

void client_close(struct collector *collector, struct client *client)
{
    if (client->closed)
        return;
    client->closed = true;
    epoll_ctl(collector->epoll, EPOLL_CTL_DEL, client->watch.fd, NULL);
    hang_up(collector, client->peer.uid, take_fd(&client->watch.fd));
    client_dispose(collector, client->peer.uid, &client->passed);
    settle(client);
    if (client->session)
        take_ptr(client->session)->launcher = NULL;
}

static void flush_output(struct collector *collector, struct client *client)
{
    struct buf *output = &client->output;
    ssize_t n = send(client->watch.fd, output->data, output->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (n > 0) {
        output->size -= (size_t)n;
        memmove(output->data, output->data + n, output->size);
    }
    if ((n < 0 && errno != EAGAIN) || (client->answered && !output->size))
        client_close(collector, client);
    else
        watch_change(collector, &client->watch,
                     (client->answered ? 0 : EPOLLIN) | (output->size ? EPOLLOUT : 0));
}

void client_send(struct collector *collector, struct client *client, const struct buf *bytes)
{
    if (client->closed)
        return;
    buf_append(&client->output, bytes->data, bytes->size);
    flush_output(collector, client);
}

void client_answer(struct collector *collector, struct client *client, const struct buf *bytes)
{
    client->answered = true;
    client->deadline = clock_ms() + REQUEST_MS;
    client_send(collector, client, bytes);
}

bool client_is_behind(const struct client *client)
{
    return client->output.size > BEHIND_BYTES;
}

/* There is room for every descriptor, since the kernel would close the excess in this thread. */
static ssize_t receive(struct collector *collector, struct client *client)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int) * PASSED_FDS_MAX)];
    } space = {0};
    struct iovec part = {buf_reserve(&client->input, READ_BYTES), READ_BYTES};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};
    ssize_t n = recvmsg(client->watch.fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    size_t count = 0;

    if (n < 0)
        return -errno;
    if (CMSG_FIRSTHDR(&message) && space.header.cmsg_type == SCM_RIGHTS)
        count = (space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, space.bytes + CMSG_LEN(0) + i * sizeof(fd), sizeof(fd));
        if (client->passed < 0)
            client->passed = take_fd(&fd);
        else
            n = -EPROTO;
        client_dispose(collector, client->peer.uid, &fd);
    }
    return n;
}

static void take_input(struct collector *collector, struct client *client)
{
    struct buf *input = &client->input;
    ssize_t n = receive(collector, client);
    size_t used;

    if (n == -EAGAIN)
        return;
    if (n <= 0 || client->account->input > (client->peer.uid ? USER_INPUT_MAX : ALL_INPUT_MAX) ||
        (client->peer.uid != 0 && everyone.input > ALL_INPUT_MAX)) {
        client_close(collector, client);
        return;
    }
    set_input_size(client, input->size + (size_t)n);
    while (input->size && !client->closed && !client->answered &&
           (used = client->serve(collector, client, (struct text){input->data, input->size}))) {
        memmove(input->data, input->data + used, input->size - used);
        set_input_size(client, input->size - used);
        client_dispose(collector, client->peer.uid, &client->passed);
    }
}

static void on_client(struct collector *collector, struct watch *watch, uint32_t events)
{
    struct client *client = (struct client *)watch;

    if (!client->closed && ((events & EPOLLOUT) || client->answered))
        flush_output(collector, client);
    if (!client->closed && !client->answered && (events & ~EPOLLOUT))
        take_input(collector, client);
}

static bool has_room(const struct account *account, uid_t uid)
{
    if (uid == 0)
        return pending_of(account) < ROOT_PENDING_MAX;
    return pending_of(account) < USER_PENDING_MAX && pending_of(&everyone) < USERS_PENDING_MAX;
}

struct client *client_add(struct collector *collector, int fd, client_server *serve)
{
    AUTO_FREE struct client *client = xcalloc(1, sizeof(*client));
    socklen_t size = sizeof(client->peer);

    /* A TCP socket has no credentials, and gives the same uid. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client->peer, &size) < 0)
        client->peer.uid = UID_METRICS;
    client->account = account_of(collector, client->peer.uid);
    client->watch = (struct watch){fd, EPOLLIN, on_client};
    if (!has_room(client->account, client->peer.uid) || watch_add(collector, &client->watch) < 0) {
        collector->refused++;
        hang_up(collector, client->peer.uid, fd);
        return NULL;
    }
    count_pending(client->account, client->peer.uid, 1);
    client->pending = true;
    client->serve = serve;
    client->passed = -1;
    client->deadline = clock_ms() + REQUEST_MS;
    client->next = collector->clients;
    return collector->clients = take_ptr(client);
}

void clients_accept(struct collector *collector, struct watch *listener, client_server *serve)
{
    for (int i = 0; i < ACCEPTS_MAX; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd >= 0) {
            client_add(collector, fd, serve);
            continue;
        }
        /* Out of descriptors, it would be ready for ever. The next tick listens again. */
        if (errno != EAGAIN && errno != ECONNABORTED)
            watch_change(collector, listener, 0);
        break;
    }
}

void client_bind(struct client *client, struct session *session)
{
    settle(client);
    client->session = session;
    session->launcher = client;
    session->launcher_due = 0;
}

/* A request that arrived while the collector was busy is not late. */
static bool is_late(const struct client *client, uint64_t now)
{
    char byte;

    return client->deadline && now >= client->deadline &&
           (client->answered || client->input.size ||
            recv(client->watch.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0);
}

void clients_reap(struct collector *collector)
{
    uint64_t now = clock_ms();

    for (struct client **at = &collector->clients, *client; (client = *at);) {
        if (is_late(client, now))
            client_close(collector, client);
        if (!client->closed) {
            at = &client->next;
            continue;
        }
        *at = client->next;
        set_input_size(client, 0);
        buf_free(&client->output);
        free(client);
    }
}

bool clients_expected(const struct collector *collector)
{
    for (const struct client *client = collector->clients; client; client = client->next) {
        if (client->pending && client->peer.uid == 0)
            return true;
    }
    return false;
}

void clients_free(struct collector *collector)
{
    /* The accounts stay, for threads that are still closing. */
    for (struct client *client = collector->clients; client; client = client->next)
        client_close(collector, client);
    clients_reap(collector);
}
