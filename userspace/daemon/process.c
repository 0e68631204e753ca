#include "daemon/process.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/rooted.h"
#include "ingest/lookups.h"
#include "sensor/arrivals.h"

enum {
    STATUS_BYTES_MAX = 1 << 20,
    ENVIRONMENT_BYTES_MAX = 8 << 20,
    COMM_BYTES = 15,
};

static char *status_field(struct buf *status, const char *name)
{
    AUTO_FREE char *label = xasprintf("\n%s:\t", name);
    char *line = strstr(buf_string(status), label);

    return line ? line + strlen(label) : status->data + status->size;
}

int process_find(uint32_t pid, struct process *out)
{
    AUTO_FREE char *path = xasprintf("/proc/%u", pid);

    *out = (struct process){.folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .pid = pid};
    return out->folder >= 0 ? 0 : errno == ENOENT ? -ESRCH : -errno;
}

int process_open(struct sensor *sensor, uint32_t pid, struct process *out)
{
    AUTO_BUF struct buf status = {0};
    unsigned long effective, saved;
    const char *end;
    char *at;
    int r;

    if ((r = process_find(pid, out)) < 0 ||
        (r = read_file(out->folder, "status", STATUS_BYTES_MAX, &status)) < 0)
        return r == -ENOENT ? -ESRCH : r;
    out->start = sensor_birth(sensor, out->folder);
    out->parent = (uint32_t)strtoul(status_field(&status, "PPid"), NULL, 10);
    out->gid = (gid_t)strtoul(status_field(&status, "Gid"), NULL, 10);
    out->uid = (uid_t)strtoul(status_field(&status, "Uid"), &at, 10);
    effective = strtoul(at, &at, 10);
    saved = strtoul(at, &at, 10);
    out->has_one_uid = effective == out->uid && saved == out->uid;
    at = status_field(&status, "State");
    out->is_stopped = *at == 'T' || *at == 't';
    at = status_field(&status, "NSpid");
    end = at + strcspn(at, "\n");
    out->leads_namespace = end - at > 2 && starts_with(end - 2, "\t1");
    return 0;
}

int process_from_pidfd(struct sensor *sensor, int pidfd, struct process *out, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", pidfd);
    AUTO_BUF struct buf info = {0};
    long pid;

    read_file(AT_FDCWD, path, STATUS_BYTES_MAX, &info);
    if (!*status_field(&info, "Pid"))
        return error_set(error, EPROTO, "the request names no process");
    pid = strtol(status_field(&info, "Pid"), NULL, 10);
    if (pid == 0)
        return error_set(error, ESRCH, "the process is outside the collector's pid namespace");
    /* If it is still there afterwards, its number was not reused in between. */
    if (pid < 0 || process_open(sensor, (uint32_t)pid, out) < 0 ||
        pidfd_send_signal(pidfd, 0, NULL, 0) < 0)
        return error_set(error, ESRCH, "the process has exited");
    return 0;
}

void process_close(struct process *process)
{
    close_fd(&process->folder);
    buf_free(&process->args);
    buf_free(&process->environment);
}

static void read_start(int folder, const char *name, size_t most, struct buf *out)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

    for (ssize_t size; fd >= 0 && out->size < most; out->size += (size_t)size) {
        size_t wanted = MIN_OF(most - out->size, 65536U);

        if ((size = read(fd, buf_reserve(out, wanted), wanted)) <= 0)
            break;
    }
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
}

static void read_memory(void *argument)
{
    struct process *process = argument;

    read_start(process->folder, "cmdline", PK_ARGS_MAX + 1, &process->args);
    read_start(process->folder, "environ", ENVIRONMENT_BYTES_MAX, &process->environment);
}

static void drop_copy(void *process)
{
    process_close(process);
    free(process);
}

/* The kernel names a process after its script, and puts that after the interpreter and its option.
 */
