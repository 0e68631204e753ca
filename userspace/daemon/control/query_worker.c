#include "daemon/control/query_worker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/hex.h"
#include "base/io.h"
#include "daemon/sessions/admin_policy.h"

/* The job is not in the arguments, where every user could read the session's id. */
#define JOB_VARIABLE "PICKET_QUERY"

enum {
    PATIENCE_MS = 60000,
    NICENESS = 10,
    USER_WORKERS_MAX = 8,
    WORKERS_MAX = 128,
};

struct job {
    struct journal_query query;
    uint32_t uid;
    pid_t collector;
};

/* Starts one that writes its answer to `fd`, and returns its pid. */
static pid_t query_worker_spawn(const char *state, const struct journal_query *query, uid_t uid,
                                int fd)
{
    const struct job job = {*query, uid, getpid()};
    char digits[2 * sizeof(job) + 1];
    AUTO_FREE char *variable =
        xasprintf(JOB_VARIABLE "=%s", hex_format((const uint8_t *)&job, sizeof(job), digits));
    const char *argv[] = {"picket", QUERY_WORKER_COMMAND, state, NULL};
    char *environment[] = {variable, NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int r;

    posix_spawn_file_actions_init(&actions);
    r = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO)
            ?: posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char **)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return r ? -r : pid;
}

/* It can open files only to read them, and write only to the descriptors that it has. */
static int filter_system_calls(void)
{
    /* qsort() calls sysinfo(), to ask how much memory there is. */
    static const char *const calls[] = {
        "pread64", "write",  "close", "fstat",           "newfstatat", "getdents64",
        "fcntl",   "ppoll",  "poll",  "restart_syscall", "brk",        "mmap",
        "mremap",  "munmap", "futex", "sysinfo",         "exit_group"};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
                             SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, 0));

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(calls[i]), 0);
    r = r ?: seccomp_load(filter);
    seccomp_release(filter);
    errno = -r;
    return r;
}

/*
 * It keeps uid 0, which owns the segments that are yet to be made. The journal's folder becomes its
 * root, which puts the signing key out of reach.
 */
static int confine(int folder, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    uint8_t hash[HASH_SIZE];

    /* libcrypto reads its configuration at its first use. */
    sha256("", 0, hash);
    write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    setpriority(PRIO_PROCESS, 0, NICENESS);
    if (fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(error, errno, "the daemon needs CAP_SYS_CHROOT to answer a query");
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_system_calls() < 0)
        return error_errno(error, errno, "the daemon's reader cannot give up its privileges");
    return 0;
}

int query_worker_main(const char *state)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    struct error error;
    struct job job;
    sigset_t none;

    if (!hex_parse(text_of(getenv(JOB_VARIABLE) ?: ""), (uint8_t *)&job, sizeof(job)) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != job.collector) {
        say("only the collector starts this");
        return EXIT_PICKET_FAILED;
    }
    prctl(PR_SET_NAME, "picket-query");
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    if (scanner_open(&scanner, state, &error) < 0 || confine(scanner.folder, &error) < 0) {
        journal_query_refuse(STDOUT_FILENO, &error);
        return EXIT_PICKET_FAILED;
    }
    return journal_query_answer(&scanner, &job.query, job.uid, STDOUT_FILENO, PATIENCE_MS) < 0
               ? EXIT_PICKET_FAILED
               : 0;
}

static struct reader {
    struct loop_source source; /* of its pidfd */
    pid_t pid;                 /* 0 for a free slot */
    uid_t uid;
} readers[WORKERS_MAX];

static void on_reader_exit(struct loop_source *source, uint32_t events)
{
    struct reader *reader = (struct reader *)source;

    (void)events;
    if (!reader->pid || waitpid(reader->pid, NULL, WNOHANG) == 0)
        return;
    loop_remove(source);
    close_fd(&source->fd);
    reader->pid = 0;
}

static int find_slot(const struct request *request, struct reader **slot)
{
    unsigned own = 0;

    *slot = NULL;
    for (struct reader *reader = readers; reader < readers + WORKERS_MAX; reader++) {
        if (!reader->pid)
            *slot = reader;
        else if (reader->uid == request->uid)
            own++;
    }
    if (own >= USER_WORKERS_MAX)
        return error_set(request->error, EBUSY,
                         "you have %u queries running, which is the limit; end one, such as a "
                         "'picket events --follow'",
                         own);
    if (!*slot)
        return error_set(request->error, EBUSY, "it is answering %d queries; try again later",
                         WORKERS_MAX);
    return 0;
}

static int start_reader(struct request *request, struct reader *slot,
                        const struct journal_query *query, int fd)
{
    pid_t pid = query_worker_spawn(collector.state.path, query, request->uid, fd);
    int r;

    if (pid < 0)
        return pid;
    slot->source =
        (struct loop_source){(int)syscall(SYS_pidfd_open, pid, 0), EPOLLIN, on_reader_exit};
    r = slot->source.fd < 0 ? -errno : loop_add(&slot->source);
    if (r < 0) {
        close_fd(&slot->source.fd);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return r;
    }
    slot->pid = pid;
    slot->uid = request->uid;
    return 0;
}

/* The reader gets a pipe and not the connection, so that nothing from the client can reach it. */
static int answer_with_events(struct request *request)
{
    AUTO_CLOSE int read_end = -1;
    AUTO_CLOSE int write_end = -1;
    struct journal_query query;
    struct reader *slot;
    int ends[2];
    int r = journal_query_parse(message_text(&request->message, TAG_TEXT), &query, request->error);

    if (r < 0 || (r = find_slot(request, &slot)) < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(request->error, errno, "cannot make a pipe");
    read_end = ends[0];
    write_end = ends[1];
    fcntl(write_end, F_SETFL, O_NONBLOCK);
    if ((r = start_reader(request, slot, &query, write_end)) < 0)
        return error_errno(request->error, r, "cannot start a reader of the journal");
    /* If this fails, the pipe is left with no read end, and the reader exits. */
    send_with_fds(request->client->source.fd, request->reply.data, request->reply.size, &read_end,
                  1);
    client_close(request->client);
    return REQUEST_ANSWERED;
}

static bool is_named(const struct cached_policy *cached, const char *name)
{
    return cached && strcmp(cached->policy->name, name) == 0;
}

/* Finds only a policy that binds the user: the administrator's, or a running session's. */
static const struct cached_policy *find_policy(const struct request *request, const char *name)
{
    if (is_named(admin_policy(), name))
        return admin_policy();
    for (const struct session *session = session_first(); session; session = session->next) {
        for (unsigned j = 0; request_may_see(request, session) && j < session->layer_count; j++) {
            const struct layer *layer = session_layer(session, j);

            if (!layer->unknown && is_named(layer->cached, name))
                return layer->cached;
        }
    }
    return NULL;
}

static int answer_with_policy(struct request *request, const char *name)
{
    const struct cached_policy *cached = find_policy(request, name);
    struct message sources;

    if (!cached)
        return error_set(request->error, ENOENT, "no policy of that name applies to you");
    sources = message_view(&cached->sources);
    message_put_all(&request->reply, &sources);
    return 0;
}

int request_query(struct request *request)
{
    const char *policy = message_string(&request->message, TAG_SOURCE_NAME);

    return policy ? answer_with_policy(request, policy) : answer_with_events(request);
}
