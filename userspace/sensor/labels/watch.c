/*
 * Noticing when something that a policy names appears, so that it is scanned again. On lsm the
 * hooks say so. compat uses inotify, which slows every read and write on a filesystem that has a
 * watch.
 */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>

#include "base/strings.h"
#include "policy/compile/tree.h"
#include "sensor/state.h"

static int hear_bell(void *context, void *record, size_t size)
{
    (void)context, (void)record, (void)size;
    return 0;
}

int watches_open(struct sensor *sensor, struct error *error)
{
    if (sensor->info.engine == ENGINE_LSM) {
        sensor->bell = ring_buffer__new(sensor->maps[MAP_SCAN_BELL], hear_bell, NULL, NULL);
        if (!sensor->bell)
            return error_errno(error, errno, "cannot map the ring of changes to links");
    } else if ((sensor->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0) {
        return error_errno(error, errno, "cannot use inotify (see fs.inotify.max_user_instances)");
    }
    sensor->mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    return sensor->mounts < 0 ? error_errno(error, errno, "cannot open /proc/self/mountinfo") : 0;
}

void watches_close(struct sensor *sensor)
{
    ring_buffer__free(take_ptr(sensor->bell));
    close_fd(&sensor->inotify);
}

static struct watch *watch_find(const struct slot *slot, int id)
{
    for (size_t i = 0; i < slot->watch_count; i++) {
        if (slot->watches[i].id == id)
            return &slot->watches[i];
    }
    return NULL;
}

int watches_add(struct sensor *sensor, uint32_t index, int fd, const struct pk_set *nodes,
                const char *name)
{
    struct slot *slot = &sensor->slots[index];
    char path[FD_PATH_SIZE];
    int id =
        inotify_add_watch(sensor->inotify, fd_path(path, fd), IN_CREATE | IN_MOVED_TO | IN_ONLYDIR);
    struct watch *watch;

    if (id < 0)
        return -errno;
    watch = watch_find(slot, id);
    if (!watch) {
        watch = ARRAY_PUSH(slot->watches, slot->watch_count);
        *watch = (struct watch){.id = id};
    }
    if (name) {
        if (!strings_have(&watch->names, name))
            strings_add(&watch->names, name);
        return 0;
    }
    /* A folder that has the nodes of the one above it is awaited for any name. */
    watch->nodes.overflowed |= !nodes->count;
    for (uint32_t i = 0; i < nodes->count; i++)
        pk_set_add(&watch->nodes, nodes->keys[i]);
    return 0;
}

static bool is_watched(const struct sensor *sensor, int id)
{
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (watch_find(&sensor->slots[slot], id))
            return true;
    }
    return false;
}

void watches_drop(struct sensor *sensor, uint32_t index)
{
    struct slot *slot = &sensor->slots[index];

    while (slot->watch_count) {
        int id = slot->watches[--slot->watch_count].id;

        strings_free(&slot->watches[slot->watch_count].names);
        if (sensor->inotify >= 0 && !is_watched(sensor, id))
            inotify_rm_watch(sensor->inotify, id);
    }
    free(take_ptr(slot->watches));
}

static bool is_awaited(const struct slot *slot, const struct watch *watch, const char *name)
{
    struct pk_match match;

    pk_match_open(&match, slot->image->cells);
    match.nodes = watch->nodes;
    match_name(&match, text_of(name));
    return match.nodes.count || match.nodes.overflowed || strings_have(&watch->names, name);
}

/* A null event is any change at all. */
static void note_change(struct sensor *sensor, const struct inotify_event *event)
{
    for (uint32_t index = 0; index < sensor->globals->policy_end; index++) {
        struct slot *slot = &sensor->slots[index];
        struct watch *watch = event ? watch_find(slot, event->wd) : NULL;

        if (!event) {
            slot->stale = slot->view_count > 0;
        } else if (watch && event->mask & IN_IGNORED) {
            strings_free(&watch->names);
            *watch = slot->watches[--slot->watch_count];
        } else if (watch && event->len && !slot->stale) {
            slot->stale = is_awaited(slot, watch, event->name);
        }
    }
}

static void read_bell(struct sensor *sensor)
{
    const struct pk_globals *globals = sensor->globals;

    ring_buffer__consume(sensor->bell);
    for (uint32_t index = 0; index < globals->policy_end; index++) {
        if (globals->scans_asked[index] != globals->scans_done[index])
            sensor->slots[index].stale = sensor->slots[index].view_count > 0;
    }
}

static void read_inotify(struct sensor *sensor)
{
    char bytes[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = read(sensor->inotify, bytes, sizeof(bytes));

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);

        note_change(sensor, event->mask & IN_Q_OVERFLOW ? NULL : event);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

void watches_read(struct sensor *sensor)
{
    struct pollfd mounts = {.fd = sensor->mounts, .events = POLLPRI};

    if (sensor->bell)
        read_bell(sensor);
    else
        read_inotify(sensor);
    /* Polled here and not in the epoll set, where looking at the event would use it up. */
    if (poll(&mounts, 1, 0) > 0) {
        epoch_advance(sensor);
        note_change(sensor, NULL);
    }
}
