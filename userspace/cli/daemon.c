/* picket daemon, and the hidden commands by which picket starts its own processes. */
#include "daemon/daemon.h"
#include "cli/client.h"
#include "daemon/control/query_worker.h"
#include "exporters/sink/exporter/exporter.h"
#include "exporters/sink/protocol.h"
#include "sensor/fanotify/responder.h"
#include "sensor/sensor.h"

static int run_daemon(const struct command *command, int argc, char **argv)
{
    struct daemon_flags flags = {.default_state = state_default()};
    const struct cli_option options[] = {
        {"config", "FILE", "Settings in YAML; the flags below win over them", &flags.config},
        {"engine", "auto|lsm|compat", "auto prefers lsm, and says if it falls back", &flags.engine},
        STATE_OPTION(flags.state),
        {"log", "FILE", "Append every event here, one a line; - is standard output", &flags.log},
        {"kafka", "BROKERS", "Send every event to Kafka", &flags.kafka},
        {"topic", "NAME", "The Kafka topic", &flags.topic},
        {"format", "ocsf|ecs", "Of --log and --kafka (default: ocsf)", &flags.format},
        {0},
    };

    cli_parse_options(command, options, argc, argv);
    if (!flags.kafka != !flags.topic)
        return cli_misuse(command, "--kafka and --topic go together");
    if (flags.format && !flags.log && !flags.kafka)
        return cli_misuse(command, "--format goes with --log or --kafka");
    return daemon_main(&flags);
}

static int run_collector(const struct command *command, int argc, char **argv)
{
    struct daemon_flags flags = {.state = DEFAULT_STATE, .default_state = DEFAULT_STATE};
    const struct cli_option options[] = {
        {"engine", "auto|lsm|compat", "The engine", &flags.engine},
        STATE_OPTION(flags.state),
        {0},
    };

    cli_parse(command, options, false, argc, argv);
    return collector_main(&flags);
}

static int responder_main(const struct command *command, int argc, char **argv)
{
    (void)command;
    return sensor_responder_main(argc, argv);
}

static int run_query_worker(const struct command *command, int argc, char **argv)
{
    return argc == 2 ? query_worker_main(argv[1]) : cli_misuse(command, "it takes a state folder");
}

COMMAND(daemon, "daemon", "[OPTION...]", "Serve every user's sessions, and stream their events",
        run_daemon);
COMMAND(collector, COLLECTOR_COMMAND, "[OPTION...]", NULL, run_collector);
COMMAND(responder, SENSOR_RESPONDER_COMMAND, "", NULL, responder_main);
COMMAND(query_worker, QUERY_WORKER_COMMAND, "STATE", NULL, run_query_worker);

static int run_exporter(const struct command *command, int argc, char **argv)
{
    (void)argv;
    return argc == 1 ? exporter_main() : cli_misuse(command, "it takes no argument");
}

COMMAND(exporter, EXPORTER_COMMAND, "", NULL, run_exporter);
