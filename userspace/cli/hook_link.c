#include "cli/hook_link.h"

#include <sys/socket.h>

#define PATIENCE_SECONDS 2

int hook_ask(struct link *link, const char *state, const struct buf *request, int fd,
             struct message *reply)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int r = link_create(link, NULL);

    if (r == 0 && setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
        r = -errno;
    if (r == 0)
        r = state_connect(state, link->fd, NULL);
    if (r == 0)
        r = link_send(link, request, fd, NULL);
    return r < 0 ? r : link_receive(link, PATIENCE_SECONDS * 1000, reply, NULL);
}
