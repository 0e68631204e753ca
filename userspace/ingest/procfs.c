#include "ingest/procfs.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "detect/lists.h"

#define START_FIELD 22
/* Searches of the members get a quarter of the time, and may save up two seconds of that. */
#define SEARCH_SHARE 4
#define SEARCH_CREDIT (SEARCH_SHARE * 2 * NS_PER_SECOND)

struct proc_entry {
    struct fetch fetch;
    char *folder;
    struct pk_process process;
    bool found; /* false if the process has exited, or another now has its pid */
    struct buf name, path, cwd, args;
    bool args_cut;
};

static bool read_stat(int folder, struct proc_entry *entry)
{
    AUTO_BUF struct buf stat = {0};
    const char *open, *at;

    if (read_file(folder, "stat", 4096, &stat) < 0)
        return false;
    open = strchr(buf_string(&stat), '(');
    at = strrchr(stat.data, ')');
    if (!open || !at || at < open)
        return false;
    buf_append(&entry->name, open + 1, (size_t)(at - open - 1));
    for (int field = 2; field < START_FIELD && at; field++)
        at = strchr(at + 1, ' ');
    return at && strtoull(at, NULL, 10) ==
                     entry->process.start / (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static void read_link(int folder, const char *name, struct buf *out)
{
    ssize_t size = readlinkat(folder, name, buf_reserve(out, PK_PATH_MAX), PK_PATH_MAX);

    out->size = size > 0 && size < PK_PATH_MAX ? (size_t)size : 0;
}

/* This read faults in the process's pages, so the process can make it hang. */
static void read_arguments(int folder, struct proc_entry *entry)
{
    AUTO_CLOSE int fd = openat(folder, "cmdline", O_RDONLY | O_CLOEXEC);
    char *data = buf_reserve(&entry->args, PK_ARGS_MAX + 1);
    ssize_t size = fd < 0 ? 0 : read(fd, data, PK_ARGS_MAX + 1);

    entry->args_cut = size > PK_ARGS_MAX;
    entry->args.size = size > 0 ? MIN_OF((size_t)size, PK_ARGS_MAX) : 0;
}

static void read_process(struct fetch *fetch)
{
    struct proc_entry *entry = (struct proc_entry *)fetch;
    AUTO_CLOSE int folder = open(entry->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    entry->found = folder >= 0 && read_stat(folder, entry);
    if (!entry->found)
        return;
    read_link(folder, "exe", &entry->path);
    read_link(folder, "cwd", &entry->cwd);
    read_arguments(folder, entry);
}

static void free_entry(struct fetch *fetch)
{
    struct proc_entry *entry = (struct proc_entry *)fetch;

    free(entry->folder);
    buf_free(&entry->name);
    buf_free(&entry->path);
    buf_free(&entry->cwd);
    buf_free(&entry->args);
    free(entry);
}

struct fetch *procfs_start(struct fetches *fetches, uint32_t owner, const char *proc,
                           const struct pk_process *process)
{
    AUTO_FREE char *folder = xasprintf("%s/%u", proc, process->pid);
    struct proc_entry *entry;

    if (access(folder, F_OK) < 0)
        return NULL;
    entry = xcalloc(1, sizeof(*entry));
    *entry = (struct proc_entry){.fetch = {.run = read_process, .free = free_entry},
                                 .folder = take_ptr(folder),
                                 .process = *process};
    fetch_start(fetches, owner, &entry->fetch);
    return &entry->fetch;
}

/* Clears the pid if a member has it and still runs the same exec. */
static void match_member(const struct pk_member *member, void *argument)
{
    struct pk_process *sought = argument;

    if (member->pid == sought->pid && member->exec_id == sought->exec_id)
        sought->pid = 0;
}

static bool still_runs(struct pk_process sought, const struct ingest_host *host,
                       uint64_t *paid_until)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);

    if (*paid_until > began + SEARCH_CREDIT)
        return false;
    host->members(host->context, match_member, &sought);
    *paid_until = MAX_OF(*paid_until, began) + (clock_ns(CLOCK_MONOTONIC) - began) * SEARCH_SHARE;
    return !sought.pid;
}

bool procfs_describe(const struct fetch *fetch, const struct ingest_host *host,
                     uint64_t *paid_until, struct event_process *out)
{
    const struct proc_entry *entry = (const struct proc_entry *)fetch;
    bool is_member = entry->process.exec_id;

    if (!entry->found || (is_member && !still_runs(entry->process, host, paid_until)))
        return false;
    out->exec_id = entry->process.exec_id;
    out->name = buf_text(&entry->name);
    out->path = buf_text(&entry->path);
    out->args = buf_text(&entry->args);
    /* An outsider's working folder is private, and stays out of the session's events. */
    if (is_member)
        out->cwd = buf_text(&entry->cwd);
    if (entry->args.size)
        out->flags = entry->args_cut ? PROCESS_ARGS_CUT : 0;
    return true;
}
