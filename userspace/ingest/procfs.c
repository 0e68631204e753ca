#include "ingest/procfs.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/mem.h"

#define START_FIELD 22
/* Searches of the members get a quarter of the time, and may save up two seconds of that. */
#define SEARCH_SHARE 4
#define SEARCH_CREDIT (SEARCH_SHARE * 2 * NS_PER_SECOND)

struct proc_entry {
    struct fetch fetch;
    struct pk_process process;
    bool found; /* false if the process has exited, or another now has its pid */
    char folder[PATH_MAX], stat[1024], path[PK_PATH_MAX], cwd[PK_PATH_MAX], args[PK_ARGS_MAX + 1];
    struct text name; /* in `stat` */
    size_t args_size;
};

/* Returns the number of bytes read. */
static size_t read_start(int folder, const char *name, char *out, size_t limit)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, out, limit);

    return (size_t)MAX_OF(size, 0);
}

static bool read_stat(int folder, struct proc_entry *entry)
{
    const char *open, *at;

    read_start(folder, "stat", entry->stat, sizeof(entry->stat) - 1);
    open = strchr(entry->stat, '(');
    at = strrchr(entry->stat, ')');
    if (!open || !at || at < open)
        return false;
    entry->name = (struct text){open + 1, (size_t)(at - open - 1)};
    for (int field = 2; field < START_FIELD && at; field++)
        at = strchr(at + 1, ' ');
    return at && strtoull(at, NULL, 10) ==
                     entry->process.start / (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* `out` is zeroed. It stays empty if the link is too long. */
static void read_link(int folder, const char *name, char out[static PK_PATH_MAX])
{
    if (readlinkat(folder, name, out, PK_PATH_MAX) == PK_PATH_MAX)
        *out = '\0';
}

static void read_process(struct fetch *fetch)
{
    struct proc_entry *entry = (struct proc_entry *)fetch;
    AUTO_CLOSE int folder = open(entry->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    entry->found = folder >= 0 && read_stat(folder, entry);
    if (!entry->found)
        return;
    read_link(folder, "exe", entry->path);
    read_link(folder, "cwd", entry->cwd);
    /* This read faults in the process's pages, so the process can make it hang. */
    entry->args_size = read_start(folder, "cmdline", entry->args, sizeof(entry->args));
}

static void free_entry(struct fetch *fetch)
{
    free(fetch);
}

bool procfs_exists(const char *proc, uint32_t pid)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof(folder), "%s/%u", proc, pid);
    return access(folder, F_OK) == 0;
}

struct fetch *procfs_start(struct fetches *fetches, uint32_t owner, const char *proc,
                           const struct pk_process *process)
{
    struct proc_entry *entry;

    if (!procfs_exists(proc, process->pid))
        return NULL;
    entry = xcalloc(1, sizeof(*entry));
    entry->fetch = (struct fetch){.run = read_process, .free = free_entry};
    entry->process = *process;
    snprintf(entry->folder, sizeof(entry->folder), "%s/%u", proc, process->pid);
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
    out->name = entry->name;
    out->path = text_of(entry->path);
    out->args = (struct text){entry->args, MIN_OF(entry->args_size, PK_ARGS_MAX)};
    /* An outsider's working folder is private, and stays out of the session's events. */
    if (is_member)
        out->cwd = text_of(entry->cwd);
    if (entry->args_size)
        out->flags = entry->args_size > PK_ARGS_MAX ? PROCESS_ARGS_CUT : 0;
    return true;
}
