#include "daemon/client.h"

#include <sys/ioctl.h>

#include "daemon/session.h"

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

static bool has_input(int fd)
{
    int bytes = 0;

    return ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* Once it is shut down, nothing more can be queued on it. */
static void hang_up(struct account *account, int fd)
{
    shutdown(fd, SHUT_RDWR);
    if (has_input(fd))
        account_dispose(account, &fd);
    close_fd(&fd);
}

static void settle(struct client *client)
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

void client_close(struct collector *collector, struct client *client)
{
    if (client->closed)
        return;
    client->closed = true;
    epoll_ctl(collector->epoll, EPOLL_CTL_DEL, client->watch.fd, NULL);
    hang_up(client->account, take_fd(&client->watch.fd));
    account_dispose(client->account, &client->passed);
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
static ssize_t receive(struct client *client)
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

static void take_input(struct collector *collector, struct client *client)
{
    struct buf *input = &client->input;
    ssize_t n = receive(client);
    size_t used;

    if (n == -EAGAIN)
        return;
    if (n <= 0 || holds_too_much(client)) {
        client_close(collector, client);
        return;
    }
    set_input_size(client, input->size + (size_t)n);
    while (input->size && !client->closed && !client->answered &&
           (used = client->serve(collector, client, (struct text){input->data, input->size}))) {
        memmove(input->data, input->data + used, input->size - used);
        set_input_size(client, input->size - used);
        account_dispose(client->account, &client->passed);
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

/* A real client makes its request at once, so the one that has been silent longest gives way. */
static bool make_room(struct collector *collector, const struct account *account, unsigned most)
{
    struct client *oldest = NULL;

    if (!account || account_pending(account) < most)
        return true;
    for (struct client *client = collector->clients; client; client = client->next) {
        if (client->pending && !client->victim &&
            (client->account == account || client->account->pool == account) &&
            (!oldest || client->deadline <= oldest->deadline))
            oldest = client;
    }
    if (oldest && (oldest->input.size || !has_input(oldest->watch.fd)))
        client_close(collector, oldest);
    return account_pending(account) < most;
}

/* One whose peer has exited is in hands unknown, and counts as a member's. */
static bool is_outsider(struct collector *collector, int fd, uid_t uid)
{
    struct sensor_peer peer;

    return uid == UID_METRICS || (sensor_peer(collector->sensor, fd, &peer) >= 0 && !peer.session);
}

struct client *client_add(struct collector *collector, int fd, client_server *serve)
{
    AUTO_FREE struct client *client = xcalloc(1, sizeof(*client));
    socklen_t size = sizeof(client->peer);
    struct account *account;

    /* A TCP socket has no credentials, and gives the same uid. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client->peer, &size) < 0)
        client->peer.uid = UID_METRICS;
    client->account = account = account_of(&collector->accounts, client->peer.uid,
                                           !is_outsider(collector, fd, client->peer.uid));
    client->watch = (struct watch){fd, EPOLLIN, on_client};
    if (!make_room(collector, account, account->pool ? USER_PENDING_MAX : ALL_PENDING_MAX) ||
        !make_room(collector, account->pool, ALL_PENDING_MAX) ||
        watch_add(collector, &client->watch) < 0) {
        collector->refused++;
        hang_up(account, fd);
        return NULL;
    }
    account_add_pending(account, 1);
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
    return client->deadline && now >= client->deadline &&
           (client->answered || client->input.size || !has_input(client->watch.fd));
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
        if (client->pending && !client->account->pool)
            return true;
    }
    return false;
}

void clients_free(struct collector *collector)
{

    for (struct client *client = collector->clients; client; client = client->next)
        client_close(collector, client);
    clients_reap(collector);
}
