#include "daemon/core/client.h"

#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/thread.h"
#include "daemon/core/collector.h"
#include "ipc/protocol.h"
#include "sensor/engine/sessions.h"

enum {
    USER_PENDING_MAX = 128,
    ALL_PENDING_MAX = 1024, /* of the pool, and of root */
    USER_INPUT_MAX = 2 * MESSAGE_MAX,
    ALL_INPUT_MAX = 32 * MESSAGE_MAX,
    REQUEST_MS = 30000,
    BEHIND_BYTES = 65536,
    READ_BYTES = 65536,
    ACCEPTS_MAX = 32,
    PASSED_FDS_MAX = 253, /* the kernel's SCM_MAX_FD */
};

struct account *account_of(uid_t uid, bool member)
{
    static struct table accounts;
    static struct account pool;
    uint64_t key = (uint64_t)member << 32 | uid;
    struct account *account = table_get(&accounts, key);

    if (!account) {
        account = xcalloc(1, sizeof(*account));
        account->pool = key ? &pool : NULL;
        table_put(&accounts, key, account);
    }
    return account;
}

static void account_add_pending(struct account *account, int change)
{
    for (; account; account = account->pool)
        __atomic_add_fetch(&account->pending, (unsigned)change, __ATOMIC_ACQ_REL);
}

static unsigned account_pending(const struct account *account)
{
    return __atomic_load_n(&account->pending, __ATOMIC_ACQUIRE);
}

bool account_take_request(struct account *account)
{
    const uint64_t cost_ms = 1000 / ACCOUNT_REQUESTS_PER_SECOND;
    uint64_t now = clock_ms();

    account->paid_until = MAX_OF(account->paid_until, now);
    if (account->pool && account->paid_until - now >= ACCOUNT_REQUEST_BURST * cost_ms)
        return false;
    account->paid_until += cost_ms;
    return true;
}

struct disposal {
    struct account *account;
    int fd;
};

static void *close_slowly(void *argument)
{
    AUTO_FREE struct disposal *disposal = argument;

    close(disposal->fd);
    account_add_pending(disposal->account, -1);
    return NULL;
}

/*
 * close() can block on a FUSE file, on a lingering socket, and on a connection that has one of
 * those in its queue. So a thread closes it, and counts as one of the user's connections
 * meanwhile.
 */
void account_dispose(struct account *account, int *fd)
{
    struct disposal *disposal;
    pthread_t thread;

    if (*fd < 0)
        return;
    disposal = xmemdup(&(struct disposal){account, take_fd(fd)}, sizeof(*disposal));
    account_add_pending(account, 1);
    if (thread_start(&thread, close_slowly, disposal) == 0)
        pthread_detach(thread);
    else
        close_slowly(disposal);
}

/* The account of the connections for metrics. */
#define UID_METRICS ((uid_t) - 1)

static struct client *clients;

static bool has_input(int fd)
{
    int bytes = 0;

    return ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* After shutdown(), the peer can queue no more descriptors on the socket. */
static void hang_up(struct account *account, int fd)
{
    shutdown(fd, SHUT_RDWR);
    if (has_input(fd))
        account_dispose(account, &fd);
    close_fd(&fd);
}

static void stop_counting(struct client *client)
{
    if (client->pending)
        account_add_pending(client->account, -1);
    client->pending = false;
    client->deadline = 0;
}

static void set_input_size(struct client *client, size_t size)
{
    for (struct account *account = client->account; account; account = account->pool)
        account->input += size - client->input.size;
    client->input.size = size;
    if (!size)
        buf_free(&client->input);
}

void client_close(struct client *client)
{
    if (client->closed)
        return;
    client->closed = true;
    loop_remove(&client->source);
    hang_up(client->account, take_fd(&client->source.fd));
    account_dispose(client->account, &client->passed);
    stop_counting(client);
    client_unbind(client);
}

static void choose_events(struct client *client)
{
    loop_change(&client->source, (client->answered || client->waiting ? 0 : EPOLLIN) |
                                     (client->output.size ? EPOLLOUT : 0));
}

static void flush_output(struct client *client)
{
    struct buf *output = &client->output;
    ssize_t n = send(client->source.fd, output->data, output->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (n > 0) {
        output->size -= (size_t)n;
        memmove(output->data, output->data + n, output->size);
    }
    if ((n < 0 && errno != EAGAIN) || (client->answered && !output->size))
        client_close(client);
    else
        choose_events(client);
}

void client_send(struct client *client, const struct buf *bytes)
{
    if (client->closed)
        return;
    buf_append(&client->output, bytes->data, bytes->size);
    flush_output(client);
}

void client_answer(struct client *client, const struct buf *bytes)
{
    client->answered = true;
    client->deadline = clock_ms() + REQUEST_MS;
    client_send(client, bytes);
}

bool client_is_behind(const struct client *client)
{
    return client->output.size > BEHIND_BYTES;
}

/* If a descriptor did not fit, the kernel would close it in this thread, which can block. */
static ssize_t receive(struct client *client)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int) * PASSED_FDS_MAX)];
    } space = {0};
    struct iovec part = {buf_reserve(&client->input, READ_BYTES), READ_BYTES};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};
    ssize_t n = recvmsg(client->source.fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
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
        account_dispose(client->account, &fd);
    }
    return n;
}

