/* The collector's side of a sink, against an exporter that sends garbage. */
#include <sys/socket.h>

#include "../scratch.h"
#include "base/io.h"
#include "exporters/sink/protocol.h"
#include "exporters/sink/supervisor.h"

enum {
    REQUESTS = 500,
};

/* Requests of every kind with random members, and then half of one. The socket's end follows. */
static void send_garbage(int channel)
{
    struct sink_request request = {.kind = TELL_STARTED};
    char reply[4096];

    write_all(channel, &request, sizeof(request));
    for (uint64_t i = 0; i < REQUESTS; i++) {
        arc4random_buf(&request, sizeof(request));
        request.kind = i % (ASK_KAFKA_KEYTAB + 2);
        if (request.kind == ASK_ORDER || request.kind == ASK_PAUSE)
            request.number = 0;
        if (request.kind != TELL_REFUSED)
            write_all(channel, &request, sizeof(request));
        while (recv(channel, reply, sizeof(reply), MSG_DONTWAIT) > 0)
            continue;
    }
    write_all(channel, &request, sizeof(request) / 2);
    shutdown(channel, SHUT_WR);
    while (recv(channel, reply, sizeof(reply), 0) > 0)
        continue;
}

__attribute__((constructor)) static void become_exporter(int argc, char **argv)
{
    int fds[MESSAGE_FDS_MAX];
    size_t count;
    char byte;

    if (argc != 2 || strcmp(argv[1], EXPORTER_COMMAND) != 0)
        return;
    while (receive_with_fds(EXPORTER_CONTROL_FD, &byte, 1, fds, &count) > 0)
        send_garbage(fds[0]);
    /* Only a kill ends it. */
    sleep(60);
    _exit(0);
}

TEST(garbage_fails_the_sink_and_ends_that_exporter)
{
    SCRATCH s = scratch_new();
    const struct sink_options options = {.name = "log", .file.path = scratch_path(&s, "log")};
    struct sink_status status;
    struct sink *sink = NULL;
    struct error error;

    assert_ok(sink_start(s.journal, &options, &sink, &error));
    WAIT_UNTIL((scratch_block(&s, 1, 1), sink_status(sink, &status),
                strstr(status.error.message, "the exporter was killed")));
    assert_int_equal(status.state, SINK_FAILING);
    assert_int_equal(access(scratch_path(&s, "log.1"), F_OK), -1);
    sink_stop(sink, 1);
    exporter_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(garbage_fails_the_sink_and_ends_that_exporter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
