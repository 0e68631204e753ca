#include "sensor/labels/scan_job.h"

#include <fcntl.h>

#include "base/mem.h"
#include "policy/compile/compiled.h"

#define SCAN_DEADLINE_MS 60000

static int send_find(const struct scan_find *find, void *context)
{
    AUTO_BUF struct buf out = {0};

    (void)context;
    pack_number(&out, SCAN_MESSAGE_FIND);
    pack_string(&out, find->path);
    pack_string(&out, find->real);
    pack_number(&out, find->mode);
    pack_number(&out, find->links);
    pack_number(&out, find->label.overflowed != 0);
    pack_number(&out, find->label.count);
    for (uint32_t i = 0; i < find->label.count; i++)
        pack_number(&out, find->label.keys[i]);
    pack_number(&out, find->denied_access);
    pack_number(&out, find->denied_entries);
    pack_number(&out, find->by_search);
    pack_number(&out, find->linked);
    pack_number(&out, find->awaited);
    return worker_send(&out, find->fd);
}

static int send_step(const struct scan_step *step, void *context)
{
    AUTO_BUF struct buf out = {0};

    (void)context;
    pack_number(&out, SCAN_MESSAGE_STEP);
    pack_string(&out, *step->real ? step->real : "/");
    pack_string(&out, step->body);
    pack_string(&out, step->name);
    return worker_send(&out, step->fd);
}

static int send_end(const struct scan_report *report, const struct resolvers *resolvers)
{
    AUTO_BUF struct buf out = {0};

    pack_number(&out, SCAN_MESSAGE_END);
    pack_number(&out, report->patterns_cut);
    pack_number(&out, report->search_cut);
    pack_string(&out, report->skipped_mount);
    pack_bytes(&out, resolvers->addresses, sizeof(resolvers->addresses));
    pack_number(&out, resolvers->count);
    pack_bytes(&out, resolvers->search, sizeof(resolvers->search));
    pack_number(&out, resolvers->are_hosts);
    return worker_send(&out, -1);
}

static int run_scan(struct unpacker *in, const int *fds, size_t fd_count, struct error *error)
{
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    struct scan_request request = {.tables = &compiled, .found = send_find, .stepped = send_step};
    struct resolvers resolvers = {0};
    struct scan_report report;
    bool read_resolvers;
    int r;

    compiled_policy_unpack(in, &compiled);
    for (size_t i = 0; i < ARRAY_SIZE(request.search); i++)
        request.search[i] = unpack_string(in);
    read_resolvers = unpack_number(in, true);
    if (!unpack_done(in) || fd_count != 1)
        return error_set(error, EBADMSG, "the request for a scan is malformed");
    request.root = fds[0];
    if ((r = policy_scan(&request, &report, error)) < 0)
        return r;
    const uint64_t seed[2] = {compiled.cells->header.seed[0], compiled.cells->header.seed[1]};

    if (read_resolvers)
        resolvers_read(seed, request.root, &resolvers);
    return send_end(&report, &resolvers);
}

WORKER_JOB(scan_job, .name = "scans files", .allowed = CONFINE_READS,
           .deadline_ms = SCAN_DEADLINE_MS, .run = run_scan);

struct worker *scan_job_start(const struct compiled_policy *compiled,
                              const struct guard_request *request, struct worker_call call)
{
    AUTO_BUF struct buf out = {0};

    compiled_policy_pack(&out, compiled);
    for (size_t i = 0; i < ARRAY_SIZE(request->search); i++)
        pack_string(&out, request->search[i]);
    pack_number(&out, request->read_resolvers);
    call.job = &scan_job;
    call.user = request->user;
    call.request = &out;
    call.fds = &request->root;
    call.fd_count = 1;
    return worker_start(&call);
}

static bool is_absolute(const char *path)
{
    return path && *path == '/';
}

/* `type` is in the bits of S_IFMT. It asks no server, so it cannot block. */
static bool has_type(int fd, mode_t type)
{
    struct statx file;

    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
           (file.stx_mode & S_IFMT) == type;
}

static bool unpack_find(struct unpacker *in, int fd, struct scan_find *find)
{
    find->fd = fd;
    find->path = unpack_string(in);
    find->real = unpack_string(in);
    find->mode = (mode_t)unpack_number(in, UINT16_MAX);
    find->links = (nlink_t)unpack_number(in, UINT32_MAX);
    find->label.overflowed = (uint32_t)unpack_number(in, true);
    find->label.count = (uint32_t)unpack_number(in, PK_SET_MAX);
    for (uint32_t i = 0; i < find->label.count; i++)
        find->label.keys[i] = unpack_number(in, UINT64_MAX);
    find->denied_access = (uint8_t)unpack_number(in, UINT8_MAX);
    find->denied_entries = (uint8_t)unpack_number(in, UINT8_MAX);
    find->by_search = unpack_number(in, true);
    find->linked = unpack_number(in, true);
    find->awaited = unpack_number(in, true);
    return is_absolute(find->path) && is_absolute(find->real) && has_type(fd, find->mode & S_IFMT);
}

static bool unpack_step(struct unpacker *in, int fd, struct scan_step *step)
{
    step->fd = fd;
    step->real = unpack_string(in);
    step->body = unpack_string(in);
    step->name = unpack_string(in);
    return is_absolute(step->real) && !step->body != !step->name &&
           has_type(fd, step->body ? S_IFLNK : S_IFDIR);
}

static bool unpack_end(struct unpacker *in, struct scan_report *report, struct resolvers *resolvers)
{
    const char *mount;

    report->patterns_cut = unpack_number(in, true);
    report->search_cut = unpack_number(in, true);
    mount = unpack_string(in);
    snprintf(report->skipped_mount, sizeof(report->skipped_mount), "%s", mount ?: "");
    unpack_into(in, resolvers->addresses, sizeof(resolvers->addresses));
    resolvers->count = unpack_number(in, PK_RESOLVERS_MAX);
    unpack_into(in, resolvers->search, sizeof(resolvers->search));
    resolvers->are_hosts = unpack_number(in, true);
    return mount != NULL;
}

int scan_message_unpack(struct unpacker *in, int fd, struct scan_message *out, struct error *error)
{
    bool valid;

    *out = (struct scan_message){0};
    out->type = (enum scan_message_type)unpack_number(in, SCAN_MESSAGE_END);
    if (out->type == SCAN_MESSAGE_FIND)
        valid = unpack_find(in, fd, &out->find);
    else if (out->type == SCAN_MESSAGE_STEP)
        valid = unpack_step(in, fd, &out->step);
    else
        valid = unpack_end(in, &out->report, &out->resolvers);
    if (!valid || !unpack_done(in))
        return error_set(error, EBADMSG, "the worker that scans files sent a malformed message");
    return 0;
}
