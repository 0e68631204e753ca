/* picket hook: tells the collector of an agent's tool call, and the model of what was denied. */
#include <sys/socket.h>

#include "base/io.h"
#include "cli/client.h"
#include "detect/hook.h"

#define PATIENCE_SECONDS 2

/* An agent may take a closed pipe for a failure, so input past the limit is read and dropped. */
static int read_payload(struct buf *payload, struct error *error)
{
    char rest[65536];
    int r = read_fd(STDIN_FILENO, HOOK_PAYLOAD_MAX, payload);

    if (r != -EFBIG)
        return r < 0 ? error_errno(error, r, "cannot read standard input") : 0;
    while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
        ;
    return error_set(error, r, "the input is larger than %d MiB", HOOK_PAYLOAD_MAX >> 20);
}

/* Silent if no collector answers: the same settings serve runs with and without picket. */
static void report(const char *state, const struct hook *hook)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    AUTO_BUF struct buf request = {0}, output = {0};
    AUTO_LINK struct link link = LINK_NONE;
    struct message reply;

    message_begin(&request, MESSAGE_HOOK);
    message_put(&request, TAG_TEXT, hook->request.data, hook->request.size);
    if (link_create(&link, NULL) < 0 ||
        setsockopt(link.fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        state_connect(state, link.fd, NULL) < 0 || link_send(&link, &request, -1, NULL) < 0 ||
        link_receive(&link, PATIENCE_SECONDS * 1000, &reply, NULL) < 0)
        return;
    hook_reply(hook, message_text(&reply, TAG_TEXT), &output);
    write_all(STDOUT_FILENO, output.data, output.size);
}

/* Agents read an exit status as a verdict on the tool call, so it is 0 whatever the input. */
static int run(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    const struct cli_option options[] = {
        STATE_OPTION(state),
        {0},
    };
    AUTO_BUF struct buf payload = {0};
    struct hook hook = {0};
    struct error error;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands");
    if (isatty(STDIN_FILENO))
        return cli_misuse(command, "an agent runs this, with a hook's JSON on standard input");
    if (read_payload(&payload, &error) < 0 ||
        hook_parse((struct text){payload.data, payload.size}, &hook, &error) < 0)
        say("hook: %s", error.message);
    else if (hook.request.size)
        report(state, &hook);
    buf_free(&hook.request);
    return 0;
}

COMMAND(hook, .name = "hook", .usage = "[OPTIONS] < JSON",
        .summary = "Tag events with tool calls, as an agent's hook", .run = run);
