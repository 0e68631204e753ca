#include "daemon/watch/process_context.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/mountinfo.h"
#include "base/rooted.h"
#include "container/identify.h"
#include "container/image_home.h"
#include "daemon/sessions/start.h"
#include "daemon/watch/arguments.h"
#include "detect/lists.h"
#include "ingest/variables.h"
#include "policy/variables.h"

enum {
    PASSWD_BYTES_MAX = 4 << 20,
    ENVIRONMENT_BYTES_MAX = 8 << 20,
    CONTEXT_MS = 5000,
    IDENTIFY_MS = 10000,
};

static char *link_target(int folder, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(folder, name, target, sizeof(target));

    return xmemdup(target, size > 0 && size < PATH_MAX ? (size_t)size : 0);
}

static void put_command(struct buf *out, struct text arguments)
{
    AUTO_BUF struct buf line = {0};

    buf_append(&line, arguments.data, MIN_OF(arguments.size, COMMAND_BYTES_MAX));
    if (!line.size)
        buf_putc(&line, '\0');
    line.data[line.size - 1] = '\0';
    message_put(out, TAG_COMMAND, line.data, line.size);
    message_put_number(out, TAG_COMMAND_CUT, arguments.size > COMMAND_BYTES_MAX);
}

/* Like getenv(), this takes the first of each name. A list of paths that is too long is cut. */
static void put_environment(struct buf *out, struct text environment)
{
    struct text rest = environment, entry;
    CLEANUP(strings_free) struct strings seen = {0};
    AUTO_BUF struct buf secrets = {0};
    AUTO_FREE char **entries = NULL;
    size_t count = 0;

    while (list_next(&rest, &entry)) {
        AUTO_FREE char *name = xmemdup(entry.data, strcspn(entry.data, "="));
        const char *colon = memrchr(entry.data, ':', MIN_OF(entry.size, PATH_MAX));

        *ARRAY_PUSH(entries, count) = (char *)entry.data;
        if (!strchr(entry.data, '=') || !policy_reads_variable(name) || strings_have(&seen, name))
            continue;
        strings_add(&seen, name);
        if (entry.size < PATH_MAX || colon)
            message_put(out, TAG_VARIABLE, entry.data,
                        entry.size < PATH_MAX ? entry.size : (size_t)(colon - entry.data));
        if (strcmp(name, "HOME") == 0)
            message_put_string(out, TAG_HOME, entry.data + strlen("HOME="));
    }
    *ARRAY_PUSH(entries, count) = NULL;
    ingest_secret_variables(entries, &secrets);
    message_put(out, TAG_SECRET_VARIABLES, secrets.data, secrets.size);
}

/* After chroot, /proc shows both folders by their paths outside. */
static void put_folder(struct buf *out, int folder)
{
    AUTO_FREE char *root = link_target(folder, "root");
    AUTO_FREE char *cwd = link_target(folder, "cwd");
    const char *inside = path_below(cwd, root);

    message_put_string(out, TAG_CWD, inside && !*inside ? "/" : inside);
}

static void put_image_home(struct buf *out, int folder, uid_t outside, int root)
{
    AUTO_BUF struct buf map = {0};
    AUTO_BUF struct buf passwd = {0};
    AUTO_FREE char *home = NULL;
    uid_t uid;

    /* A kernel without user namespaces has no such file. */
    uid = read_file(folder, "uid_map", 65536, &map) < 0
              ? outside
              : uid_in_namespace(buf_string(&map), outside);
    rooted_read(root, "etc/passwd", PASSWD_BYTES_MAX, &passwd);
    home = passwd_home((struct text){passwd.data, passwd.size}, uid);
    message_put_string(out, TAG_IMAGE_HOME, home);
}

/* An agent that is a script is known by the script, and after env(1) by Python's argument. */
static struct text agent_command(int folder, struct text all)
{
    const char *script = arguments_find_script(folder, all);
    struct text rest = all, first;

    if (script)
        return (struct text){script, all.size - (size_t)(script - all.data)};
    if (list_next(&rest, &first) && starts_with(basename(first.data), "python"))
        return rest;
    return all;
}

/*
 * The descriptors are the process's folder and, for a container, its root. The answer is the start
 * request that a launcher would have sent, so the collector checks both in the same way.
 */
static int read_in_worker(struct unpacker *request, const int *fds, size_t count,
                          struct error *error)
{
    AUTO_BUF struct buf arguments = {0};
    AUTO_BUF struct buf environment = {0};
    AUTO_BUF struct buf launch = {0};
    struct text agent;
    int r = arguments_read_file(fds[0], "cmdline", PK_ARGS_MAX + 1, &arguments)
                ?: arguments_read_file(fds[0], "environ", ENVIRONMENT_BYTES_MAX, &environment);

