#include "sensor/destroy.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/mem.h"

struct request {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

static int open_diagnostics(void)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    return fd < 0 ? -errno : fd;
}

static bool is_namespace(int fd, uint32_t number)
{
    struct stat file;

    return fd >= 0 && fstat(fd, &file) == 0 && file.st_ino == number;
}

/* A netlink socket stays in the namespace that it was made in. */
static int open_diagnostics_for(const struct pk_record *record)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/ns/net", record->actor.process.pid);
    AUTO_CLOSE int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int other = -1;
    int fd;

    if (is_namespace(own, record->detail.net.net_namespace))
        return open_diagnostics();
    other = open(path, O_RDONLY | O_CLOEXEC);
    if (own < 0 || !is_namespace(other, record->detail.net.net_namespace))
        return -ESRCH;
    if (setns(other, CLONE_NEWNET) < 0)
        return -errno;
    fd = open_diagnostics();
    if (setns(own, CLONE_NEWNET) < 0)
        abort();
    return fd;
}

/* Returns 1 and fills in `id` if the reply has a socket with this cookie, 0 if not, or -errno. */
static int exchange(int fd, const struct request *request, uint64_t cookie,
                    struct inet_diag_sockid *id)
{
    char bytes[16384] __attribute__((aligned(NLMSG_ALIGNTO)));
    int found = 0;

    if (send(fd, request, sizeof(*request), 0) < 0)
        return -errno;
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(recv(fd, bytes, sizeof(bytes), 0))) > 0;) {
        for (struct nlmsghdr *header = (void *)bytes; NLMSG_OK(header, size);
             header = NLMSG_NEXT(header, size)) {
            const struct inet_diag_msg *socket = NLMSG_DATA(header);

            if (header->nlmsg_type == NLMSG_DONE)
                return found;
            if (header->nlmsg_type == NLMSG_ERROR)
                return ((const struct nlmsgerr *)NLMSG_DATA(header))->error;
            if (memcmp(socket->id.idiag_cookie, &cookie, sizeof(cookie)) == 0) {
                *id = socket->id;
                found = 1;
            }
        }
    }
    return -EIO;
}

/* `states` has a bit for each state of TCP to look in. Returns -ENOENT for no such socket. */
static int destroy_one(int fd, uint32_t states, uint16_t port, uint64_t cookie)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    int r = MIN_OF(fd, 0);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(families); i++) {
        struct request request = {
            .header = {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
            .body = {.sdiag_family = families[i],
                     .sdiag_protocol = IPPROTO_TCP,
                     .idiag_states = states,
                     .id.idiag_dport = htons(port)}};
        struct inet_diag_sockid id = {0};

        r = exchange(fd, &request, cookie, &id);
        if (r > 0) {
            request.header.nlmsg_type = SOCK_DESTROY;
            request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
            request.body.id = id;
            return exchange(fd, &request, 0, &id);
        }
    }
    return r < 0 ? r : -ENOENT;
}

int sensor_destroy_socket(struct sensor *sensor, const struct pk_record *record)
{
    AUTO_CLOSE int fd = open_diagnostics_for(record);

    (void)sensor;
    return destroy_one(fd, ~0U, record->detail.net.port, record->detail.net.socket_cookie);
}

int destroy_socket(uint16_t port, uint64_t cookie)
{
    AUTO_CLOSE int fd = open_diagnostics();

    return destroy_one(fd, ~0U, port, cookie);
}

bool destroy_is_possible(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int decoy = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int fd = open_diagnostics();
    uint64_t cookie;

    /* Loopback may be down. */
    return decoy >= 0 && setsockopt(decoy, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) == 0 &&
           bind(decoy, (struct sockaddr *)&address, sizeof(address)) == 0 &&
           listen(decoy, 0) == 0 &&
           getsockopt(decoy, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof(cookie)}) == 0 &&
           destroy_one(fd, 1U << TCP_LISTEN, 0, cookie) == 0;
}
