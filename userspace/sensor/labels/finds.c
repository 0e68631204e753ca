#include "sensor/labels/finds.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "policy/compile/tree.h"
#include "sensor/core.h"
#include "sensor/fanotify/marks.h"
#include "sensor/labels/changes.h"
#include "sensor/labels/labels.h"

#define OPEN_ACCESS (PK_ACCESS_READ | PK_ACCESS_WRITE | PK_ACCESS_EXEC)

void guard_report_free(struct guard_report *report)
{
    strings_free(&report->masks);
    strings_free(&report->gaps);
}

/* Takes `sentence` over. */
static void add_gap(struct finds *finds, char *sentence)
{
    strings_add(&finds->report.gaps, sentence);
    free(sentence);
}

/* Every process on the machine opens files in these, and would wait for the responder. */
static bool is_busy_folder(const char *path)
{
    static const char *const exact[] = {"/",    "/etc", "/tmp",     "/run",     "/dev",
                                        "/var", "/bin", "/var/lib", "/var/run", "/sbin"};

    for (size_t i = 0; i < ARRAY_SIZE(exact); i++) {
        if (strcmp(path, exact[i]) == 0)
            return true;
    }
    return starts_with(path, "/usr") || starts_with(path, "/lib");
}

/* What the guards of a find deny, as far as compat needs to know. */
struct denials {
    bool any;
    bool every_connect; /* some guard denies a connect with no exception */
};

static struct denials denials_of(const struct finds *finds, const struct scan_find *find)
{
    const union pk_cell *cells = finds->sensor->policies[finds->slot]->cells;
    struct denials denials = {0};
    struct pk_match match;

    pk_match_open(&match, cells);
    if (S_ISDIR(find->mode)) {
        match.nodes = find->label;
        pk_match_collect(&match);
    } else {
        match.guards = find->label;
    }
    for (uint32_t i = 0; i < match.guards.count; i++) {
        const struct pk_entry *entry = pk_find(cells, match.guards.keys[i]);
        const struct pk_guard *guard = entry ? &entry->guard : NULL;

        if (!guard || !guard->access || guard->action != PK_ACTION_DENY)
            continue;
        denials.any = true;
        denials.every_connect |= guard->access & PK_ACCESS_CONNECT && !guard->except_roles &&
                                 !(guard->flags & (PK_RULE_OWN_SERVERS | PK_RULE_PROGRAMS));
    }
    return denials;
}

static bool needs_mark(const struct finds *finds, const struct scan_find *find)
{
    bool folder = S_ISDIR(find->mode);
    struct statfs filesystem;

    if (!((folder ? find->denied_entries : find->denied_access) & OPEN_ACCESS) ||
        (!folder && !S_ISREG(find->mode)) ||
        (folder && is_busy_folder(find->real) && !denials_of(finds, find).any))
        return false;
    return fstatfs(find->fd, &filesystem) < 0 || filesystem.f_type != BPF_FS_MAGIC;
}

static int mark(struct finds *finds, const struct scan_find *find, struct error *error)
{
    int r = needs_mark(finds, find) ? marks_add(finds->sensor, find->fd, S_ISDIR(find->mode)) : 0;

    if (r == -EPIPE)
        return error_set(error, r, "the compat responder is not running");
    if (r < 0 && !finds->has_mark_gap) {
        add_gap(finds, xasprintf("%s cannot be marked (%s): a process that opens it is killed, "
                                 "and not refused",
                                 find->path, strerror(-r)));
        finds->has_mark_gap = true;
    }
    return 0;
}

static void watch_folder(struct finds *finds, int fd, const char *path, const struct pk_set *nodes,
                         const char *name)
{
    int r = changes_watch(finds->sensor, finds->slot, fd, nodes, name);

    finds->added |= r > 0;
    if (r < 0 && !finds->has_watch_gap) {
        add_gap(finds, xasprintf("%s cannot be watched (%s): links and mounts that appear in it "
                                 "are not followed",
                                 path, strerror(-r)));
        finds->has_watch_gap = true;
    }
}

/* compat: has the kernel report the sessions that read a link's target before it was guarded. */
static void report_readers(const struct finds *finds, int fd)
{
    for (uint32_t index = 0; index < PK_SESSIONS_MAX; index++) {
        const struct pk_session *session = &finds->sensor->sessions[index];
        struct pk_request request = {.type = PK_REQUEST_EXPOSURE, .fd = fd, .slot = index};
        bool has_layer = false;

        for (int i = 0; session->id && i < session->layer_count; i++)
            has_layer |= PK_LAYER_SLOT(session->layers[i]) == finds->slot;
        if (has_layer)
            kernel_request(finds->sensor->request, &request);
    }
}

static int explain_label(const struct finds *finds, int r, const char *path, struct error *error)
{
    if (r == -ENOSPC || r == -E2BIG)
        return error_set(error, r,
                         "cannot label %s: the limits are %u labels, %d for one policy, and %d "
                         "guards in one label",
                         path, PK_LABELS_MAX * finds->sensor->info.scale, PK_POLICY_LABELS_MAX,
                         PK_SET_MAX);
    return r < 0 ? error_errno(error, r, "cannot label %s", path) : 0;
}

