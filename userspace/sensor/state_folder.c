#include "sensor/state_folder.h"

#include <fcntl.h>

#include "sensor/fanotify/responder.h"
#include "sensor/state.h"

bool sensor_state_is_whole(const struct sensor *sensor)
{
    return sensor->responder < 0 || faccessat(sensor->state, RESPONDER_SOCKET, F_OK, 0) == 0;
}

int sensor_restore_state(struct sensor *sensor, int folder, struct error *error)
{
    int r = dup3(folder, sensor->state, O_CLOEXEC) < 0 ? -errno : 0;

    if (r == 0 && !sensor_state_is_whole(sensor))
        r = marks_listen_again(sensor);
    return r < 0 ? error_errno(error, r, "cannot make " RESPONDER_SOCKET) : 0;
}
