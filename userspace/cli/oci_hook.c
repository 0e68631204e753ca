/* Any status but 0 makes the runtime destroy the container before it has run. */
#include <fcntl.h>
#include <sys/pidfd.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/client.h"
#include "container/hook_state.h"
#include "container/identify.h"

/* This only names the container. The daemon asks the kernel for the real cgroup. */
static char *cgroup_of(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/cgroup", pid);
    AUTO_BUF struct buf lines = {0};
    const char *line;

    buf_putc(&lines, '\n');
    read_file(AT_FDCWD, path, 65536, &lines);
    line = strstr(buf_string(&lines), "\n0::");
    return line ? xmemdup(line + 4, strcspn(line + 4, "\n")) : NULL;
}

/* The files are read here, with the runtime's rights, since a user's bundle may name any path. */
static int put_container(struct buf *request, struct text state, struct error *error)
{
    AUTO_CONTAINER struct container bare = {0};
    AUTO_CONTAINER struct container container = {0};
    AUTO_BUF struct buf workload = {0};
    AUTO_FREE char *cgroup = NULL;
    int r = container_from_oci_state(&bare, "/", state, NULL, error);

    if (r < 0)
        return r;
    cgroup = cgroup_of(bare.pid);
    if ((r = container_from_oci_state(&container, "/", state, cgroup, error)) < 0)
        return r;
    workload_pack(&workload, &container.workload);
    message_put(request, TAG_WORKLOAD, workload.data, workload.size);
    message_put_string(request, TAG_OPAQUE, container.opaque_claimed ? NULL : container.opaque);
    r = pidfd_open(container.pid, 0);
    return r < 0 ? error_errno(error, errno, "cannot open its process, %d", container.pid) : r;
}

static int enrol(const char *state, struct policy_choice choice, const char *allowed,
                 struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    AUTO_BUF struct buf input = {0};
    AUTO_FREE char *profile = NULL;
    AUTO_CLOSE int process = -1;
    struct message reply;
    int r = read_fd(STDIN_FILENO, HOOK_STATE_MAX, &input);
    struct text json = {input.data, input.size};

    if (r == -EFBIG)
        return error_set(error, r, "its state is over %u MiB", HOOK_STATE_MAX >> 20);
    if (r < 0)
        return error_errno(error, r, "cannot read its state");
    if ((r = hook_state_check(json, allowed, &profile, error)) < 0)
        return r;
    if (profile) {
        choice.profile = profile;
        choice.policy = NULL;
    }
    message_begin(&request, MESSAGE_CONTAINER);
    if ((r = process = put_container(&request, json, error)) < 0 ||
        (r = policy_choice_put(&request, &choice, error)) < 0 ||
        (r = link_connect(&link, state, error)) < 0)
        return r;
    return link_ask(&link, &request, process, &reply, error);
}

static int hook_main(const struct command *command, int argc, char **argv)
{
    struct policy_choice choice = {0};
    const char *state = state_default();
    const char *allowed = NULL;
    const struct cli_option options[] = {
        POLICY_CHOICE_OPTIONS(choice),
        {"allow-profiles", "NAMES",
         "Those that the annotation " PROFILE_ANNOTATION " may choose; commas separate them",
         &allowed},
        STATE_OPTION(state),
        {0},
    };
    struct error error;

    cli_parse_options(command, options, argc, argv);
    if (isatty(STDIN_FILENO))
        return cli_misuse(command, "a container runtime runs this, with the state on its input");
    if (enrol(state, choice, allowed, &error) == 0)
        return 0;
    say("the container may not start: %s", error.message);
    return 1;
}

COMMAND(oci_hook, "oci-hook", "[OPTION...]", "Enrol a container, as its createRuntime hook",
        hook_main);
