/* Getting an engine's programs into the kernel, or finding them there. */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/table.h"
#include "base/text.h"
#include "sensor/state.h"

#include "compat.skel.h"
#include "compat_direct.skel.h"
#include "lsm.skel.h"
#include "lsm_direct.skel.h"

#define REQUEST_PROGRAM "on_request"
/* The kernel's own code, which libc has no name for. */
#define KERNEL_ENOTSUPP 524

/* Linux 6.7's, which this libbpf does not know. */
enum {
    ATTACH_UNIX_CONNECT = 49,
    ATTACH_UNIX_SENDMSG = 50,
};

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

/* The first thing that libbpf complained of. PICKET_DEBUG shows all, with the verifier's log. */
static char complaint[256];

static int note_complaint(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_DEBUG)
        return 0;
    if (secure_getenv("PICKET_DEBUG"))
        return vfprintf(stderr, format, arguments);
    if (level == LIBBPF_WARN && !*complaint) {
        vsnprintf(complaint, sizeof(complaint), format, arguments);
        complaint[strcspn(complaint, "\n")] = '\0';
    }
    return 0;
}

static int refused(const struct sensor *sensor, int code, struct error *error)
{
    if (host_explain_refusal(error) < 0)
        return code;
    return error_set(error, code,
                     "the kernel refused a program of the %s engine (%s); PICKET_DEBUG=1 shows "
                     "the verifier's log",
                     engine_name(sensor->info.engine), *complaint ? complaint : strerror(-code));
}

static const void *engine_bytes(const struct sensor *sensor, size_t *size)
{
    enum engine engine = sensor->info.engine;

    if (sensor->reads_directly)
        return engine == ENGINE_LSM ? lsm_direct_bpf__elf_bytes(size)
                                    : compat_direct_bpf__elf_bytes(size);
    return engine == ENGINE_LSM ? lsm_bpf__elf_bytes(size) : compat_bpf__elf_bytes(size);
}

/* It reads through all the kernel's types, so it is not asked of every program at every start. */
static bool lacks_hook(const struct bpf_program *program)
{
    const char *section = bpf_program__section_name(program);
    AUTO_FREE char *hook =
        starts_with(section, "lsm/") ? xasprintf("bpf_lsm_%s", section + strlen("lsm/")) : NULL;

    return hook && !host_has_function(hook);
}

static int explain_load(const struct sensor *sensor, struct bpf_object *object, int code,
                        struct error *error)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, object)
    {
        if (bpf_program__autoload(program) && lacks_hook(program))
            return error_set(error, ENOTSUP,
                             "this kernel lacks the hook %s: use one built with "
                             "CONFIG_SECURITY_PATH=y and CONFIG_SECURITY_NETWORK=y",
                             bpf_program__section_name(program));
    }
    return refused(sensor, code, error);
}

static void choose_programs(const struct sensor *sensor, struct bpf_object *object)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, object)
    {
        const char *section = bpf_program__section_name(program);
        const char *name = bpf_program__name(program);

        if (strcmp(name, ATTEMPT_PROGRAM) == 0 ||
            (strstr(name, "_optional") && lacks_hook(program))) {
            bpf_program__set_autoload(program, false);
        } else if (strcmp(section, "tp_btf/sock_send_length") == 0) {
            bpf_program__set_autoload(program, sensor->sees_unix_sends);
        } else if (starts_with(section, "cgroup/") && starts_with(name, "on_unix_")) {
            bpf_program__set_autoload(program, sensor->judges_unix_calls);
            bpf_program__set_expected_attach_type(
                program,
                (enum bpf_attach_type)(strcmp(name, "on_unix_connect") == 0 ? ATTACH_UNIX_CONNECT
                                                                            : ATTACH_UNIX_SENDMSG));
        }
    }
}

static int keep(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

static int attach_all(struct sensor *sensor, struct bpf_object *object, const char *build,
                      struct error *error)
{
    AUTO_CLOSE int cgroup = host_open_cgroup(error);
    struct bpf_program *program;
    int r = MIN_OF(cgroup, 0);

    bpf_object__for_each_program(program, object)
    {
        CLEANUP(bpf_link__destroy_p) struct bpf_link *link = NULL;
        const char *name = bpf_program__name(program);

        if (r < 0 || !bpf_program__autoload(program) || strcmp(name, REQUEST_PROGRAM) == 0)
            continue;
        link = starts_with(bpf_program__section_name(program), "cgroup")
                   ? bpf_program__attach_cgroup(program, cgroup)
                   : bpf_program__attach(program);
        if (!link && errno == KERNEL_ENOTSUPP)
            return error_set(error, ENOTSUP,
                             "this kernel cannot attach a program to %s: use one built with "
                             "CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y, which 6.1 lacks on arm64",
                             bpf_program__section_name(program));
        if (!link)
            return error_errno(error, errno, "cannot attach the program for %s",
                               bpf_program__section_name(program));
        *ARRAY_PUSH(sensor->links, sensor->link_count) = keep(bpf_link__fd(link));
        if (build)
            r = pins_add(bpf_link__fd(link), build, name, error);
    }
    return r;
}

static int load_build(struct sensor *sensor, const char *folder, const char *build,
                      struct error *error)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "picket");
    CLEANUP(bpf_object__close_p) struct bpf_object *object = NULL;
    size_t size;
    const void *bytes = engine_bytes(sensor, &size);
    int r;

    *complaint = '\0';
    libbpf_set_print(note_complaint);
    object = bpf_object__open_mem(bytes, size, &options);
    if (!object)
        return refused(sensor, -errno, error);
    maps_size(sensor, object);
    choose_programs(sensor, object);
    if (folder && (r = maps_reuse(object, folder, error)) < 0)
        return r;
    if ((r = bpf_object__load(object)) < 0)
        return explain_load(sensor, object, r, error);

    for (int i = 0; i < MAP_COUNT; i++)
        sensor->maps[i] = keep(bpf_object__find_map_fd_by_name(object, map_names[i]));
    sensor->request =
        keep(bpf_program__fd(bpf_object__find_program_by_name(object, REQUEST_PROGRAM)));
    if ((r = maps_share(sensor, error)) < 0 ||
        (folder && (r = maps_pin(object, folder, error)) < 0) ||
        (r = attach_all(sensor, object, build, error)) < 0)
        return r;
    return build ? pins_add(sensor->request, build, REQUEST_PROGRAM, error) : 0;
}

