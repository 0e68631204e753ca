#include "base/worker_server.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/worker_job.h"

static struct {
    int socket, pidfd;
} server = {-1, -1};

/* It gets no environment, since that may hold a sink's password. */
static int spawn(int socket, pid_t *pid)
{
    const char *argv[] = {"picket", WORKER_SERVER_COMMAND, NULL};
    char *environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    int r;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    r = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, (char **)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

static int start(void)
{
    int pair[2];
    pid_t pid;
    int r;

    worker_server_stop();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    server.socket = pair[0];
    r = spawn(pair[1], &pid);
    close(pair[1]);
    if (r == 0 &&
        ((server.pidfd = pidfd_open(pid, 0)) < 0 || fcntl(server.socket, F_SETFL, O_NONBLOCK) < 0))
        r = -errno;
    if (r < 0)
        worker_server_stop();
    return r;
}

int worker_server_submit(const int *fds, size_t count)
{
    ssize_t r = server.socket < 0 ? -EPIPE : send_with_fds(server.socket, "", 1, fds, count);

    if (r == -EPIPE || r == -ECONNRESET)
        r = start() ?: send_with_fds(server.socket, "", 1, fds, count);
    return r < 0 ? (int)r : 0;
}

void worker_server_stop(void)
{
    siginfo_t ended;

    close_fd(&server.socket);
    if (server.pidfd >= 0) {
        pidfd_send_signal(server.pidfd, SIGKILL, NULL, 0);
        waitid(P_PIDFD, (id_t)server.pidfd, &ended, WEXITED);
    }
    close_fd(&server.pidfd);
}
