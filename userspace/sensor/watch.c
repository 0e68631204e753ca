/* Noticing when something that a policy names appears, so that it is scanned again. */
#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>

#include "policy/tree.h"
#include "sensor/state.h"

int watches_open(struct sensor *sensor, struct error *error)
{
    sensor->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (sensor->inotify < 0)
        return error_errno(error, errno, "cannot use inotify (see fs.inotify.max_user_instances)");
    sensor->mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    return sensor->mounts < 0 ? error_errno(error, errno, "cannot open /proc/self/mountinfo") : 0;
}

static struct watch *watch_find(const struct slot *slot, int id)
{
    for (size_t i = 0; i < slot->watch_count; i++) {
        if (slot->watches[i].id == id)
            return &slot->watches[i];
    }
    return NULL;
}

int watches_add(struct sensor *sensor, uint32_t index, int fd, const struct pk_set *nodes)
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
        watch->id = id;
    }
    /* A folder that no pattern leads through is awaited for a link's target, of any name. */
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
    return match.nodes.count || match.nodes.overflowed;
}

/* A null event is any change at all. */
static void note_change(struct sensor *sensor, const struct inotify_event *event)
{
    for (uint32_t index = 0; index < sensor->globals->policy_end; index++) {
        struct slot *slot = &sensor->slots[index];
        struct watch *watch = event ? watch_find(slot, event->wd) : NULL;

        if (!event)
            slot->stale = slot->view_count > 0;
        else if (watch && event->mask & IN_IGNORED)
            *watch = slot->watches[--slot->watch_count];
        else if (watch && event->len && !slot->stale)
            slot->stale = is_awaited(slot, watch, event->name);
    }
}

void watches_read(struct sensor *sensor)
{
    char bytes[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = read(sensor->inotify, bytes, sizeof(bytes));
    struct pollfd mounts = {.fd = sensor->mounts, .events = POLLPRI};

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);

        note_change(sensor, event->mask & IN_Q_OVERFLOW ? NULL : event);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    /* Polled here and not in the epoll set, where looking at the event would use it up. */
    if (poll(&mounts, 1, 0) > 0) {
        epoch_advance(sensor);
        note_change(sensor, NULL);
    }
}
