/*
 * Workers are forked from a server, which is a fresh image of the program. So a worker holds none
 * of its caller's memory or descriptors, and does not pay for an exec.
 */
#include "base/worker_job.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/mem.h"

#define MEMORY_MAX (1ULL << 30)
#define GROUPS_MAX 65536
#define LONG_JOB_NICENESS 10

/* The linker brackets the section that WORKER_JOB() fills. */
extern const struct worker_job *const __start_picket_jobs[] __attribute__((weak));
extern const struct worker_job *const __stop_picket_jobs[] __attribute__((weak));

static int caller = -1;
static uint64_t packets_sent;

static int send_packet(enum worker_packet kind, const char *data, size_t size, int fd)
{
    AUTO_BUF struct buf packet = {0};
    ssize_t sent;

    if (++packets_sent == WORKER_LONG_JOB_PACKETS)
        setpriority(PRIO_PROCESS, 0, LONG_JOB_NICENESS);
    buf_putc(&packet, (char)kind);
    buf_append(&packet, data, size);
    sent = send_with_fds(caller, packet.data, packet.size, &fd, fd >= 0);
    return sent < 0 ? (int)sent : 0;
}

int worker_send(const struct buf *message, int fd)
{
    const size_t room = WORKER_PACKET_MAX - 1;
    const char *data = message->data;
    size_t left = message->size;
    int r = 0;

    for (; r == 0 && left > room; data += room, left -= room)
        r = send_packet(WORKER_PART, data, room, -1);
    return r ?: send_packet(WORKER_MESSAGE, data, left, fd);
}

static const struct worker_job *find_job(const char *name)
{
    size_t count =
        ((uintptr_t)__stop_picket_jobs - (uintptr_t)__start_picket_jobs) / sizeof(uintptr_t);

    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(__start_picket_jobs[i]->name, name) == 0)
            return __start_picket_jobs[i];
    }
    return NULL;
}

/* The cap is on top of what is mapped already, which under a sanitizer is terabytes. */
static int cap_memory(struct error *error)
{
    AUTO_BUF struct buf pages = {0};
    int r = read_file(AT_FDCWD, "/proc/self/statm", 4096, &pages);
    rlim_t cap = strtoull(buf_string(&pages), NULL, 10) * (rlim_t)getpagesize() + MEMORY_MAX;
    struct rlimit limit;

    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = limit.rlim_max = MIN_OF(cap, limit.rlim_max);
    if (r < 0 || setrlimit(RLIMIT_AS, &limit) < 0)
        return error_errno(error, r ?: errno, "cannot cap a worker's memory");
    return 0;
}

static int confine(const struct worker_job *job, const struct user *user, struct error *error)
{
    int r = cap_memory(error) ?: confine_rights(user, job->allowed, error);

    /* A change of uid clears this, so it comes afterwards. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return r ?: confine_system_calls(job->allowed, error);
}

/* The order of the parts is that of write_request() in worker.c. */
static int run_job(int request_file, const int *fds, size_t fd_count, struct error *error)
{
    AUTO_BUF struct buf bytes = {0};
    CLEANUP(user_free) struct user user = {0};
    int r = read_fd(request_file, SIZE_MAX - 1, &bytes);
    struct unpacker in = {.rest = {bytes.data, bytes.size}};
    const struct worker_job *job = find_job(unpack_string(&in));

    user.uid = (uid_t)unpack_number(&in, UINT32_MAX);
    user.gid = (gid_t)unpack_number(&in, UINT32_MAX);
    user.group_count = unpack_number(&in, GROUPS_MAX);
    user.groups = xcalloc(user.group_count, sizeof(gid_t));
    unpack_into(&in, user.groups, user.group_count * sizeof(gid_t));
    close(request_file);
    if (r < 0 || in.failed || !job)
        return error_set(error, EPROTO, "a worker could not read its job");
    return confine(job, &user, error) ?: job->run(&in, fds, fd_count, error);
}

__attribute__((noreturn)) static void be_worker(const int *fds, size_t count)
{
    struct error error = {0};
    struct buf result = {0};
    int self = pidfd_open(getpid(), 0);
    int r;

    /* Standard input is the server's socket, and standard output is /dev/null. */
    dup2(STDOUT_FILENO, STDIN_FILENO);
    prctl(PR_SET_NAME, "picket-worker");
    caller = fds[0];
    if (self < 0 || send_packet(WORKER_STARTED, NULL, 0, self) < 0)
        _exit(EXIT_PICKET_FAILED);
    close(self);
    r = run_job(fds[1], fds + 2, count - 2, &error);
    pack_number(&result, r < 0 ? (uint64_t)-r : 0);
    pack_string(&result, error.message);
    _exit(send_packet(WORKER_RESULT, result.data, result.size, -1) < 0 ? EXIT_PICKET_FAILED : 0);
}

void worker_intercept(int argc, char **argv)
{
    int fds[MESSAGE_FDS_MAX];
    size_t count;
    char byte;

    if (argc != 2 || strcmp(argv[1], WORKER_SERVER_COMMAND) != 0)
        return;
    prctl(PR_SET_NAME, "picket-workers");
    write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    signal(SIGCHLD, SIG_IGN);
    /* If a fork fails, the caller sees its socket close, and fails that job. */
    while (receive_with_fds(STDIN_FILENO, &byte, 1, fds, &count) > 0) {
        if (count >= 2 && fork() == 0)
            be_worker(fds, count);
        while (count)
            close(fds[--count]);
    }
    _exit(0);
}
