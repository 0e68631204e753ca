/* A process as /proc shows it: for outsiders, and for members whose exec record was lost. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "ingest/lookups.h"

#define START_FIELD 22

struct job {
    struct proc_entry entry;
    uint64_t start;
    bool found;
};

static bool read_stat(int folder, struct job *job)
{
    AUTO_BUF struct buf stat = {0};
    const char *open, *at;

    if (read_file(folder, "stat", 4096, &stat) < 0)
        return false;
    open = strchr(buf_string(&stat), '(');
    at = strrchr(stat.data, ')');
    if (!open || !at || at < open)
        return false;
    buf_append(&job->entry.name, open + 1, (size_t)(at - open - 1));
    for (int field = 2; field < START_FIELD && at; field++)
        at = strchr(at + 1, ' ');
    return at &&
           strtoull(at, NULL, 10) == job->start / (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static void read_link(int folder, const char *name, struct buf *out)
{
    ssize_t size = readlinkat(folder, name, buf_reserve(out, PK_PATH_MAX), PK_PATH_MAX);

    out->size = size > 0 && size < PK_PATH_MAX ? (size_t)size : 0;
}

/* This is the read that can hang: it faults in the process's pages. */
static void read_arguments(int folder, struct proc_entry *entry)
{
    AUTO_CLOSE int fd = openat(folder, "cmdline", O_RDONLY | O_CLOEXEC);
    char *data = buf_reserve(&entry->args, PK_ARGS_MAX + 1);
    ssize_t size = fd < 0 ? 0 : read(fd, data, PK_ARGS_MAX + 1);

    entry->args_cut = size > PK_ARGS_MAX;
    entry->args.size = size > 0 ? MIN_OF((size_t)size, PK_ARGS_MAX) : 0;
}

static void read_process(void *argument)
{
    struct job *job = argument;
    AUTO_CLOSE int folder = open(job->entry.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    job->found = folder >= 0 && read_stat(folder, job);
    if (!job->found)
        return;
    read_link(folder, "exe", &job->entry.path);
    read_link(folder, "cwd", &job->entry.cwd);
    read_arguments(folder, &job->entry);
}

void proc_entry_free(struct proc_entry *entry)
{
    free(entry->folder);
    buf_free(&entry->name);
    buf_free(&entry->path);
    buf_free(&entry->cwd);
    buf_free(&entry->args);
    free(entry);
}

static void drop(void *job)
{
    proc_entry_free(job);
}

struct proc_entry *lookup_process(struct lookups *lookups, const struct pk_process *process)
{
    struct job *job = xcalloc(1, sizeof(*job));

    job->entry.folder = xasprintf("%s/%u", lookups->proc, process->pid);
    job->start = process->start;
    if (access(job->entry.folder, F_OK) == 0) {
        if (!lookup_run(lookups, read_process, drop, job))
            return NULL;
        if (job->found)
            return &job->entry;
    }
    drop(job);
    return NULL;
}
