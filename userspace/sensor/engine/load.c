#include "sensor/engine/load.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>

#include "base/table.h"
#include "base/text.h"
#include "sensor/core.h"
#include "sensor/engine/maps.h"
#include "sensor/engine/pins.h"
#include "sensor/host.h"

#include "compat.skel.h"
#include "compat_direct.skel.h"
#include "lsm.skel.h"
#include "lsm_direct.skel.h"

#define REQUEST_PROGRAM "on_request"
#define ATTEMPT_PROGRAM "on_attempt"
/* The kernel's internal error code, for which libc has no name. */
#define KERNEL_ENOTSUPP 524

/* Attach types of Linux 6.7, which libbpf 1.1 does not know. */
enum {
    ATTACH_UNIX_CONNECT = 49,
    ATTACH_UNIX_SENDMSG = 50,
};

struct attached {
    int link;
    int program; /* -1 until programs_count_skips() needs it */
};

struct programs {
    struct attached *items;
    size_t count;
    struct attached attempts; /* loaded and attached only on demand */
    bool reads_directly;      /* see bpf/lib/read.h */
};

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

/* libbpf's first warning. PICKET_DEBUG shows all of them, with the verifier's log. */
static char first_warning[256];

static int on_libbpf_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_DEBUG)
        return 0;
    if (secure_getenv("PICKET_DEBUG"))
        return vfprintf(stderr, format, arguments);
    if (level == LIBBPF_WARN && !*first_warning) {
        vsnprintf(first_warning, sizeof(first_warning), format, arguments);
        first_warning[strcspn(first_warning, "\n")] = '\0';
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
                     engine_name(sensor->info.engine),
                     *first_warning ? first_warning : strerror(-code));
}

static const void *engine_bytes(const struct sensor *sensor, size_t *size)
{
    enum engine engine = sensor->info.engine;

    if (sensor->programs->reads_directly)
        return engine == ENGINE_LSM ? lsm_direct_bpf__elf_bytes(size)
                                    : compat_direct_bpf__elf_bytes(size);
    return engine == ENGINE_LSM ? lsm_bpf__elf_bytes(size) : compat_bpf__elf_bytes(size);
}

/* This searches all the kernel's types, so call it only for optional hooks or after a failure. */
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
            bpf_program__set_autoload(program, sensor->has_send_hook);
        } else if (starts_with(section, "cgroup/") && starts_with(name, "on_unix_")) {
            bpf_program__set_autoload(program, sensor->has_unix_hooks);
            bpf_program__set_expected_attach_type(
                program,
                (enum bpf_attach_type)(strcmp(name, "on_unix_connect") == 0 ? ATTACH_UNIX_CONNECT
                                                                            : ATTACH_UNIX_SENDMSG));
        }
    }
}

static struct bpf_object *open_object(const struct sensor *sensor)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "picket");
    size_t size;
    const void *bytes = engine_bytes(sensor, &size);

    *first_warning = '\0';
    libbpf_set_print(on_libbpf_message);
    return bpf_object__open_mem(bytes, size, &options);
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

static void add_link(struct programs *programs, int link)
{
    *ARRAY_PUSH(programs->items, programs->count) = (struct attached){link, -1};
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
        add_link(sensor->programs, duplicate(bpf_link__fd(link)));
        if (build)
            r = pins_add(bpf_link__fd(link), build, name, error);
    }
    return r;
}

static int load_build(struct sensor *sensor, const char *folder, const char *build,
                      struct error *error)
{
    CLEANUP(bpf_object__close_p) struct bpf_object *object = open_object(sensor);
    int r;

    if (!object)
        return refused(sensor, -errno, error);
    maps_size(sensor, object);
    choose_programs(sensor, object);
    if (folder && (r = maps_reuse(object, folder, error)) < 0)
        return r;
    if ((r = bpf_object__load(object)) < 0)
        return explain_load(sensor, object, r, error);

    sensor->request =
        duplicate(bpf_program__fd(bpf_object__find_program_by_name(object, REQUEST_PROGRAM)));
    if ((r = maps_open(sensor, object, folder, error)) < 0 ||
        (folder && (r = maps_pin(object, folder, error)) < 0) ||
        (r = attach_all(sensor, object, build, error)) < 0)
        return r;
    return build ? pins_add(sensor->request, build, REQUEST_PROGRAM, error) : 0;
}

