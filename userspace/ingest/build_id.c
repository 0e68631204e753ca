#include "ingest/build_id.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/mountinfo.h"
#include "base/paths.h"
#include "base/rooted.h"
#include "base/table.h"
#include "base/worker.h"
#include "ingest/elf_note.h"
#include "ingest/procfs.h"

#define FILES_MAX 4096
#define RECENT_MAX 512
/* File times come from a clock that lags by up to a tick. */
#define TICK_MAX (10 * NS_PER_MS)

struct build_ids {
    struct fetches *fetches;
    const char *proc;
    uint64_t seed;
    struct table by_file; /* of ids in hex, by device, inode, size and change time */
    struct table recent;  /* the latest look-up, by session, inode and path */
};

struct build_id {
    struct fetch fetch;
    struct build_ids *ids;
    const char *proc;
    uint64_t inode, exec_time;
    uint32_t pid, owner;
    uint64_t asked_at; /* since 1970 */
    bool had_process;  /* at `asked_at` */

    int file;        /* O_PATH */
    bool is_running; /* `file` came from the process, and not from its path */
    struct statx status;
    int socket; /* on which the opened file waits for the worker */
    struct worker *worker;
    bool found;
    char hex[2 * BUILD_ID_BYTES_MAX + 1];
    char path[];
};

/* Keeps `fd` if it is the file that ran, and otherwise closes it. */
static bool keep_file(struct build_id *lookup, int fd)
{
    if (fd >= 0 && (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                          STATX_BASIC_STATS | STATX_MNT_ID, &lookup->status) < 0 ||
                    !S_ISREG(lookup->status.stx_mode) || lookup->status.stx_ino != lookup->inode))
        close_fd(&fd);
    lookup->file = fd;
    return fd >= 0;
}

static int open_cached(const char *path)
{
    return *path == '/'
               ? open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS | RESOLVE_CACHED)
               : -ENOENT;
}

/*
 * If the process has exited, the path is resolved from the kernel's cache, which asks no server. 9p
 * and NFS refuse that. Only the root filesystem is searched then, because no user can serve it.
 */
static void find_file(struct fetch *fetch)
{
    struct build_id *lookup = (struct build_id *)fetch;
    AUTO_FREE char *link = xasprintf("%s/%u/exe", lookup->proc, lookup->pid);
    int fd;

    lookup->is_running = keep_file(lookup, open(link, O_PATH | O_CLOEXEC));
    if (lookup->is_running)
        return;
    fd = open_cached(lookup->path);
    if (fd == -EAGAIN)
        fd = open_resolved(AT_FDCWD, lookup->path, O_PATH, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    keep_file(lookup, fd);
}

/* Even statfs(2) asks a FUSE server, so the filesystem's type comes from a mount table. */
static bool is_safe_to_open(const struct build_id *lookup)
{
    AUTO_FREE char *own = xasprintf("%s/self/mountinfo", lookup->proc);
    AUTO_FREE char *other = xasprintf("%s/%u/mountinfo", lookup->proc, lookup->pid);
    const char *tables[] = {own, other};

    if (lookup->status.stx_dev_major)
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        CLEANUP(mounts_free) struct mounts mounts = {0};
        const struct mount *mount;

        mounts_read_file(&mounts, tables[i]);
        if ((mount = mounts_find(&mounts, lookup->status.stx_mnt_id)))
            return !starts_with(mount->type, "fuse");
    }
    return false;
}

/*
 * close() can wait for a server too, as on an overlay above FUSE. So the file stays in flight on a
 * socket until the worker takes it, and the collector's own thread never has a descriptor for it.
 */
