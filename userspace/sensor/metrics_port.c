#include "sensor/metrics_port.h"

#include <netinet/in.h>
#include <sys/stat.h>

#include "abi/metrics.h"
#include "sensor/core.h"

static int describe(int socket, struct pk_metrics_port *out)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name = {0};
    socklen_t size = sizeof(name);
    struct stat namespace;

    if (getsockname(socket, &name.any, &size) < 0 || stat("/proc/self/ns/net", &namespace) < 0)
        return -errno;
    out->net_namespace = (uint32_t)namespace.st_ino;
    if (name.any.sa_family == AF_INET) {
        out->port = ntohs(name.v4.sin_port);
        out->address.words[2] = htonl(0xffff);
        out->address.words[3] = name.v4.sin_addr.s_addr;
    } else {
        out->port = ntohs(name.v6.sin6_port);
        memcpy(&out->address, &name.v6.sin6_addr, sizeof(out->address));
    }
    return 0;
}

int sensor_guard_metrics(struct sensor *sensor, int socket)
{
    const uint32_t zero = 0;
    struct pk_metrics_port port = {0};
    int r = socket < 0 ? 0 : describe(socket, &port);

    if (r == 0)
        r = bpf_map_update_elem(sensor->maps[MAP_METRICS_PORT], &zero, &port, BPF_ANY);
    epoch_advance(sensor);
    return r;
}
