#include "sensor/tool_access.h"

#include "sensor/state.h"

int sensor_tool_access(struct sensor *sensor, int socket, int fd, const char *missing,
                       uint8_t access)
{
    struct pk_request request = {
        .type = PK_REQUEST_TOOL_ACCESS,
        .fd = socket,
        .script_fd = fd,
        .args = (uintptr_t)missing,
        .flags = access,
    };

    if (fd < 0 || *missing == '/' || strlen(missing) >= PK_PATH_MAX ||
        access & ~(PK_ACCESS_READ | PK_ACCESS_WRITE | PK_ACCESS_DELETE))
        return -EINVAL;
    return engine_request(sensor->request, &request);
}
