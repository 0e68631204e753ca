#include "sensor/labels/scans.h"

#include <fcntl.h>

#include "base/clock.h"
#include "sensor/core.h"
#include "sensor/fanotify/marks.h"
#include "sensor/labels/changes.h"
#include "sensor/labels/labels.h"

#define FIRST_RETRY_NS (100 * NS_PER_MS)
#define LAST_RETRY_NS (5 * NS_PER_SECOND)
/* Pruning reads every bucket of the map, so it waits until a policy has gained this many labels. */
#define PRUNE_LABELS 1024
#define SPARE_LABELS 256
#define SHARED_ROOTS_MAX 4

/* A root folder that a session's scan began from, and whose rights that scan had. */
struct scan_root {
    struct user user;
    int fd;
};

struct slot {
    struct scan_root *roots;
    size_t root_count;
    struct strings known_gaps; /* that its scans have reported */
    uint64_t rescanned_at;     /* when its last rescan began; 0 if that failed, or there was none */
    uint64_t next_rescan;      /* the earliest time for one that a change asks for */
    uint64_t retry_ns;         /* the wait after its last rescan, if that failed */
    uint32_t pruned_labels;    /* how many labels it had after it was last pruned */
    uint32_t usual_labels;     /* how many it had after its first scan; 0 until that ends */
};

enum scan_cause {
    FOR_SESSION, /* all the others are rescans, of each root of a slot in turn */
    FOR_CHANGE,
    FOR_INHERIT,
    FOR_RECOVERY,
};

struct sensor_scan {
    struct sensor_scan *next;
    enum scan_cause cause;
    struct finds finds;
    struct worker *worker; /* null once only the call of `done` is left */
    bool is_awaited;       /* sensor_scan_wait() will make that call */
    unsigned responder_deaths;
    uint32_t new_slot; /* with FOR_INHERIT */

    size_t next_root;
    uint64_t began;
    uint32_t asked; /* the value of scans_asked that this rescan answers */
    bool is_early;  /* a change that asked for it was still being made when it began */

    int result;
    struct error error;
    sensor_scan_done *done;
    void *context;
};

struct scans {
    struct slot slots[PK_POLICIES_MAX];
    struct sensor_scan *running;
    uint32_t next_slot;
    struct strings troubles; /* for scans_take_trouble() */
};

static struct slot *slot_of(const struct sensor_scan *scan)
{
    return &scan->finds.sensor->scans->slots[scan->finds.slot];
}

static struct sensor_scan *scan_new(struct sensor *sensor, enum scan_cause cause, uint32_t slot,
                                    sensor_scan_done *done, void *context)
{
    struct sensor_scan *scan = xcalloc(1, sizeof(*scan));

    *scan = (struct sensor_scan){.next = sensor->scans->running,
                                 .cause = cause,
                                 .finds = {.sensor = sensor, .slot = slot},
                                 .responder_deaths = marks_deaths(sensor),
                                 .done = done,
                                 .context = context};
    sensor->scans->running = scan;
    /* If the scan needs no worker, scans_serve() calls `done`. */
    upkeep_soon(sensor);
    return scan;
}

/* A responder's marks are lost with it, even if a new one is running by now. */
static void check_responder(struct sensor_scan *scan)
{
    if (scan->result == 0 && scan->responder_deaths != marks_deaths(scan->finds.sensor))
        scan->result = error_set(&scan->error, EPIPE, "the compat responder died during a scan");
}

static void scan_finish(struct sensor_scan *scan)
{
    struct sensor_scan **link = &scan->finds.sensor->scans->running;

    while (*link != scan)
        link = &(*link)->next;
    *link = scan->next;
    if (scan->cause == FOR_RECOVERY)
        check_responder(scan);
    if (scan->cause == FOR_SESSION && scan->result == 0 && !slot_of(scan)->usual_labels)
        slot_of(scan)->usual_labels = scan->finds.sensor->globals->labels[scan->finds.slot];
    if (scan->done)
        scan->done(scan->context, scan->result, &scan->finds.report, &scan->error);
    guard_report_free(&scan->finds.report);
    free(scan);
}

static int on_message(void *context, struct unpacker *in, int fd, struct error *error)
{
    struct sensor_scan *scan = context;
    struct scan_message message;
    int r = scan_message_unpack(in, fd, &message, error);

    return r < 0 ? r : finds_apply(&scan->finds, &message, error);
}

