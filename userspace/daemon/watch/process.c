#include "daemon/watch/process.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/io.h"
#include "daemon/core/collector.h"
#include "sensor/attach.h"

enum {
    STATUS_BYTES_MAX = 1 << 20,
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

int process_open(uint32_t pid, struct process *out)
{
    AUTO_BUF struct buf status = {0};
    unsigned long effective, saved;
    const char *end;
    char *at;
    int r;

    if ((r = process_find(pid, out)) < 0 ||
        (r = read_file(out->folder, "status", STATUS_BYTES_MAX, &status)) < 0)
        return r == -ENOENT ? -ESRCH : r;
    out->start = sensor_start_time(collector.sensor, out->folder);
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

int process_from_pidfd(int pidfd, struct process *out, struct error *error)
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
    /* If the pidfd's process is still there afterwards, its pid was not reused in between. */
    if (pid < 0 || process_open((uint32_t)pid, out) < 0 || pidfd_send_signal(pidfd, 0, NULL, 0) < 0)
        return error_set(error, ESRCH, "the process has exited");
    return 0;
}

void process_close(struct process *process)
{
    close_fd(&process->folder);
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