static int load_alone(const struct sensor *sensor, const char *name, struct error *error)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "picket");
    AUTO_FREE char *folder = pins_engine_folder(sensor->info.pins, sensor->info.engine);
    size_t size;
    const void *bytes = engine_bytes(sensor, &size);
    CLEANUP(bpf_object__close_p)
    struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);
    struct bpf_program *program;
    int r;

    if (!object)
        return refused(sensor, -errno, error);
    bpf_object__for_each_program(program, object)
    {
        bpf_program__set_autoload(program, strcmp(bpf_program__name(program), name) == 0);
    }
    /* It gets a pool of its own, which one tracepoint draws on at most once a CPU. */
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "work_areas"),
                             (uint32_t)MAX_OF(libbpf_num_possible_cpus(), 1));
    if ((r = maps_reuse(object, folder, error)) < 0)
        return r;
    if ((r = bpf_object__load(object)) < 0)
        return refused(sensor, r, error);
    r = keep(bpf_program__fd(bpf_object__find_program_by_name(object, name)));
    return r < 0 ? error_errno(error, errno, "cannot keep the program %s", name) : r;
}

int engine_load_program(struct sensor *sensor, const char *name, struct error *error)
{
    int r;

    *complaint = '\0';
    libbpf_set_print(note_complaint);
    r = load_alone(sensor, name, error);
    malloc_trim(0);
    return r;
}

static int open_pin(const char *folder, const char *middle, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s%s", folder, middle, name);

    return bpf_obj_get(path);
}

static int adopt_build(struct sensor *sensor, const char *folder, const char *build,
                       struct error *error)
{
    AUTO_CLOSEDIR DIR *links = opendir(build);
    const struct dirent *entry;

    for (int i = 0; i < MAP_COUNT; i++) {
        sensor->maps[i] = open_pin(folder, "maps/", map_names[i]);
        if (sensor->maps[i] < 0)
            return error_errno(error, sensor->maps[i], "cannot open %s/maps/%s", folder,
                               map_names[i]);
    }
    while (links && (entry = readdir(links))) {
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, REQUEST_PROGRAM) != 0)
            *ARRAY_PUSH(sensor->links, sensor->link_count) = open_pin(build, "", entry->d_name);
    }
    return maps_share(sensor, error);
}

static void remove_other_builds(const char *folder, const char *build)
{
    AUTO_CLOSEDIR DIR *entries = opendir(folder);
    const struct dirent *entry;

    while (entries && (entry = readdir(entries))) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);

        if (starts_with(entry->d_name, "build-") && strcmp(path, build) != 0)
            pins_remove(path);
    }
}

/* Another build's links go only once this one's are attached, so nothing is ever unwatched. */
int engine_load(struct sensor *sensor, const char *folder, struct error *error)
{
    size_t size;
    const void *bytes;
    AUTO_FREE char *build = NULL;
    int r;

    sensor->judges_unix_calls = host_has_unix_hooks();
    sensor->reads_directly = host_has_function("bpf_rdonly_cast");
    bytes = engine_bytes(sensor, &size);
    sensor->sees_unix_sends = host_has_function("__traceiter_sock_send_length");
    if (!folder)
        return load_build(sensor, NULL, NULL, error);
    build = xasprintf("%s/build-%016" PRIx64, folder, table_key(0, bytes, size));
    sensor->request = open_pin(build, "", REQUEST_PROGRAM);
    if (sensor->request >= 0) {
        r = adopt_build(sensor, folder, build, error);
    } else {
        pins_remove(build);
        r = load_build(sensor, folder, build, error);
        if (r < 0)
            pins_remove(build);
    }
    if (r == 0)
        remove_other_builds(folder, build);
    return r;
}

void engine_release(struct sensor *sensor)
{
    if (sensor->globals)
        munmap(take_ptr(sensor->globals), sizeof(struct pk_globals));
    if (sensor->sessions)
        munmap(take_ptr(sensor->sessions), sizeof(struct pk_session) * PK_SESSIONS_MAX);
    while (sensor->link_count)
        close_fd(&sensor->links[--sensor->link_count]);
    free(take_ptr(sensor->links));
    for (int i = 0; i < MAP_COUNT; i++)
        close_fd(&sensor->maps[i]);
    close_fd(&sensor->request);
    close_fd(&sensor->attempt_link);
    close_fd(&sensor->attempt_program);
}

int engine_request(int program, struct pk_request *request)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = request, .ctx_size_in = sizeof(*request));
    int r = bpf_prog_test_run_opts(program, &options);

    return r < 0 ? r : -(int)options.retval;
}