static void on_worker_done(void *context, int result, const struct error *error);

static void start_worker(struct sensor_scan *scan, const struct guard_request *request)
{
    struct sensor *sensor = scan->finds.sensor;
    struct worker_call call = {.receive = on_message, .done = on_worker_done, .context = scan};

    labels_probe_btrfs(sensor);
    scan->finds.root = request->root;
    scan->finds.ended = false;
    clock_gettime(CLOCK_REALTIME_COARSE, &scan->finds.started);
    scan->worker = scan_job_start(sensor->policies[scan->finds.slot], request, call);
}

static void rescan_begin(struct sensor_scan *scan, uint32_t slot)
{
    struct sensor *sensor = scan->finds.sensor;
    struct pk_request pending = {.type = PK_REQUEST_PENDING};

    guard_report_free(&scan->finds.report);
    scan->finds = (struct finds){.sensor = sensor, .slot = slot, .is_rescan = true};
    scan->next_root = 0;
    scan->asked = __atomic_load_n(&sensor->globals->scans_asked[slot], __ATOMIC_SEQ_CST);
    /* The hooks ask before the change is made, so this scan may come too early to see it. */
    scan->is_early = scan->asked != sensor->globals->scans_done[slot] &&
                     kernel_request(sensor->request, &pending) != 0;
    scan->began = clock_ns(CLOCK_MONOTONIC);
    changes_set_stale(sensor, slot, false);
}

