#include "sensor/attach.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "sensor/core.h"
#include "sensor/host.h"

static struct pk_watching *watching_of(const struct sensor *sensor)
{
    return &sensor->globals->watching;
}

void task_location_free(struct task_location *where)
{
    buf_free(&where->path);
}

int sensor_locate(struct sensor *sensor, int folder, struct task_location *out)
{
    *out = (struct task_location){0};
    buf_string(&out->path);
    for (unsigned depth = 0; depth <= PK_WATCH_DEPTH_MAX; depth++) {
        struct pk_request request = {.type = PK_REQUEST_CGROUP, .fd = folder, .depth = depth};
        int r = kernel_request(sensor->request, &request);

        if (r < 0)
            return r == -ENOENT ? 0 : r;
        out->session = request.session;
        out->holding = request.holding;
        out->depth = depth;
        *(depth ? &out->cgroups[depth] : &out->namespace) = request.anchor;
        if (depth)
            buf_printf(&out->path, "/%s", watching_of(sensor)->name);
    }
    return 0;
}

uint64_t sensor_start_time(struct sensor *sensor, int folder)
{
    struct pk_request request = {.type = PK_REQUEST_BIRTH, .fd = folder};

    kernel_request(sensor->request, &request);
    return request.birth;
}

int sensor_open_cgroup(const char *path)
{
    AUTO_CLOSE int root = host_open_cgroup(NULL);
    AUTO_FREE char *below = xasprintf(".%s", path);
    int fd = root < 0 ? -1 : openat(root, below, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -ENOENT : fd;
}

static void exempt_cgroup_of(struct sensor *sensor, unsigned index, const char *process)
{
    struct pk_watch_pattern *pattern = &watching_of(sensor)->patterns[index];
    AUTO_CLOSE int folder = process ? open(process, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_TASK_LOCATION struct task_location where = {0};
    bool found = folder >= 0 && sensor_locate(sensor, folder, &where) == 0 && where.depth;

    if (found)
        snprintf(pattern->text, sizeof(pattern->text), "%s", buf_string(&where.path));
    __atomic_store_n(&pattern->holding, found, __ATOMIC_SEQ_CST);
}

int sensor_watching_begin(struct sensor *sensor, bool is_daemon, struct error *error)
{
    AUTO_CLOSE int root = host_open_cgroup(error);
    struct pk_request request = {.type = PK_REQUEST_ROOT, .fd = root};
    int r = root < 0 ? root : kernel_request(sensor->request, &request);

    if (r < 0)
        return error_errno(error, r, "cannot find the root of the cgroups");
    exempt_cgroup_of(sensor, PK_SPARED_INIT, "/proc/1");
    /* A daemon's cgroup stays exempt while it is down, so that it can start there again. */
    if (is_daemon)
        exempt_cgroup_of(sensor, PK_SPARED_DAEMON, "/proc/self");
    exempt_cgroup_of(sensor, PK_SPARED_COLLECTOR, is_daemon ? NULL : "/proc/self");
    sensor_gather(sensor, PK_GATHER_NONE, 0, 0);
    __atomic_store_n(&watching_of(sensor)->collector, sensor->task, __ATOMIC_SEQ_CST);
    return 0;
}

void sensor_watching_end(struct sensor *sensor)
{
    __atomic_store_n(&watching_of(sensor)->collector, 0, __ATOMIC_SEQ_CST);
}

const char *sensor_exempt_cgroup(const struct sensor *sensor, unsigned index)
{
    const struct pk_watch_pattern *pattern = &watching_of(sensor)->patterns[index];

    return pattern->holding ? pattern->text : NULL;
}

uint64_t sensor_join_count(const struct sensor *sensor)
{
    return __atomic_load_n(&watching_of(sensor)->joins, __ATOMIC_SEQ_CST);
}

uint64_t sensor_take_missed(struct sensor *sensor)
{
    return __atomic_exchange_n(&watching_of(sensor)->missed, 0, __ATOMIC_RELAXED);
}

static void extend(struct pk_watching *watching, size_t end)
{
    __atomic_store_n(&watching->end, MAX_OF(watching->end, (uint32_t)end), __ATOMIC_SEQ_CST);
}

int sensor_watch_add(struct sensor *sensor, uint32_t slot, const struct strings *patterns,
                     struct error *error)
{
    struct pk_watching *watching = watching_of(sensor);
    size_t first = PK_SPARED_COUNT;

    for (size_t at = first; at - first < patterns->count; at++) {
        if (at == PK_WATCH_PATTERNS_MAX)
            return error_set(error, ENOSPC, "all watches together may have %d patterns",
                             PK_WATCH_PATTERNS_MAX - PK_SPARED_COUNT);
        if (watching->patterns[at].holding)
            first = at + 1;
    }
    for (size_t i = 0; i < patterns->count; i++) {
        struct pk_watch_pattern *pattern = &watching->patterns[first + i];

        pattern->slot = slot;
        pattern->excepts = patterns->items[i][0] == '!';
        snprintf(pattern->text, sizeof(pattern->text), "%s", patterns->items[i] + pattern->excepts);
        __atomic_store_n(&pattern->holding, sensor->sessions[slot].id, __ATOMIC_SEQ_CST);
    }
    extend(watching, first + patterns->count);
    return 0;
}

bool sensor_watch_exists(const struct sensor *sensor, uint64_t holding)
{
    for (size_t i = PK_SPARED_COUNT; i < watching_of(sensor)->end; i++) {
        if (watching_of(sensor)->patterns[i].holding == holding)
            return true;
    }
    return false;
}

void sensor_watch_remove(struct sensor *sensor, uint64_t holding)
{
    struct pk_watching *watching = watching_of(sensor);

    /* Go backwards, so that the watch's exceptions are the last to be removed. */
    for (size_t i = watching->end; i-- > PK_SPARED_COUNT;) {
        if (watching->patterns[i].holding == holding)
            __atomic_store_n(&watching->patterns[i].holding, 0, __ATOMIC_SEQ_CST);
    }
}

int sensor_bind(struct sensor *sensor, uint64_t anchor, uint32_t slot, bool exempt,
                struct error *error)
{
    struct pk_binding binding = {sensor->sessions[slot].id, slot, exempt};
    int r = bpf_map_update_elem(sensor->maps[MAP_BINDINGS], &anchor, &binding, BPF_ANY);

    if (r < 0)
        return error_errno(error, r, "cannot note the cgroup (the limit is %d)", PK_BINDINGS_MAX);
    extend(watching_of(sensor), PK_SPARED_COUNT);
    return 0;
}

uint64_t sensor_bound(const struct sensor *sensor, uint64_t anchor)
{
    struct pk_binding binding = {0};

    bpf_map_lookup_elem(sensor->maps[MAP_BINDINGS], &anchor, &binding);
    return binding.spared ? 0 : binding.session;
}

void sensor_unbind(struct sensor *sensor, uint64_t anchor, uint64_t session)
{
    if (sensor_bound(sensor, anchor) == session)
        bpf_map_delete_elem(sensor->maps[MAP_BINDINGS], &anchor);
}

void sensor_gather(struct sensor *sensor, enum pk_gathering what, uint32_t slot, uid_t uid)
{
    struct pk_watching *watching = watching_of(sensor);

    if (what == PK_GATHER_TREE) {
        watching->gather_slot = slot;
        watching->gather_uid = uid;
    }
    __atomic_store_n(&watching->gathering, what, __ATOMIC_SEQ_CST);
}

int sensor_join(struct sensor *sensor, int folder, uint32_t slot, unsigned flags)
{
    struct pk_request request = {
        .type = PK_REQUEST_JOIN, .fd = folder, .slot = slot, .flags = flags};

    return kernel_request(sensor->request, &request);
}

void sensor_move(struct sensor *sensor, uint32_t holding_slot, uint64_t anchor, uint32_t slot)
{
    struct pk_session *holding = &sensor->sessions[holding_slot],
                      *session = &sensor->sessions[slot];
    struct pk_request request = {
        .type = PK_REQUEST_MOVE, .holding = holding->id, .anchor = anchor, .slot = slot};

    __atomic_store_n(&holding->twin, session->id, __ATOMIC_SEQ_CST);
    __atomic_store_n(&session->twin, holding->id, __ATOMIC_SEQ_CST);
    kernel_request(sensor->request, &request);
}

void sensor_release(struct sensor *sensor, uint32_t holding_slot, uint64_t anchor)
{
    struct pk_request request = {
        .type = PK_REQUEST_RELEASE, .holding = sensor->sessions[holding_slot].id, .anchor = anchor};

    kernel_request(sensor->request, &request);
}

int sensor_describe(struct sensor *sensor, int folder, uint32_t slot,
                    const struct running_program *program)
{
    struct pk_request request = {.type = PK_REQUEST_DESCRIBE,
                                 .fd = folder,
                                 .slot = slot,
                                 .args = (uintptr_t)program->args.data,
                                 .args_size = (uint32_t)program->args.size,
                                 .script = (uintptr_t)program->script,
                                 .script_fd = program->script_file,
                                 .flags = program->is_agent ? PK_JOIN_FIRST : 0};

    return kernel_request(sensor->request, &request);
}

int sensor_resume(struct sensor *sensor, int folder)
{
    struct pk_request request = {.type = PK_REQUEST_RESUME, .fd = folder};
    int r = kernel_request(sensor->request, &request);

    return r < 0 ? r : pidfd_send_signal(folder, SIGCONT, NULL, 0) < 0 ? -errno : 0;
}
