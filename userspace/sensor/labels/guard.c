/* Turning what a scan finds into labels, and on compat into marks and masks. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/strings.h"
#include "base/text.h"
#include "policy/compile/tree.h"
#include "policy/scan/scan.h"
#include "sensor/labels/steps.h"
#include "sensor/state.h"

#define OPEN_ACCESS (PK_ACCESS_READ | PK_ACCESS_WRITE | PK_ACCESS_EXEC)

struct pass {
    struct sensor *sensor;
    uint32_t slot;
    struct guard_report *report;
    struct error *error;
    bool unmarked;
    bool unwatched;
    bool rescan;
    bool cut; /* a scan did not reach all that the patterns name */
    int root; /* of the scan that is running */
};

static void add_gap(struct guard_report *report, char *sentence)
{
    *ARRAY_PUSH(report->gaps.items, report->gaps.count) = sentence;
}

static long filesystem_of(int fd)
{
    struct statfs facts;

    return fstatfs(fd, &facts) < 0 ? 0 : facts.f_type;
}

/* An overlay's inode stands for a real one, which only the kernel's own open of it reveals. */
static void label_under_overlay(struct sensor *sensor, int fd)
{
    char path[FD_PATH_SIZE];
    AUTO_CLOSE int real = -1;

    __atomic_store_n(&sensor->globals->learner, sensor->task, __ATOMIC_SEQ_CST);
    real = open(fd_path(path, fd), O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
    __atomic_store_n(&sensor->globals->learner, 0, __ATOMIC_SEQ_CST);
    (void)real;
}

/* A program's label is only ever looked for on the inode that exec opened. */
static bool leads_to_guard(const struct image *image, const struct pk_set *keys)
{
    for (uint32_t i = 0; i < keys->count; i++) {
        const struct pk_entry *entry = pk_find(image->cells, keys->keys[i]);

        if (entry && (entry->guard.access || entry->node.flags & PK_NODE_TO_DENY))
            return true;
    }
    return false;
}

static int label(struct sensor *sensor, uint32_t slot, int fd, mode_t mode,
                 const struct pk_set *keys, uint64_t scan)
{
    struct pk_request request = {.type = PK_REQUEST_LABEL, .fd = fd};
    struct pk_label *wanted = &sensor->globals->learn_label;
    int r;

    if (keys->overflowed)
        return -E2BIG;
    *wanted = (struct pk_label){.scan = scan};
    memcpy(wanted->keys, keys->keys, keys->count * sizeof(*keys->keys));
    sensor->globals->learn_policy = slot;
    r = engine_request(sensor->request, &request);
    if (r == 0 && sensor->info.engine == ENGINE_LSM && (S_ISREG(mode) || S_ISDIR(mode)) &&
        leads_to_guard(sensor->slots[slot].image, keys) &&
        filesystem_of(fd) == OVERLAYFS_SUPER_MAGIC)
        label_under_overlay(sensor, fd);
    return r;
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

/* What the guards of a thing have in common, as far as compat needs to know. */
struct cover {
    bool denies;
    bool maskable; /* some guard denies a connect to everyone */
};

static struct cover cover_of(const struct pass *pass, const struct scan_find *find)
{
    const union pk_cell *image = pass->sensor->slots[pass->slot].image->cells;
    struct cover cover = {0};
    struct pk_match match;

    pk_match_open(&match, image);
    if (S_ISDIR(find->mode)) {
        match.nodes = find->label;
        pk_match_collect(&match);
    } else {
        match.guards = find->label;
    }
    for (uint32_t i = 0; i < match.guards.count; i++) {
        const struct pk_entry *entry = pk_find(image, match.guards.keys[i]);
        const struct pk_guard *guard = entry ? &entry->guard : NULL;

        if (!guard || !guard->access || guard->action != PK_ACTION_DENY)
            continue;
        cover.denies = true;
        cover.maskable |= guard->access & PK_ACCESS_CONNECT && !guard->except_roles &&
                          !(guard->flags & (PK_RULE_OWN_SERVERS | PK_RULE_PROGRAMS));
    }
    return cover;
}

/* Tells the hook that judges spelled names that these guards have a socket behind them. */
static void note_socket(const struct pass *pass, const struct scan_find *find)
{
    const struct pk_label present = {0};

    for (uint32_t i = 0; i < find->label.count; i++) {
        struct pk_label_key key = {.inode.number = find->label.keys[i], .policy = pass->slot};

        bpf_map_update_elem(pass->sensor->maps[MAP_LABELS], &key, &present, BPF_ANY);
    }
}

static int mark(struct pass *pass, const struct scan_find *find)
{
    struct cover cover = cover_of(pass, find);
    bool folder = S_ISDIR(find->mode);
    int r;

    if (S_ISSOCK(find->mode)) {
        note_socket(pass, find);
        if (cover.maskable)
            *ARRAY_PUSH(pass->report->masks.items, pass->report->masks.count) = xstrdup(find->real);
        return 0;
    }
    if (!((folder ? find->denied_entries : find->denied_access) & OPEN_ACCESS) ||
        (!folder && !S_ISREG(find->mode)) ||
        (folder && !cover.denies && is_busy_folder(find->real)) ||
        filesystem_of(find->fd) == BPF_FS_MAGIC)
        return 0;
    r = marks_add(pass->sensor, find->fd, folder);
    if (r == -EPIPE)
        return error_set(pass->error, r, "the compat responder is not running");
    if (r < 0 && !pass->unmarked) {
        add_gap(pass->report, xasprintf("%s cannot be marked (%s): a process that opens it is "
                                        "killed, and not refused",
                                        find->path, strerror(-r)));
        pass->unmarked = true;
    }
    return 0;
}

/*
 * On lsm, a file that was found under its only name is labelled if it gets another. On compat, a
 * mark lasts only as long as a label, even an empty one.
 */
static bool needs_label(const struct scan_find *find, bool compat)
{
    if (compat && (find->denied_access | find->denied_entries) & OPEN_ACCESS)
        return true;
    return find->label.count &&
           (compat || !find->by_search || !S_ISREG(find->mode) || find->links > 1);
}

static void watch(struct pass *pass, int fd, const char *path, const struct pk_set *nodes,
                  const char *name)
{
    int r = watches_add(pass->sensor, pass->slot, fd, nodes, name);

    if (r < 0 && !pass->unwatched) {
        add_gap(pass->report, xasprintf("%s cannot be watched (%s): links and mounts that appear "
                                        "in it are not followed",
                                        path, strerror(-r)));
        pass->unwatched = true;
    }
}

static int explain_label(const struct pass *pass, int r, const char *path)
{
    if (r == -ENOSPC || r == -E2BIG)
        return error_set(pass->error, r,
                         "cannot label %s: the limits are %u labels, %d for one policy, and %d "
                         "guards in one label",
                         path, PK_LABELS_MAX * pass->sensor->info.scale, PK_POLICY_LABELS_MAX,
                         PK_SET_MAX);
    return r < 0 ? error_errno(pass->error, r, "cannot label %s", path) : 0;
}

static int stepped(const struct scan_step *step, void *context)
{
    struct pass *pass = context;
    struct sensor *sensor = pass->sensor;
    const char *path = *step->real ? step->real : "/";
    int r;

    if (step->name && sensor->info.engine == ENGINE_COMPAT)
        watch(pass, step->fd, path, NULL, step->name);
    r = steps_add(sensor, pass->slot, pass->root, step);
    /* The scan goes on to label the target, or to have it denied for want of a label. */
    if (r == -ENOSPC && pass->rescan) {
        __atomic_add_fetch(&sensor->globals->labels_lost, 1, __ATOMIC_RELAXED);
        return 0;
    }
    return explain_label(pass, r, path);
}

static int found(const struct scan_find *find, void *context)
{
    struct pass *pass = context;
    struct sensor *sensor = pass->sensor;
    bool compat = sensor->info.engine == ENGINE_COMPAT;
    int r;

    if (compat && find->awaited)
        watch(pass, find->fd, find->path, &find->label, NULL);
    r = needs_label(find, compat) ? label(sensor, pass->slot, find->fd, find->mode, &find->label,
                                          clock_ns(CLOCK_MONOTONIC))
                                  : 0;
    /* The kernel now denies what it could not label, and counts it. */
    if (r == -ENOSPC && pass->rescan)
        r = 0;
    if (r < 0 || !compat)
        return explain_label(pass, r, find->path);
    r = mark(pass, find);
    if (pass->rescan && find->linked && S_ISREG(find->mode) && find->denied_access & PK_ACCESS_READ)
        steps_report_readers(sensor, pass->slot, find->fd);
    return r;
}

static int scan(struct pass *pass, struct scan_request *request)
{
    struct scan_report report = {0};
    struct error scanner = {0};
    int r;

    btrfs_probe(pass->sensor);
    request->image = pass->sensor->slots[pass->slot].image;
    request->found = found;
    request->stepped = stepped;
    request->context = pass;
    pass->root = request->root;
    *pass->error = scanner;
    r = policy_scan(request, &report, &scanner);
    if (r < 0 && !*pass->error->message)
        *pass->error = scanner;
    pass->cut |= report.patterns_cut || *report.skipped_mount;
    if (report.patterns_cut)
        add_gap(pass->report, xstrdup("a guarded folder is too large to scan whole: earlier hard "
                                      "links to its files may be missed"));
    if (report.search_cut && request->image->tree->has_own_search)
        add_gap(pass->report, xstrdup("the search for ** patterns reached its bound: earlier hard "
                                      "links to files beyond it are missed"));
    if (*report.skipped_mount)
        add_gap(pass->report, xasprintf("%s is a network or FUSE mount, and was not scanned: files "
                                        "on it are guarded by name alone",
                                        report.skipped_mount));
    return r;
}

static void view_free(struct view *view)
{
    user_free(&view->user);
    close_fd(&view->root);
}

static bool is_same_root(int a, int b)
{
    struct statx first, second;
    const unsigned wanted = STATX_INO | STATX_MNT_ID;

    return statx(a, "", AT_EMPTY_PATH, wanted, &first) == 0 &&
           statx(b, "", AT_EMPTY_PATH, wanted, &second) == 0 &&
           first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
}

static int remember_view(struct slot *slot, const struct guard_request *request)
{
    const struct user *user = request->user;
    int root;

    for (size_t i = 0; i < slot->view_count; i++) {
        if (slot->views[i].user.uid == user->uid &&
            is_same_root(slot->views[i].root, request->root))
            return 0;
    }
    if ((root = fcntl(request->root, F_DUPFD_CLOEXEC, 3)) < 0)
        return -errno;
    *ARRAY_PUSH(slot->views, slot->view_count) =
        (struct view){.user = {.uid = user->uid,
                               .gid = user->gid,
                               .groups = xmemdup(user->groups, user->group_count * sizeof(gid_t)),
                               .group_count = user->group_count},
                      .root = root};
    return 0;
}

int sensor_policy_guard(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                        struct guard_report *report, struct error *error)
{
    struct error ignored;
    CLEANUP(trail_free) struct trail trail = {0};
    struct pass pass = {sensor, slot, report, error ? error : &ignored, .rescan = false};
    struct scan_request what = {.user = request->user, .root = request->root, .trail = &trail};
    bool first = sensor->globals->labels[slot] == 0;
    int r;

    *report = (struct guard_report){0};
    if (!sensor->slots[slot].image)
        return error_set(error, ENOENT, "policy slot %u is not loaded", slot);
    memcpy(what.search, request->search, sizeof(what.search));
    if ((r = remember_view(&sensor->slots[slot], request)) < 0)
        return error_errno(error, r, "cannot keep the session's root folder for later scans");
    if (recent_recall(sensor, slot, request, report))
        return 0;
    r = scan(&pass, &what);
    for (size_t i = 0; i < report->gaps.count; i++)
        strings_add(&sensor->slots[slot].told, report->gaps.items[i]);
    if (r == 0)
        recent_keep(sensor, slot, request, &trail, report, first);
    return r;
}

int guard_rescan(struct sensor *sensor, uint32_t index, struct error *error)
{
    struct error ignored;
    struct slot *slot = &sensor->slots[index];
    CLEANUP(guard_report_free) struct guard_report report = {0};
    struct pass pass = {sensor, index, &report, error ? error : &ignored, .rescan = true};
    uint32_t asked = __atomic_load_n(&sensor->globals->scans_asked[index], __ATOMIC_SEQ_CST);
    /* The hooks ask before the change is made, so this scan may come too early for it. */
    bool early = asked != sensor->globals->scans_done[index] &&
                 engine_request(sensor->request, &(struct pk_request){.type = PK_REQUEST_PENDING});
    int r = 0;

    recent_forget(sensor, index);
    slot->stale = early;
    slot->scan = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < slot->view_count; i++) {
        struct scan_request what = {.user = &slot->views[i].user, .root = slot->views[i].root};
        int result;

        /* One root's failure must not leave the others unscanned. The first is reported. */
        if (r < 0)
            pass.error = &ignored;
        result = scan(&pass, &what);
        r = r ?: result;
    }
    if (!early)
        sensor->globals->scans_done[index] = asked;
    if (r == 0 && !early && !pass.cut && slot->view_count)
        steps_prune(sensor, index);
    for (size_t i = 0; i < report.gaps.count; i++) {
        if (!strings_have(&slot->told, report.gaps.items[i]))
            strings_add(&sensor->untold, report.gaps.items[i]);
    }
    strings_free(&slot->told);
    slot->told = report.gaps;
    report.gaps = (struct strings){0};
    return r;
}

int guard_take_gaps(struct sensor *sensor, struct error *error)
{
    AUTO_BUF struct buf all = {0};

    for (size_t i = 0; i < sensor->untold.count; i++)
        buf_printf(&all, "%s%s", i ? "; " : "", sensor->untold.items[i]);
    strings_free(&sensor->untold);
    return all.size ? error_set(error, E2BIG, "%s", buf_string(&all)) : 0;
}

void guard_forget(struct sensor *sensor, uint32_t index)
{
    struct slot *slot = &sensor->slots[index];

    recent_forget(sensor, index);
    strings_free(&slot->told);
    watches_drop(sensor, index);
    while (slot->view_count)
        view_free(&slot->views[--slot->view_count]);
    free(take_ptr(slot->views));
    slot->stale = false;
}

int sensor_policy_guard_log(struct sensor *sensor, uint32_t slot, int fd, struct error *error)
{
    const struct image *image = sensor->slots[slot].image;
    struct pk_set guard = {0};
    struct stat facts;
    int r;

    if (!image || !image->own_file_guard || fstat(fd, &facts) < 0 || !S_ISREG(facts.st_mode))
        return 0;
    pk_set_add(&guard, image->own_file_guard);
    /* Newer than any scan, so that a replacement policy gets only the logs of running sessions. */
    r = label(sensor, slot, fd, facts.st_mode, &guard, UINT64_MAX);
    if (r < 0)
        return error_errno(error, r, "cannot label the log");
    /* Without the mark, a process that opens the log is killed instead. */
    if (sensor->info.engine == ENGINE_COMPAT)
        marks_add(sensor, fd, false);
    return 0;
}

void guard_report_free(struct guard_report *report)
{
    strings_free(&report->masks);
    strings_free(&report->gaps);
}