/* scans_done stays behind, so members still may not follow the links that wait for a scan. */
static void rescan_failed(struct sensor_scan *scan)
{
    struct sensor *sensor = scan->finds.sensor;
    struct slot *slot = slot_of(scan);

    changes_set_stale(sensor, scan->finds.slot, true);
    slot->rescanned_at = 0;
    slot->retry_ns = MIN_OF(MAX_OF(2 * slot->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
    slot->next_rescan = clock_ns(CLOCK_MONOTONIC) + slot->retry_ns;
    if (scan->cause != FOR_RECOVERY)
        strings_add(&sensor->scans->troubles, scan->error.message);
}

static void rescan_succeeded(struct sensor_scan *scan)
{
    struct sensor *sensor = scan->finds.sensor;
    struct strings *gaps = &scan->finds.report.gaps;
    struct slot *slot = slot_of(scan);
    uint32_t index = scan->finds.slot;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);

    slot->rescanned_at = MAX_OF(slot->rescanned_at, scan->began);
    slot->retry_ns = 0;
    /* Wait as long as it took, so that endless changes keep a worker busy only half the time. */
    slot->next_rescan = now + (now - scan->began);
    if (!scan->is_early && !scan->finds.raced) {
        sensor->globals->scans_done[index] = scan->asked;
        if (!scan->finds.cut &&
            sensor->globals->labels[index] >= slot->pruned_labels + PRUNE_LABELS) {
            labels_prune_steps(sensor, index, scan->began);
            slot->pruned_labels = sensor->globals->labels[index];
        }
    }
    for (size_t i = 0; i < gaps->count; i++) {
        if (!strings_have(&slot->known_gaps, gaps->items[i]))
            strings_add(&sensor->scans->troubles, gaps->items[i]);
    }
    strings_free(&slot->known_gaps);
    slot->known_gaps = *gaps;
    *gaps = (struct strings){0};
}

/* Starts the rescan's next worker, or else settles its result. */
static void rescan_advance(struct sensor_scan *scan)
{
    struct sensor *sensor = scan->finds.sensor;

    for (;; rescan_begin(scan, scan->finds.slot + 1)) {
        const struct slot *slot = slot_of(scan);

        /* A failure in one root must not leave the others unscanned. */
        if (scan->next_root < slot->root_count) {
            const struct scan_root *root = &slot->roots[scan->next_root++];

            start_worker(scan, &(struct guard_request){.user = &root->user, .root = root->fd});
            return;
        }
        if (slot->root_count && scan->result < 0)
            rescan_failed(scan);
        else if (slot->root_count)
            rescan_succeeded(scan);
        if (scan->cause != FOR_RECOVERY || scan->result < 0 ||
            scan->finds.slot + 1 >= sensor->globals->policy_end)
            break;
    }
    if (scan->cause == FOR_INHERIT)
        scan->result =
            sensor_policy_copy_labels(sensor, scan->new_slot, scan->finds.slot, &scan->error);
}

static void on_worker_done(void *context, int result, const struct error *error)
{
    struct sensor_scan *scan = context;
    struct sensor *sensor = scan->finds.sensor;
    const struct strings *gaps = &scan->finds.report.gaps;

    scan->worker = NULL;
    if (scan->result == 0 && result < 0)
        scan->result = error_set(&scan->error, result, "%s", error->message);
    if (scan->result == 0 && !scan->finds.ended)
        scan->result = error_set(&scan->error, EBADMSG, "the worker that scans files ended early");
    check_responder(scan);
    if (scan->finds.raced)
        changes_set_stale(sensor, scan->finds.slot, true);
    for (size_t i = 0; scan->cause == FOR_SESSION && i < gaps->count; i++)
        strings_add(&slot_of(scan)->known_gaps, gaps->items[i]);
    if (scan->cause != FOR_SESSION)
        rescan_advance(scan);
    upkeep_soon(sensor);
    if (!scan->worker && !scan->is_awaited)
        scan_finish(scan);
}

static bool is_same_folder(int a, int b)
{
    const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    struct statx first, second;

    return statx(a, "", flags, STATX_INO | STATX_MNT_ID, &first) == 0 &&
           statx(b, "", flags, STATX_INO | STATX_MNT_ID, &second) == 0 &&
           first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
}

/* Returns the slot's own descriptor of the request's root folder. */
static int keep_root(struct slot *slot, const struct guard_request *request)
{
    const struct user *user = request->user;
    int fd;

    for (size_t i = 0; i < slot->root_count; i++) {
        if (slot->roots[i].user.uid == user->uid &&
            is_same_folder(slot->roots[i].fd, request->root))
            return slot->roots[i].fd;
    }
    if ((fd = fcntl(request->root, F_DUPFD_CLOEXEC, 3)) < 0)
        return -errno;
    *ARRAY_PUSH(slot->roots, slot->root_count) = (struct scan_root){
        .user = {.uid = user->uid,
                 .gid = user->gid,
                 .groups = xmemdup(user->groups, user->group_count * sizeof(gid_t)),
                 .group_count = user->group_count},
        .fd = fd};
    return fd;
}

struct sensor_scan *sensor_scan_start(struct sensor *sensor, uint32_t slot,
                                      const struct guard_request *request, sensor_scan_done *done,
                                      void *context)
{
    struct sensor_scan *scan = scan_new(sensor, FOR_SESSION, slot, done, context);
    struct guard_request kept = *request;

    if (!sensor->policies[slot])
        scan->result = error_set(&scan->error, ENOENT, "policy slot %u is not loaded", slot);
    else if ((kept.root = keep_root(slot_of(scan), request)) < 0)
        scan->result = error_errno(&scan->error, kept.root,
                                   "cannot keep the session's root folder for later scans");
    else
        start_worker(scan, &kept);
    return scan;
}

/* The new policy's own scan has evaluated every file that the last rescan found in its place. */
int sensor_policy_copy_labels(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                              struct error *error)
{
    uint64_t rescanned_at = sensor->scans->slots[old_slot].rescanned_at ?: UINT64_MAX;
    int r = slot == old_slot ? 0 : labels_copy(sensor, slot, old_slot, rescanned_at);

    return r < 0 ? error_errno(error, r, "cannot carry a label over to the new policy") : 0;
}

struct sensor_scan *sensor_inherit_start(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                                         sensor_scan_done *done, void *context)
{
    struct sensor_scan *scan = scan_new(sensor, FOR_INHERIT, old_slot, done, context);

    scan->new_slot = slot;
    rescan_begin(scan, old_slot);
    rescan_advance(scan);
    return scan;
}

struct sensor_scan *sensor_recover_start(struct sensor *sensor, sensor_scan_done *done,
                                         void *context)
{
    struct sensor_scan *scan = scan_new(sensor, FOR_RECOVERY, 0, done, context);

    scan->result = marks_restart(sensor, &scan->error);
    rescan_begin(scan, PK_ZONES_SLOT);
    rescan_advance(scan);
    return scan;
}

static void stop_worker(struct sensor_scan *scan)
{
    if (!scan->worker)
        return;
    worker_cancel(take_ptr(scan->worker));
    if (scan->finds.is_rescan || scan->finds.raced)
        changes_set_stale(scan->finds.sensor, scan->finds.slot, true);
    upkeep_soon(scan->finds.sensor);
}

void sensor_scan_cancel(struct sensor_scan *scan)
{
    stop_worker(scan);
    scan->done = NULL;
    scan_finish(scan);
}

int sensor_scan_wait(struct sensor_scan *scan, struct error *error)
{
    int r;

    scan->is_awaited = true;
    while (scan->worker)
        worker_wait(scan->worker);
    r = scan->result < 0 ? error_set(error, scan->result, "%s", scan->error.message) : 0;
    scan_finish(scan);
    return r;
}

void scans_forget(struct sensor *sensor, uint32_t index)
{
    struct slot *slot = &sensor->scans->slots[index];

    for (size_t i = 0; i < slot->root_count; i++) {
        user_free(&slot->roots[i].user);
        close(slot->roots[i].fd);
    }
    free(slot->roots);
    strings_free(&slot->known_gaps);
    *slot = (struct slot){0};
    for (struct sensor_scan *scan = sensor->scans->running; scan; scan = scan->next) {
        if (scan->finds.slot != index && !(scan->cause == FOR_INHERIT && scan->new_slot == index))
            continue;
        if (scan->cause != FOR_RECOVERY) {
            stop_worker(scan);
            scan->result =
                error_set(&scan->error, ECANCELED, "the policy was removed during its scan");
        } else if (scan->worker) {
            stop_worker(scan);
            rescan_advance(scan);
        }
    }
}

bool scans_have_grown(const struct sensor *sensor, uint32_t index)
{
    const struct slot *slot = &sensor->scans->slots[index];

    return slot->root_count >= SHARED_ROOTS_MAX ||
           (slot->usual_labels &&
            sensor->globals->labels[index] > 2 * slot->usual_labels + SPARE_LABELS);
}

/* Changes occupy at most one worker of each user, so that the others are free for launches. */
static bool is_user_busy(const struct scans *scans, const struct slot *slot)
{
    for (const struct sensor_scan *scan = scans->running; scan; scan = scan->next) {
        if (scan->worker && scan->cause == FOR_CHANGE &&
            slot_of(scan)->roots->user.uid == slot->roots->user.uid)
            return true;
    }
    return false;
}

static struct sensor_scan *find_finished(const struct scans *scans)
{
    struct sensor_scan *scan = scans->running;

    while (scan && (scan->worker || scan->is_awaited))
        scan = scan->next;
    return scan;
}

uint64_t scans_serve(struct sensor *sensor)
{
    struct scans *scans = sensor->scans;
    uint32_t first = scans->next_slot;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), wait = UINT64_MAX;

    for (struct sensor_scan *scan; (scan = find_finished(scans));)
        scan_finish(scan);
    for (uint32_t i = 0; i < sensor->globals->policy_end; i++) {
        uint32_t index = (first + i) % sensor->globals->policy_end;
        const struct slot *slot = &scans->slots[index];
        struct sensor_scan *scan;

        /* A busy user needs no timer, since the end of each worker brings another call. */
        if (!slot->root_count || !changes_is_stale(sensor, index) || is_user_busy(scans, slot))
            continue;
        if (now < slot->next_rescan) {
            wait = MIN_OF(wait, slot->next_rescan - now);
            continue;
        }
        scans->next_slot = index + 1;
        scan = scan_new(sensor, FOR_CHANGE, index, NULL, NULL);
        rescan_begin(scan, index);
        rescan_advance(scan);
    }
    return wait;
}

int scans_take_trouble(struct sensor *sensor, struct error *error)
{
    struct strings *troubles = &sensor->scans->troubles;
    AUTO_BUF struct buf all = {0};

    for (size_t i = 0; i < troubles->count; i++)
        buf_printf(&all, "%s%s", i ? "; " : "", troubles->items[i]);
    strings_free(troubles);
    return all.size ? error_set(error, EIO, "%s", buf_string(&all)) : 0;
}

void scans_open(struct sensor *sensor)
{
    sensor->scans = xcalloc(1, sizeof(*sensor->scans));
}

void scans_close(struct sensor *sensor)
{
    while (sensor->scans->running)
        sensor_scan_cancel(sensor->scans->running);
    for (uint32_t slot = 0; slot < PK_POLICIES_MAX; slot++)
        scans_forget(sensor, slot);
    strings_free(&sensor->scans->troubles);
    free(take_ptr(sensor->scans));
}
