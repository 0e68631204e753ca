#include "daemon/core/collector.h"

#include "base/cleanup.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

struct collector collector = {.lock = -1};

static struct sockaddr_un manager = {.sun_family = AF_UNIX};
static size_t path_length;

void systemd_open(void)
{
    const char *path = getenv("NOTIFY_SOCKET");

    if (path && (*path == '/' || *path == '@') && strlen(path) <= sizeof(manager.sun_path)) {
        path_length = strlen(path);
        memcpy(manager.sun_path, path, path_length);
        manager.sun_path[0] = *path == '@' ? '\0' : '/';
    }
    unsetenv("NOTIFY_SOCKET");
}

/* The protocol is one datagram, which is not worth a dependency on libsystemd. */
void systemd_notify(const char *state)
{
    AUTO_CLOSE int fd = path_length ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

    if (fd >= 0)
        sendto(fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&manager,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_length));
}