static const char *find_script(const struct process *process)
{
    struct text rest = {process->args.data, process->args.size}, argument;
    AUTO_BUF struct buf name = {0};

    if (read_file(process->folder, "comm", 64, &name) < 0 || name.size < 2)
        return NULL;
    name.data[name.size - 1] = '\0';
    for (int i = 0; i < 3 && list_next(&rest, &argument); i++) {
        if (strncmp(basename(argument.data), name.data, COMM_BYTES) == 0)
            return i ? argument.data : NULL;
    }
    return NULL;
}

int process_read(struct process *process)
{
    struct lookups unmetered = {0};
    struct process *copy;

    if (process->args.size)
        return 0;
    if (process->is_halted) {
        read_memory(process);
    } else {
        copy = xmemdup(&(struct process){.folder = fcntl(process->folder, F_DUPFD_CLOEXEC, 0)},
                       sizeof(*copy));
        if (!lookup_run(&unmetered, read_memory, drop_copy, copy))
            return -ETIMEDOUT;
        buf_append(&process->args, copy->args.data, copy->args.size);
        buf_append(&process->environment, copy->environment.data, copy->environment.size);
        drop_copy(copy);
    }
    process->script = find_script(process);
    return 0;
}

bool process_belongs_to(const struct process *process, uid_t uid)
{
    AUTO_CLOSE int namespace = -1;
    struct stat own, above;
    uid_t owner;

    if (process->uid == uid && process->has_one_uid)
        return true;
    if (stat("/proc/self/ns/user", &own) < 0)
        return false;
    namespace = openat(process->folder, "ns/user", O_RDONLY | O_CLOEXEC);
    for (int parent; namespace >= 0 && (parent = ioctl(namespace, NS_GET_PARENT)) >= 0;) {
        bool is_outermost = fstat(parent, &above) == 0 && above.st_ino == own.st_ino;
        bool is_owner = ioctl(namespace, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;

        close_fd(&namespace);
        namespace = parent;
        if (is_outermost)
            return is_owner;
    }
    return false;
}

static uint32_t next_id(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);

        if (id)
            return id;
    }
    return 0;
}

int process_each_thread(const struct process *process, int (*visit)(int folder, void *context),
                        void *context)
{
    int fd = openat(process->folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *threads = fd < 0 ? NULL : fdopendir(fd);
    int r = 0;

    if (!threads)
        return 0;
    for (uint32_t tid; r >= 0 && (tid = next_id(threads));) {
        AUTO_FREE char *name = xasprintf("%u", tid);
        AUTO_CLOSE int folder = openat(fd, name, O_PATH | O_CLOEXEC);

        r = folder < 0 ? 0 : visit(folder, context);
    }
    return MIN_OF(r, 0);
}

size_t processes_list(uint32_t **out)
{
    AUTO_CLOSEDIR DIR *proc = opendir("/proc");
    size_t count = 0;

    *out = NULL;
    for (uint32_t pid; (pid = next_id(proc));)
        *ARRAY_PUSH(*out, count) = pid;
    return count;
}

int processes_by_age(const void *one, const void *other)
{
    const struct process *a = one, *b = other;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

static int open_script(const struct process *process)
{
    const char *from = *process->script == '/' ? "root" : "cwd";
    AUTO_CLOSE int folder = openat(process->folder, from, O_PATH | O_CLOEXEC);

    return MAX_OF(rooted_find_cached(folder, process->script), -1);
}

struct describing {
    struct sensor *sensor;
    uint32_t slot;
};

static int settle_thread(int folder, void *context)
{
    const struct describing *job = context;

    sensor_join(job->sensor, folder, job->slot, PK_JOIN_NEVER);
    return 0;
}

void process_describe(struct collector *collector, struct process *process,
                      const struct session *session)
{
    int unread = process_read(process);
    AUTO_CLOSE int script = !unread && process->script ? open_script(process) : -1;
    struct running_program program = {
        .args = {process->args.data, process->args.size},
        .script = process->script,
        .script_file = script,
        .is_agent = process->pid == message_number(&session->facts, TAG_PID, 0) &&
                    process->start == message_number(&session->facts, TAG_PROCESS_START, 0)};

    if (sensor_describe(collector->sensor, process->folder, session->slot, &program) == 0)
        process_each_thread(process, settle_thread,
                            &(struct describing){collector->sensor, session->slot});
}