static int apply_step(struct finds *finds, const struct scan_step *step, struct error *error)
{
    struct sensor *sensor = finds->sensor;
    int r;

    if (step->name && sensor->info.engine == ENGINE_COMPAT)
        watch_folder(finds, step->fd, step->real, NULL, step->name);
    r = labels_add_step(sensor, finds->slot, finds->root, step);
    /* A rescan goes on, so that the link's target is either labelled or denied for lack of room. */
    if (r == -ENOSPC && finds->is_rescan) {
        __atomic_add_fetch(&sensor->globals->labels_lost, 1, __ATOMIC_RELAXED);
        return 0;
    }
    return explain_label(finds, r, step->real, error);
}

/*
 * On compat, a mark is removed once its inode has no label, so a marked inode needs at least an
 * empty one. On lsm, a file that the search found under its only name needs none, since the hooks
 * label it if it gets another name.
 */
static bool needs_label(const struct scan_find *find, bool compat)
{
    if (compat && (find->denied_access | find->denied_entries) & OPEN_ACCESS)
        return true;
    return find->label.count &&
           (compat || !find->by_search || !S_ISREG(find->mode) || find->links > 1);
}

static int apply_find(struct finds *finds, const struct scan_find *find, struct error *error)
{
    struct sensor *sensor = finds->sensor;
    bool compat = sensor->info.engine == ENGINE_COMPAT;
    int r = 0;

    if (compat && find->awaited)
        watch_folder(finds, find->fd, find->path, &find->label, NULL);
    if (needs_label(find, compat))
        r = labels_add(sensor, finds->slot, find->fd, &find->label, clock_ns(CLOCK_MONOTONIC));
    /* A rescan goes on, since the kernel denies and counts what it had no room to label. */
    if (r == -ENOSPC && finds->is_rescan)
        r = 0;
    if (r < 0 || !compat)
        return explain_label(finds, r, find->path, error);
    if (S_ISSOCK(find->mode)) {
        labels_note_socket(sensor, finds->slot, &find->label);
        if (denials_of(finds, find).every_connect)
            strings_add(&finds->report.masks, find->real);
    }
    r = mark(finds, find, error);
    if (finds->is_rescan && find->linked && S_ISREG(find->mode) &&
        find->denied_access & PK_ACCESS_READ)
        report_readers(finds, find->fd);
    return r;
}

static void apply_end(struct finds *finds, const struct scan_message *message)
{
    const struct scan_report *report = &message->report;

    finds->ended = true;
    finds->cut |= report->patterns_cut || *report->skipped_mount;
    finds->report.resolvers = message->resolvers;
    if (report->patterns_cut)
        add_gap(finds, xstrdup("a guarded folder is too large to scan whole: earlier hard links to "
                               "its files may be missed"));
    if (report->search_cut && finds->sensor->policies[finds->slot]->tree->has_own_search)
        add_gap(finds, xstrdup("the search for ** patterns reached its bound: earlier hard links "
                               "to files beyond it are missed"));
    if (*report->skipped_mount)
        add_gap(finds, xasprintf("%s is a network or FUSE mount, and was not scanned: files on it "
                                 "are guarded by name alone",
                                 report->skipped_mount));
}

static bool has_changed_since(int fd, struct timespec time)
{
    struct stat folder;

    if (fstat(fd, &folder) < 0)
        return true;
    if (folder.st_ctim.tv_sec != time.tv_sec)
        return folder.st_ctim.tv_sec > time.tv_sec;
    /* Some filesystems keep only whole seconds. */
    return !folder.st_ctim.tv_nsec || folder.st_ctim.tv_nsec >= time.tv_nsec;
}

int finds_apply(struct finds *finds, const struct scan_message *message, struct error *error)
{
    const __u64 *epoch = &finds->sensor->globals->epoch;
    uint64_t before = __atomic_load_n(epoch, __ATOMIC_SEQ_CST);
    int folder, r;

    if (message->type == SCAN_MESSAGE_END) {
        apply_end(finds, message);
        return 0;
    }
    if (message->type == SCAN_MESSAGE_STEP) {
        r = apply_step(finds, &message->step, error);
        folder = message->step.name ? message->step.fd : -1;
    } else {
        r = apply_find(finds, &message->find, error);
        folder = message->find.awaited ? message->find.fd : -1;
    }
    /* The kernel advances the epoch whenever it stores a new label, step or key. */
    finds->added |= __atomic_load_n(epoch, __ATOMIC_SEQ_CST) != before;
    /*
     * The worker runs ahead of the collector, so it may have read this folder before the step or
     * watch that reports changes to it was stored. A change in between needs another scan.
     */
    if (folder >= 0 && finds->added && !finds->raced)
        finds->raced = has_changed_since(folder, finds->started);
    return r;
}
