#include "launcher/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "ipc/link.h"
#include "launcher/agent_setup.h"
#include "launcher/masks.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

struct connect_result {
    int code;
    struct error error;
};

static _Noreturn void give_up(int channel, int status, const char *why)
{
    send(channel, "!", 1, MSG_NOSIGNAL);
    say("%s", why);
    _exit(status);
}

/* Unlike execvp(), a shell reports "not found" when a folder on PATH is unreadable. */
static bool is_on_path(const char *name)
{
    AUTO_FREE char *copy = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    char *rest = copy;

    for (const char *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);

        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static _Noreturn void run_command(int channel, char **argv)
{
    struct error error;
    int code;

    execvp(argv[0], argv);
    code = errno;
    if (code == EACCES && !strchr(argv[0], '/') && !is_on_path(argv[0]))
        code = ENOENT;
    error_format(&error, code, "cannot run '%s'", argv[0]);
    give_up(channel, code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, error.message);
}

static _Noreturn void run_child(int channel, int socket, const struct launch_request *request)
{
    const char *state = request->state;
    struct link parent = {.fd = channel};
    struct connect_result result = {0};
    const char *absolute = realpath(state, NULL);
    struct message started;
    struct error error;
    char **argv;

    result.code = state_connect(state, socket, &result.error);
    close(socket);
    send(channel, &result, sizeof(result), MSG_NOSIGNAL);
    /* If the launcher dies or fails, the command must not run unconfined. */
    if (link_receive(&parent, INT32_MAX, &started, NULL) < 0 || started.type != MESSAGE_STARTED)
        _exit(EXIT_PICKET_FAILED);
    if (masks_apply(&started, &error) < 0 || identity_assume(request->identity, &error) < 0 ||
        agent_servers_avoid(request->agent, request->argv, &error) < 0)
        give_up(channel, EXIT_PICKET_FAILED, error.message);
    setenv(STATE_VARIABLE, absolute ?: state, 1);
    argv = agent_setup(&started, request->argv, &error);
    if (!argv)
        give_up(channel, EXIT_PICKET_FAILED, error.message);
    run_command(channel, argv);
}

int child_start(struct child *child, int socket, const struct launch_request *request,
                struct error *error)
{
    /* The launcher needs SIGCHLD for the status. If it was ignored, the command inherits that. */
    static bool ignores_children;
    struct connect_result result;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot make a socket");
    ignores_children |= signal(SIGCHLD, SIG_DFL) == SIG_IGN;
    *child = (struct child){fork(), pair[0]};
    if (child->pid == 0) {
        close(pair[0]);
        if (ignores_children)
            signal(SIGCHLD, SIG_IGN);
        run_child(pair[1], socket, request);
    }
    close_fd(&pair[1]);
    if (child->pid < 0)
        result.code = error_errno(&result.error, errno, "cannot fork");
    else if (TEMP_FAILURE_RETRY(recv(pair[0], &result, sizeof(result), MSG_WAITALL)) !=
             sizeof(result))
        result.code = error_set(&result.error, ECHILD, "the command's process ended early");
    if (result.code < 0) {
        *error = result.error;
        child_abandon(child);
    }
    return result.code;
}

void child_release(struct child *child, const struct message *started, const struct message *hooks)
{
    struct link link = {.fd = child->channel};
    AUTO_BUF struct buf release = {0};
    struct text path;

    message_begin(&release, MESSAGE_STARTED);
    for (size_t position = 0; message_next(started, TAG_MASK, &position, &path);)
        message_put_string(&release, TAG_MASK, path.data);
    message_put_all(&release, hooks);
    if (link_send(&link, &release, -1, NULL) < 0)
        shutdown(child->channel, SHUT_WR);
}

void child_abandon(struct child *child)
{
    close_fd(&child->channel);
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    }
    child->pid = 0;
}

bool child_failed(struct child *child)
{
    char mark;

    return recv(child->channel, &mark, 1, MSG_DONTWAIT) == 1;
}