static void open_file(struct fetch *fetch)
{
    struct build_id *lookup = (struct build_id *)fetch;
    char path[FD_PATH_SIZE];
    /* Without O_NONBLOCK, a lease on the file would block the open. */
    AUTO_CLOSE int fd = is_safe_to_open(lookup)
                            ? open(fd_path(path, lookup->file), O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    int pair[2];

    close_fd(&lookup->file);
    if (fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    send_with_fds(pair[1], "", 1, &fd, 1);
    close(pair[1]);
    lookup->socket = pair[0];
}

static uint64_t changed_at(const struct build_id *lookup)
{
    return (uint64_t)lookup->status.stx_ctime.tv_sec * NS_PER_SECOND +
           lookup->status.stx_ctime.tv_nsec;
}

static uint64_t file_key(const struct build_id *lookup)
{
    const struct statx *status = &lookup->status;
    const uint64_t words[] = {status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                              status->stx_size, changed_at(lookup)};

    return table_key(lookup->ids->seed, words, sizeof(words));
}

static int take_id(void *context, struct unpacker *message, int fd, struct error *error)
{
    struct build_id *lookup = context;
    struct table *cache = &lookup->ids->by_file;
    struct text id = unpack_bytes(message);

    (void)fd, (void)error;
    if (!unpack_done(message) || id.size > BUILD_ID_BYTES_MAX)
        return -EPROTO;
    hex_format(id.data, id.size, lookup->hex);
    lookup->found = true;
    if (cache->count >= FILES_MAX)
        table_free_values(cache);
    free(table_put(cache, file_key(lookup), xstrdup(lookup->hex)));
    return 0;
}

static void end_parse(void *context, int result, const struct error *error)
{
    struct build_id *lookup = context;

    (void)result, (void)error;
    lookup->worker = NULL;
    lookup->fetch.state = FETCH_DONE;
}

static enum fetch_state start_parse(struct fetch *fetch)
{
    struct build_id *lookup = (struct build_id *)fetch;
    /* Each user has a queue of workers. This job needs no rights, so root's runs as nobody. */
    const struct user user = {.uid = lookup->owner ?: NOBODY_ID, .gid = NOBODY_ID};
    AUTO_CLOSE int socket = take_fd(&lookup->socket);

    if (socket < 0)
        return FETCH_DONE;
    lookup->worker = worker_start(&(struct worker_call){.job = elf_note_job(),
                                                        .user = &user,
                                                        .fds = &socket,
                                                        .fd_count = 1,
                                                        .receive = take_id,
                                                        .done = end_parse,
                                                        .context = lookup});
    return FETCH_PARSING;
}

/* If the id of the file is cached, takes it and closes the file. */
static bool take_cached(struct build_id *lookup)
{
    const char *cached = table_get(&lookup->ids->by_file, file_key(lookup));

    if (!cached)
        return false;
    close_fd(&lookup->file);
    memcpy(lookup->hex, cached, strlen(cached) + 1);
    lookup->found = true;
    return true;
}

static enum fetch_state check_cache(struct fetch *fetch)
{
    struct build_id *lookup = (struct build_id *)fetch;

    if (lookup->file < 0 || take_cached(lookup))
        return FETCH_DONE;
    fetch->run = open_file;
    fetch->finish = start_parse;
    return FETCH_QUEUED;
}

/* Whether `earlier`, which may be null, found this very file, and it has not changed since. */
static bool was_seen(const struct build_id *lookup, const struct build_id *earlier)
{
    return earlier && !build_id_is_pending(earlier) && earlier->found &&
           file_key(earlier) == file_key(lookup) && changed_at(lookup) <= lookup->exec_time;
}

/*
 * If the kernel's cache resolves the path and the id is cached, no call can block. A live process
 * may have mounts of its own, so its path is trusted only if the session has run that file by that
 * path before. Returns false if a thread is needed.
 */
static bool finish_at_once(struct build_id *lookup, const struct build_id *earlier)
{
    int fd = open_cached(lookup->path);

    if (!keep_file(lookup, fd))
        return fd != -EAGAIN && !lookup->had_process;
    if ((!lookup->had_process || was_seen(lookup, earlier)) && take_cached(lookup))
        return true;
    close_fd(&lookup->file);
    return false;
}

static void free_lookup(struct fetch *fetch)
{
    struct build_id *lookup = (struct build_id *)fetch;

    if (lookup->worker)
        worker_cancel(lookup->worker);
    close_fd(&lookup->file);
    close_fd(&lookup->socket);
    free(lookup);
}

bool build_id_is_pending(const struct build_id *lookup)
{
    return lookup->fetch.state != FETCH_DONE;
}

/*
 * A file cannot be written while it runs. Once its process has exited it can, and its inode number
 * can be reused, so the file must then be older than the exec.
 */
struct text build_id_text(const struct build_id *lookup, uint64_t time)
{
    if (build_id_is_pending(lookup) || !lookup->found ||
        (changed_at(lookup) > time && !(lookup->is_running && time >= lookup->exec_time)))
        return (struct text){0};
    return text_of(lookup->hex);
}

void build_id_unref(struct build_id *lookup)
{
    if (lookup)
        fetch_unref(&lookup->fetch);
}

/* Whether a new look-up for an exec at `time` could learn no more than `earlier` does. */
static bool can_share(const struct build_id *earlier, uint64_t time, uint32_t pid)
{
    bool pending = build_id_is_pending(earlier);

    if (time >= earlier->asked_at)
        return false;
    if (!pending && earlier->found)
        return time > changed_at(earlier) + TICK_MAX;
    return (pending && earlier->had_process) || !procfs_exists(earlier->proc, pid);
}

static void forget_recent(struct build_ids *ids)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&ids->recent, &at));)
        build_id_unref(entry->value);
    table_free(&ids->recent);
}

struct build_id *build_id_start(struct build_ids *ids, const struct executable *executable)
{
    const uint64_t words[] = {executable->session, executable->inode};
    const struct text path = executable->path;
    uint64_t key = table_key(table_key(ids->seed, words, sizeof(words)), path.data, path.size);
    struct build_id *earlier = table_get(&ids->recent, key), *lookup = earlier;

    if (!earlier || !can_share(earlier, executable->time, executable->pid)) {
        lookup = xcalloc(1, sizeof(*lookup) + path.size + 1);
        *lookup = (struct build_id){
            .fetch = {.run = find_file,
                      .finish = check_cache,
                      .free = free_lookup,
                      .state = FETCH_DONE,
                      .references = 1},
            .ids = ids,
            .proc = ids->proc,
            .pid = executable->pid,
            .inode = executable->inode,
            .owner = executable->owner,
            .exec_time = executable->time,
            .asked_at = clock_ns(CLOCK_REALTIME),
            .had_process = procfs_exists(ids->proc, executable->pid),
            .file = -1,
            .socket = -1,
        };
        memcpy(lookup->path, path.data ?: "", path.size);
        if (!finish_at_once(lookup, earlier))
            fetch_start(ids->fetches, executable->owner, &lookup->fetch);
        if (ids->recent.count >= RECENT_MAX)
            forget_recent(ids);
        build_id_unref(table_put(&ids->recent, key, lookup));
    }
    lookup->fetch.references++;
    return lookup;
}

struct build_ids *build_ids_new(struct fetches *fetches, const char *proc, uint64_t seed)
{
    return xmemdup(&(struct build_ids){.fetches = fetches, .proc = proc, .seed = seed},
                   sizeof(struct build_ids));
}

void build_ids_free(struct build_ids *ids)
{
    forget_recent(ids);
    table_free_values(&ids->by_file);
    free(ids);
}