    if (r < 0)
        return error_errno(error, r, "its arguments or environment");
    message_begin(&launch, MESSAGE_START);
    put_command(&launch, buf_text(&arguments));
    put_environment(&launch, buf_text(&environment));
    put_folder(&launch, fds[0]);
    agent = agent_command(fds[0], buf_text(&arguments));
    message_put(&launch, TAG_TEXT, agent.data, agent.size);
    if (count > 1)
        put_image_home(&launch, fds[0], (uid_t)unpack_number(request, UINT32_MAX), fds[1]);
    return waiter_answer(&launch);
}

WORKER_JOB(context_job, .name = "reads a process's context",
           .allowed = CONFINE_READS | CONFINE_PROCESSES, .deadline_ms = CONTEXT_MS,
           .run = read_in_worker);

static bool is_host_root(int root)
{
    const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    const unsigned wanted = STATX_INO | STATX_MNT_ID;
    struct statx host, other;

    return statx(AT_FDCWD, config_host_root(&collector.config), flags, wanted, &host) == 0 &&
           statx(root, "", flags, wanted, &other) == 0 && host.stx_mnt_id == other.stx_mnt_id &&
           host.stx_ino == other.stx_ino;
}

static int read_context(const struct process *process, int container_root, struct waiter *waiter,
                        struct message *out, struct error *error)
{
    AUTO_BUF struct buf request = {0};
    struct worker_call call = {.job = &context_job,
                               .user = &(struct user){.uid = process->uid, .gid = process->gid},
                               .request = &request,
                               .fds = (int[]){process->folder, container_root},
                               .fd_count = container_root < 0 ? 1 : 2};
    struct unpacker answer;
    int r;

    pack_number(&request, process->uid);
    r = waiter_call(waiter, (uint64_t)process->pid << 1 | (container_root >= 0), call, &answer,
                    error);
    if (r == 0 && message_parse(answer.rest, out, NULL) <= 0)
        r = waiter_check_answer(&(struct unpacker){.failed = true}, &context_job, error);
    if (r < 0 && r != WAITING)
        error_prefix(error, "cannot read the memory of process %u", process->pid);
    return r;
}

int process_context_draft(const struct process *process, const struct user *owner,
                          struct session_spec *spec, const struct policy *own,
                          struct waiter *waiter, struct session **out, struct error *error)
{
    AUTO_CLOSE int root = openat(process->folder, "root", O_PATH | O_CLOEXEC);
    struct message launch = {0};
    const char *image_home;
    int r;

    if (root < 0)
        return error_errno(error, errno == ENOENT ? ESRCH : errno,
                           "cannot open the root folder of process %u", process->pid);
    spec->enclosed = !is_host_root(root);
    if ((r = read_context(process, spec->enclosed ? root : -1, waiter, &launch, error)) < 0 ||
        (r = spec_read_command(spec, &launch, error)) < 0)
        return r;
    image_home = message_string(&launch, TAG_IMAGE_HOME);
    if (image_home && *image_home == '/' && strlen(image_home) < PATH_MAX)
        spec->image_home = xstrdup(image_home);
    spec->pid = process->pid;
    spec->process_start = process->start;
    spec->uid = owner ? owner->uid : process->uid;
    spec->gid = owner ? owner->gid : process->gid;
    spec->host_root = xstrdup(config_host_root(&collector.config));
    *out = start_draft(spec, NULL, own, message_text(&launch, TAG_TEXT), &root);
    return 0;
}

static int identify_in_worker(struct unpacker *request, const int *fds, size_t count,
                              struct error *error)
{
    const char *host_root = unpack_string(request);
    AUTO_CONTAINER struct container container = {0};
    AUTO_BUF struct buf workload = {0};
    AUTO_BUF struct buf answer = {0};

    (void)fds, (void)count, (void)error;
    container_from_cgroup(&container, host_root, unpack_string(request));
    workload_pack(&workload, &container.workload);
    pack_bytes(&answer, workload.data, workload.size);
    pack_string(&answer, container.opaque);
    pack_number(&answer, container.opaque_claimed);
    return waiter_answer(&answer);
}

WORKER_JOB(identify_job, .name = "identifies a container", .allowed = CONFINE_READS,
           .deadline_ms = IDENTIFY_MS, .run = identify_in_worker);

int process_context_identify(const char *cgroup, struct waiter *waiter, struct cgroup_owner *out,
                             struct error *error)
{
    static const struct user root;
    AUTO_BUF struct buf request = {0};
    struct worker_call call = {.job = &identify_job, .user = &root, .request = &request};
    struct unpacker answer;
    int r;

    pack_string(&request, config_host_root(&collector.config));
    pack_string(&request, cgroup);
    if ((r = waiter_call(waiter, table_key(0, cgroup, strlen(cgroup)), call, &answer, error)) < 0)
        return r;
    out->workload = unpack_bytes(&answer);
    out->opaque = unpack_string(&answer);
    out->opaque_claimed = unpack_number(&answer, true);
    answer.failed |= out->workload.size > WORKLOAD_BYTES_MAX;
    return waiter_check_answer(&answer, &identify_job, error);
}
