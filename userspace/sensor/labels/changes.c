#include "sensor/labels/changes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>

#include "base/paths.h"
#include "base/strings.h"
#include "base/table.h"
#include "policy/compile/tree.h"
#include "sensor/core.h"

/* compat: a folder in which a new entry may need a label. */
struct watch {
    struct pk_set nodes;
    struct strings names; /* that links lead through */
};

struct changes {
    struct ring_buffer *requests; /* lsm: the hooks write to it when they ask for a scan */
    int inotify;                  /* compat */
    /* Polling mountinfo consumes its event, so the epoll set has a descriptor of its own. */
    int mounts, mounts_in_epoll;
    struct table watches[PK_POLICIES_MAX]; /* struct watch by its inotify descriptor */
    bool stale[PK_POLICIES_MAX];
};

static int ignore_record(void *context, void *record, size_t size)
{
    (void)context, (void)record, (void)size;
    return 0;
}

int changes_open(struct sensor *sensor, struct error *error)
{
    struct changes *changes = sensor->changes = xcalloc(1, sizeof(*changes));
    int source = sensor->maps[MAP_SCAN_BELL];

    changes->inotify = changes->mounts = changes->mounts_in_epoll = -1;
    if (sensor->info.engine == ENGINE_LSM) {
        changes->requests = ring_buffer__new(source, ignore_record, NULL, NULL);
        if (!changes->requests)
            return error_errno(error, errno, "cannot map the ring of changes to links");
    } else if ((source = changes->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0) {
        return error_errno(error, errno, "cannot use inotify (see fs.inotify.max_user_instances)");
    }
    if ((changes->mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) < 0 ||
        (changes->mounts_in_epoll = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(error, errno, "cannot open /proc/self/mountinfo");
    if (upkeep_on_event(sensor, source, EPOLLIN) < 0 ||
        upkeep_on_event(sensor, changes->mounts_in_epoll, EPOLLPRI) < 0)
        return error_errno(error, errno, "cannot wait for changes to files and mounts");
    return 0;
}

void changes_close(struct sensor *sensor)
{
    struct changes *changes = sensor->changes;

    if (!changes)
        return;
    ring_buffer__free(changes->requests);
    close_fd(&changes->inotify);
    close_fd(&changes->mounts);
    close_fd(&changes->mounts_in_epoll);
    for (uint32_t slot = 0; slot < PK_POLICIES_MAX; slot++)
        changes_forget(sensor, slot);
    free(take_ptr(sensor->changes));
}

int changes_watch(struct sensor *sensor, uint32_t slot, int fd, const struct pk_set *nodes,
                  const char *name)
{
    struct table *watches = &sensor->changes->watches[slot];
    char path[FD_PATH_SIZE];
    int id = inotify_add_watch(sensor->changes->inotify, fd_path(path, fd),
                               IN_CREATE | IN_MOVED_TO | IN_ONLYDIR);
    struct watch *watch, before;

    if (id < 0)
        return -errno;
    if (!(watch = table_get(watches, (uint64_t)id)))
        table_put(watches, (uint64_t)id, watch = xcalloc(1, sizeof(*watch)));
    before = *watch;
    if (name) {
        strings_add(&watch->names, name);
        return watch->names.count != before.names.count;
    }
    /* A folder that takes its nodes from the one above it has none, so any name may matter. */
    watch->nodes.overflowed |= !nodes->count;
    for (uint32_t i = 0; i < nodes->count; i++)
        pk_set_add(&watch->nodes, nodes->keys[i]);
    return watch->nodes.count != before.nodes.count ||
           watch->nodes.overflowed != before.nodes.overflowed;
}

static void watch_free(struct watch *watch)
{
    strings_free(&watch->names);
    free(watch);
}

static bool is_watched(const struct sensor *sensor, uint64_t id)
{
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (table_get(&sensor->changes->watches[slot], id))
            return true;
    }
    return false;
}

void changes_forget(struct sensor *sensor, uint32_t slot)
{
    struct changes *changes = sensor->changes;
    CLEANUP(table_free) struct table watches = changes->watches[slot];
    const struct table_entry *entry;

    changes->watches[slot] = (struct table){0};
    changes->stale[slot] = false;
    for (size_t position = 0; (entry = table_next(&watches, &position));) {
        if (changes->inotify >= 0 && !is_watched(sensor, entry->key))
            inotify_rm_watch(changes->inotify, (int)entry->key);
        watch_free(entry->value);
    }
}

static bool may_need_label(const struct compiled_policy *compiled, const struct watch *watch,
                           const char *name)
{
    struct pk_match match;

    pk_match_open(&match, compiled->cells);
    match.nodes = watch->nodes;
    match_name(&match, text_of(name));
    return match.nodes.count || match.nodes.overflowed || strings_have(&watch->names, name);
}

static void set_all_stale(struct sensor *sensor)
{
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++)
        sensor->changes->stale[slot] = sensor->policies[slot] != NULL;
}

static void note_event(struct sensor *sensor, const struct inotify_event *event)
{
    struct changes *changes = sensor->changes;

    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        struct watch *watch = table_get(&changes->watches[slot], (uint64_t)event->wd);

        if (watch && event->mask & IN_IGNORED) {
            table_remove(&changes->watches[slot], (uint64_t)event->wd);
            watch_free(watch);
        } else if (watch && event->len && !changes->stale[slot]) {
            changes->stale[slot] = may_need_label(sensor->policies[slot], watch, event->name);
        }
    }
}

static void read_inotify(struct sensor *sensor)
{
    char bytes[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = read(sensor->changes->inotify, bytes, sizeof(bytes));

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);

        if (event->mask & IN_Q_OVERFLOW)
            set_all_stale(sensor);
        else
            note_event(sensor, event);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

void changes_read(struct sensor *sensor)
{
    struct pollfd mounts = {.fd = sensor->changes->mounts, .events = POLLPRI};

    if (sensor->changes->requests)
        ring_buffer__consume(sensor->changes->requests);
    else
        read_inotify(sensor);
    if (poll(&mounts, 1, 0) > 0) {
        epoch_advance(sensor);
        set_all_stale(sensor);
    }
}

void changes_set_stale(struct sensor *sensor, uint32_t slot, bool stale)
{
    sensor->changes->stale[slot] = stale;
}

bool changes_is_stale(const struct sensor *sensor, uint32_t slot)
{
    return sensor->changes->stale[slot] ||
           sensor->globals->scans_asked[slot] != sensor->globals->scans_done[slot];
}
