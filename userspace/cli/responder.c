#include "cli/command.h"
#include "sensor/sensor.h"

static int responder_main(const struct command *command, int argc, char **argv)
{
    (void)command;
    return sensor_responder_main(argc, argv);
}

COMMAND(responder, SENSOR_RESPONDER_COMMAND, "", NULL, responder_main);