/* A small request always gets through. */
static bool holds_too_much(const struct client *client)
{
    const struct account *account = client->account;

    return client->input.size >= READ_BYTES &&
           ((account->pool && account->input > USER_INPUT_MAX) ||
            (account->pool ?: account)->input > ALL_INPUT_MAX);
}

static void serve_input(struct client *client)
{
    struct buf *input = &client->input;

    while (input->size && !client->closed && !client->answered) {
        ssize_t used = client->protocol->serve(client, (struct text){input->data, input->size});

        client->waiting = used == WAITING;
        if (used <= 0)
            break;
        memmove(input->data, input->data + used, input->size - (size_t)used);
        set_input_size(client, input->size - (size_t)used);
        account_dispose(client->account, &client->passed);
    }
    choose_events(client);
}

static void take_input(struct client *client)
{
    ssize_t n = receive(client);

    if (n == -EAGAIN)
        return;
    if (n <= 0 || holds_too_much(client)) {
        client_close(client);
        return;
    }
    set_input_size(client, client->input.size + (size_t)n);
    serve_input(client);
}

static void on_client(struct loop_source *source, uint32_t events)
{
    struct client *client = (struct client *)source;

    if (!client->closed && ((events & EPOLLOUT) || client->answered))
        flush_output(client);
    if (client->waiting && (events & (EPOLLHUP | EPOLLERR)))
        client_close(client);
    else if (client->source.fd >= 0 && !client->answered && !client->waiting &&
             (events & ~EPOLLOUT))
        take_input(client);
}

/* A real client makes its request at once, so close the one that has been silent longest. */
static bool make_room(const struct account *account, unsigned most)
{
    struct client *oldest = NULL;

    if (!account || account_pending(account) < most)
        return true;
    for (struct client *client = clients; client; client = client->next) {
        if (client->pending && !client->waiting &&
            (client->account == account || client->account->pool == account) &&
            (!oldest || client->deadline <= oldest->deadline))
            oldest = client;
    }
    if (oldest && (oldest->input.size || !has_input(oldest->source.fd)))
        client_close(oldest);
    return account_pending(account) < most;
}

/* If the peer has exited we cannot tell who holds the socket, so count it as a member. */
static bool is_outsider(int fd, uid_t uid)
{
    struct sensor_peer peer;

    return uid == UID_METRICS || (sensor_peer(collector.sensor, fd, &peer) >= 0 && !peer.session);
}

struct client *client_add(int fd, const struct client_protocol *protocol)
{
    AUTO_FREE struct client *client = xcalloc(1, sizeof(*client));
    socklen_t size = sizeof(client->peer);
    struct account *account;

    /* A TCP socket has no credentials, and reports this uid too. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client->peer, &size) < 0)
        client->peer.uid = UID_METRICS;
    client->account = account = account_of(client->peer.uid, !is_outsider(fd, client->peer.uid));
    client->source = (struct loop_source){fd, EPOLLIN, on_client};
    if (!make_room(account, account->pool ? USER_PENDING_MAX : ALL_PENDING_MAX) ||
        !make_room(account->pool, ALL_PENDING_MAX) || loop_add(&client->source) < 0) {
        collector.refused_requests++;
        hang_up(account, fd);
        return NULL;
    }
    account_add_pending(account, 1);
    client->pending = true;
    client->protocol = protocol;
    client->passed = -1;
    client->deadline = clock_ms() + REQUEST_MS;
    client->next = clients;
    return clients = take_ptr(client);
}

void clients_accept(struct loop_source *listener, const struct client_protocol *protocol)
{
    for (int i = 0; i < ACCEPTS_MAX; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd >= 0) {
            client_add(fd, protocol);
            continue;
        }
        /* With no descriptor free, the listener would stay ready, so pause it for a tick. */
        if (errno != EAGAIN && errno != ECONNABORTED)
            loop_change(listener, 0);
        break;
    }
}

void client_bind(struct client *client, uint64_t session, struct client **holder)
{
    stop_counting(client);
    client->session = session;
    client->holder = holder;
    *holder = client;
}

void client_unbind(struct client *client)
{
    if (client->holder)
        *take_ptr(client->holder) = NULL;
    client->session = 0;
}

/* A request that arrived while the collector was busy is not late. */
static bool is_late(const struct client *client, uint64_t now)
{
    return client->deadline && !client->waiting && now >= client->deadline &&
           (client->answered || client->input.size || !has_input(client->source.fd));
}

static void client_free(struct client *client)
{
    if (client->request)
        client->protocol->cancel(client);
    set_input_size(client, 0);
    buf_free(&client->output);
    free(client);
}

void clients_advance(void)
{
    uint64_t now = clock_ms();

    for (struct client **at = &clients, *client; (client = *at);) {
        if (client->waiting && !client->closed && waiter_take_turn(&client->waiter))
            serve_input(client);
        if (is_late(client, now))
            client_close(client);
        if (!client->closed) {
            at = &client->next;
            continue;
        }
        *at = client->next;
        client_free(client);
    }
}

bool clients_expected(void)
{
    for (const struct client *client = clients; client; client = client->next) {
        if (client->pending && !client->account->pool)
            return true;
    }
    return false;
}

void clients_cancel(void)
{
    for (struct client *client = clients; client; client = client->next) {
        if (client->waiting)
            client_close(client);
        if (client->request)
            client->protocol->cancel(client);
    }
}

void clients_free(void)
{
    for (struct client *client = clients; client; client = client->next)
        client_close(client);
    clients_advance();
}