/* Loads one more program, on the pinned maps, and returns its descriptor. */
static int load_alone(const struct sensor *sensor, const char *name, struct error *error)
{
    AUTO_FREE char *folder = pins_engine_folder(sensor->info.pins, sensor->info.engine);
    CLEANUP(bpf_object__close_p) struct bpf_object *object = open_object(sensor);
    struct bpf_program *program;
    int r;

    if (!object)
        return refused(sensor, -errno, error);
    bpf_object__for_each_program(program, object)
    {
        bpf_program__set_autoload(program, strcmp(bpf_program__name(program), name) == 0);
    }
    /* It gets its own pool of scratch memory, and a tracepoint needs one entry for each CPU. */
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "work_areas"),
                             (uint32_t)MAX_OF(libbpf_num_possible_cpus(), 1));
    if ((r = maps_reuse(object, folder, error)) < 0)
        return r;
    if ((r = bpf_object__load(object)) < 0)
        return refused(sensor, r, error);
    r = duplicate(bpf_program__fd(bpf_object__find_program_by_name(object, name)));
    return r < 0 ? error_errno(error, errno, "cannot keep the program %s", name) : r;
}

/*
 * The link is not pinned: the kernel lets go of a pin late, and until then would refuse to attach
 * the program again.
 */
int programs_record_attempts(struct sensor *sensor, bool wanted, struct error *error)
{
    struct attached *attempts = &sensor->programs->attempts;

    if (!wanted)
        close_fd(&attempts->link);
    if (!wanted || attempts->link >= 0)
        return 0;
    if (attempts->program < 0) {
        attempts->program = load_alone(sensor, ATTEMPT_PROGRAM, error);
        malloc_trim(0);
    }
    if (attempts->program < 0)
        return attempts->program;
    if ((attempts->link = bpf_raw_tracepoint_open(NULL, attempts->program)) < 0)
        return error_errno(error, attempts->link,
                           "cannot attach the program that records attempts");
    return 0;
}

static int adopt_build(struct sensor *sensor, const char *folder, const char *build,
                       struct error *error)
{
    AUTO_CLOSEDIR DIR *links = opendir(build);
    const struct dirent *entry;

    while (links && (entry = readdir(links))) {
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, REQUEST_PROGRAM) != 0)
            add_link(sensor->programs, pins_open(build, entry->d_name));
    }
    return maps_open(sensor, NULL, folder, error);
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

/* Another build's links are removed only after this one's are attached, so no call is missed. */
int programs_open(struct sensor *sensor, const char *folder, struct error *error)
{
    size_t size;
    const void *bytes;
    AUTO_FREE char *build = NULL;
    int r;

    sensor->programs = xcalloc(1, sizeof(*sensor->programs));
    sensor->programs->attempts = (struct attached){-1, -1};
    sensor->has_unix_hooks = host_has_unix_hooks();
    sensor->programs->reads_directly = host_has_function("bpf_rdonly_cast");
    bytes = engine_bytes(sensor, &size);
    sensor->has_send_hook = host_has_function("__traceiter_sock_send_length");
    if (!folder)
        return load_build(sensor, NULL, NULL, error);
    build = xasprintf("%s/build-%016" PRIx64, folder, table_key(0, bytes, size));
    sensor->request = pins_open(build, REQUEST_PROGRAM);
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

void programs_close(struct sensor *sensor)
{
    struct programs *programs = take_ptr(sensor->programs);

    if (!programs)
        return;
    for (size_t i = 0; i < programs->count; i++) {
        close_fd(&programs->items[i].link);
        close_fd(&programs->items[i].program);
    }
    close_fd(&programs->attempts.link);
    close_fd(&programs->attempts.program);
    free(programs->items);
    free(programs);
    close_fd(&sensor->request);
    maps_close(sensor);
}

uint64_t programs_count_skips(struct sensor *sensor)
{
    uint64_t skips = 0;

    for (size_t i = 0; i < sensor->programs->count; i++) {
        struct attached *attached = &sensor->programs->items[i];
        struct bpf_link_info link = {0};
        struct bpf_prog_info info = {0};

        if (attached->program < 0 &&
            bpf_obj_get_info_by_fd(attached->link, &link, &(uint32_t){sizeof(link)}) == 0)
            attached->program = bpf_prog_get_fd_by_id(link.prog_id);
        if (bpf_obj_get_info_by_fd(attached->program, &info, &(uint32_t){sizeof(info)}) == 0)
            skips += info.recursion_misses;
    }
    return skips;
}
