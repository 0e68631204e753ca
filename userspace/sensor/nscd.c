#include "sensor/nscd.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "abi/nscd.h"
#include "base/io.h"
#include "base/thread.h"
#include "logic/keys.h"
#include "sensor/core.h"

#define NSCD_SOCKET "/var/run/nscd/socket"
#define RELAY_SOCKET "nscd.sock"
#define RULE "dns.name.resolver"

enum {
    TIMEOUT_SECONDS = 5, /* as long as the C library waits */
    ACCEPT_PAUSE_US = 10000,
    USER_SHARES = 16,
    USER_CLIENTS_MAX = 64,
};

/* From glibc's nscd/nscd-client.h. Those left out ask for hosts, or for nscd's own memory. */
enum request_type {
    USER_BY_NAME = 0,
    USER_BY_ID = 1,
    GROUP_BY_NAME = 2,
    GROUP_BY_ID = 3,
    GROUPS_OF_USER = 15,
    SERVICE_BY_NAME = 16,
    SERVICE_BY_PORT = 17,
    NETGROUP = 19,
    IN_NETGROUP = 20,
};

struct request {
    uint32_t version, type, key_size;
    char key[1024];
};

struct client {
    int fd;
    unsigned *share;
};

/* The relay's listener, or -1. The accepting thread closes it. */
static int relay_listener = -1;
/* Clients are counted by a hash of their uid, so a user who hoards them locks out few others. */
static unsigned clients[USER_SHARES];

static bool is_relayed(uint32_t type)
{
    return type <= GROUP_BY_ID || type == GROUPS_OF_USER || type == SERVICE_BY_NAME ||
           type == SERVICE_BY_PORT || type == NETGROUP || type == IN_NETGROUP;
}

static bool set_timeouts(int fd)
{
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};

    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0;
}

static bool receive_all(int fd, void *data, size_t size)
{
    return recv(fd, data, size, MSG_WAITALL) == (ssize_t)size;
}

static void relay(int client)
{
    const struct sockaddr_un address = {AF_UNIX, NSCD_SOCKET};
    const size_t header = offsetof(struct request, key);
    AUTO_CLOSE int server = -1;
    struct request request;
    char reply[4096];
    ssize_t size;

    /* Read the key even if the request is dropped, or the client would see a reset. */
    if (!set_timeouts(client) || !receive_all(client, &request, header) ||
        request.key_size > sizeof(request.key) ||
        !receive_all(client, request.key, request.key_size) || !is_relayed(request.type))
        return;
    server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server < 0 || !set_timeouts(server) ||
        connect(server, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        write_all(server, &request, header + request.key_size) < 0)
        return;
    while ((size = read(server, reply, sizeof(reply))) > 0 &&
           write_all(client, reply, (size_t)size) == 0)
        continue;
}

static void client_free(struct client *client)
{
    close(client->fd);
    __atomic_fetch_sub(client->share, 1, __ATOMIC_RELAXED);
    free(client);
}

static void *serve(void *client)
{
    relay(((struct client *)client)->fd);
    client_free(client);
    return NULL;
}

static void admit(int fd)
{
    struct client *client = xcalloc(1, sizeof(*client));
    struct ucred peer = {0};
    pthread_t thread;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    *client = (struct client){fd, &clients[peer.uid % USER_SHARES]};
    if (__atomic_fetch_add(client->share, 1, __ATOMIC_RELAXED) < USER_CLIENTS_MAX &&
        thread_start(&thread, serve, client) == 0)
        pthread_detach(thread);
    else
        client_free(client);
}

/* This thread owns the listener, and ends when the listener is shut down. */
static void *accept_clients(void *argument)
{
    AUTO_CLOSE int listener = (int)(intptr_t)argument;

    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 || errno != EINVAL;) {
        if (fd >= 0)
            admit(fd);
        else
            usleep(ACCEPT_PAUSE_US);
    }
    return NULL;
}

/* Returns false if the path is too long for a socket. */
static bool find_relay(const struct sensor *sensor, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (size_t)snprintf(address->sun_path, sizeof(address->sun_path), "%s/" RELAY_SOCKET,
                            sensor->options.state) < sizeof(address->sun_path);
}

static void publish(const struct sensor *sensor, const struct pk_nscd_relay *relay)
{
    bpf_map_update_elem(sensor->maps[MAP_NSCD_RELAY], &(uint32_t){0}, relay, BPF_ANY);
}

static void open_relay(struct sensor *sensor, const struct sockaddr_un *address)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct pk_nscd_relay relay = {.rule = pk_rule_key(RULE)};
    pthread_t thread;

    unlink(address->sun_path);
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        chmod(address->sun_path, 0666) < 0 || listen(fd, SOMAXCONN) < 0 ||
        thread_start(&thread, accept_clients, (void *)(intptr_t)fd) < 0)
        return;
    pthread_detach(thread);
    relay_listener = take_fd(&fd);
    memcpy(relay.path, address->sun_path, sizeof(relay.path));
    publish(sensor, &relay);
}

bool nscd_is_present(void)
{
    return access(NSCD_SOCKET, F_OK) == 0;
}

void nscd_close(struct sensor *sensor)
{
    struct sockaddr_un address;

    if (relay_listener < 0 || !find_relay(sensor, &address))
        return;
    publish(sensor, &(struct pk_nscd_relay){0});
    unlink(address.sun_path);
    shutdown(take_fd(&relay_listener), SHUT_RDWR);
}

void nscd_follow(struct sensor *sensor)
{
    struct sockaddr_un address;

    if (!sensor->has_unix_hooks || !nscd_is_present() || !find_relay(sensor, &address)) {
        nscd_close(sensor);
    } else if (relay_listener < 0 || access(address.sun_path, F_OK) < 0) {
        nscd_close(sensor);
        open_relay(sensor, &address);
    }
}
