/* picket attach and oci-hook, which put processes that already exist into a session. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/pidfd.h>

#include "abi/watch.h"
#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/client.h"
#include "cli/policy_setting.h"
#include "container/hook_state.h"
#include "container/identify.h"
#include "ipc/policy_message.h"
#include "ipc/watch_spec.h"
#include "launcher/launch.h"

enum {
    RETRY_MS = 20,
};

struct policy_choice {
    const char *policy, *profile, *mode, *record;
};

// clang-format off
#define POLICY_CHOICE_OPTIONS(choice) \
    {"policy", "FILE", "The policy to apply", &(choice).policy}, \
    {"profile", "NAME", "A shipped policy (default: the daemon's)", &(choice).profile}, \
    {"mode", "enforce|audit", "Deny, or only report (default: as the policy says)", \
     &(choice).mode}, \
    {"record", "violations|activity|everything", "What to record (default: activity)", \
     &(choice).record}
// clang-format on

struct attach_options {
    const char *pid, *cgroup, *children, *except, *while_down, *engine, *state;
    bool per_child, json;
    struct policy_choice choice;
};

static int policy_choice_put(struct buf *request, const struct policy_choice *choice,
                             struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    int r;

    if (choice->policy && choice->profile)
        return error_set(error, EINVAL, "give --policy or --profile, not both");
    if ((r = policy_load_as(NULL, choice->policy, choice->profile, &policy, error)) < 0)
        return r;
    message_put_policy(request, policy);
    message_put_number(request, TAG_IMPLIED, !choice->policy && !choice->profile);
    message_put_number(request, TAG_MODE, mode_from_name(choice->mode));
    message_put_string(request, TAG_RECORD, choice->record);
    return 0;
}

static int open_process(const char *text, struct error *error)
{
    char *end;
    long pid = strtol(text, &end, 10);
    int fd;

    if (*text < '0' || *text > '9' || *end || pid < 1 || pid > INT_MAX)
        return error_set(error, EINVAL, "--pid takes a process id, not '%.64s'", text);
    fd = pidfd_open((pid_t)pid, 0);
    if (fd < 0 && errno == ESRCH)
        return error_set(error, ESRCH, "there is no process %ld", pid);
    if (fd < 0 && (errno == EINVAL || errno == ENOENT))
        return error_set(error, ESRCH, "%ld is a thread; give the id of its process", pid);
    return fd < 0 ? error_errno(error, errno, "cannot open process %ld", pid) : fd;
}

static void put_list(struct buf *request, enum message_tag tag, const char *list)
{
    AUTO_FREE char *copy = list ? xstrdup(list) : NULL;
    char *rest = copy;

    for (const char *item; (item = strsep(&rest, ","));)
        message_put_string(request, tag, item);
}

static int put_watch(struct buf *request, const struct attach_options *options, struct error *error)
{
    CLEANUP(strings_free) struct strings patterns = {0};
    struct message view;
    unsigned kind = 0;

    while (options->while_down && strcmp(while_down_names[kind], options->while_down) != 0)
        kind++;
    message_put_string(request, TAG_CGROUP, options->cgroup);
    message_put_number(request, TAG_PER_CHILD, options->per_child);
    message_put_number(request, TAG_WHILE_DOWN, PK_HOLDING_CONFINE + kind);
    put_list(request, TAG_CHILDREN, options->children);
    put_list(request, TAG_EXCEPT, options->except);
    view = message_view(request);
    return watch_patterns(&view, &patterns, error);
}

/* Starts a collector if there is none, and retries if one is starting or exiting. */
static int ask(const struct attach_options *options, const struct buf *request, int process,
               struct error *error)
{
    uint64_t deadline = clock_ms() + LINK_PATIENCE_MS;

    for (;; poll(NULL, 0, RETRY_MS)) {
        AUTO_LINK struct link link = LINK_NONE;
        AUTO_LINK struct link hold = LINK_NONE;
        struct message reply;
        int r = link_connect(&link, options->state, error);

        if (r == -ECONNREFUSED) {
            link_close(&link);
            r = launch_collector(options->state, options->engine, &hold, error)
                    ?: link_connect(&link, options->state, error);
        }
        r = r ?: link_ask(&link, request, process, &reply, error);
        if (r == 0)
            return client_print(&reply);
        if ((r != -EWOULDBLOCK && r != -ECONNRESET) || clock_ms() >= deadline)
            return r;
    }
}

static int attach_main(const struct command *command, int argc, char **argv)
{
    struct attach_options options = {.engine = "auto", .state = state_default()};
    const struct cli_option table[] = {
        {"pid", "PID", "This running process and its descendants", &options.pid},
        {"cgroup", "PATH", "Whatever is in this cgroup or below it, now and later",
         &options.cgroup},
        {"per-child", NULL, "One session for each cgroup in it", NULL, &options.per_child},
        {"children", "PATTERNS", "One for each cgroup below it that matches; commas separate them",
         &options.children},
        {"except", "PATTERNS", "Leave these cgroups below it alone", &options.except},
        {"while-down", "confine|wait|ignore",
         "What newcomers meet while no collector runs (default: confine)", &options.while_down},
        POLICY_CHOICE_OPTIONS(options.choice),
        ENGINE_OPTION(options.engine),
        STATE_OPTION(options.state),
        JSON_OPTION(options.json),
        {0},
    };
    AUTO_BUF struct buf request = {0};
    AUTO_CLOSE int process = -1;
    struct error error;
    int r;

    cli_parse_options(command, table, argc, argv);
    if (!options.pid == !options.cgroup)
        return cli_misuse(command, "give either --pid or --cgroup");
    if (options.pid &&
        (options.per_child || options.children || options.except || options.while_down))
        return cli_misuse(command,
                          "--per-child, --children, --except and --while-down need --cgroup");
    message_begin(&request, options.pid ? MESSAGE_ATTACH_TREE : MESSAGE_WATCH);
    message_put_string(&request, TAG_ENGINE, options.engine);
    message_put_number(&request, TAG_JSON, options.json);
    r = options.pid ? (process = open_process(options.pid, &error))
                    : put_watch(&request, &options, &error);
    if (r < 0 || (r = policy_choice_put(&request, &options.choice, &error)) < 0)
        return cli_fail(&error, r == -ESRCH ? 1 : EXIT_PICKET_FAILED);
    r = ask(&options, &request, process, &error);
    return r < 0 ? cli_fail(&error, 1) : r;
}

COMMAND(attach, "attach", "[OPTION...] --pid PID | --cgroup PATH",
        "Watch running processes, or all that enters a cgroup", attach_main);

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

/* Any status but 0 makes the runtime destroy the container before it has run. */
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
