/* The same bytes as a cgroup's path, an OCI state, an exec, and every file that a manager keeps. */
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>

#include "base/io.h"
#include "base/mem.h"
#include "container/identify.h"
#include "container/opaque.h"

#define ID "0000000000000000000000000000000000000000000000000000000000000000"
#define OTHER_ID "1111111111111111111111111111111111111111111111111111111111111111"

static char host[] = "/tmp/picket-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_host(void)
{
    nftw(host, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Gives the file that all the others are links to. */
static int make_host(void)
{
    static const char *const files[] = {
        "etc/docker/daemon.json",
        "var/lib/docker/containers/" ID "/config.v2.json",
        "var/lib/docker/containers/" ID "/hostconfig.json",
        "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
        "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/runtime",
        "run/containers/storage/vfs-containers/containers.json",
        "b/config.json",
    };
    AUTO_CLOSE int root = mkdtemp(host) ? open(host, O_PATH | O_CLOEXEC) : -1;
    AUTO_FREE char *bundle =
        xasprintf("%s/run/containers/storage/vfs-containers/" OTHER_ID "/userdata", host);
    AUTO_FREE char *config = xasprintf("%s/config.json", bundle);

    if (root < 0 || atexit(remove_host) || make_folders(bundle, 0700) < 0 ||
        replace_file(AT_FDCWD, config, 0600, "{}", 2) < 0)
        abort();
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", host, files[i]);

        if (make_folders(dirname(path), 0700) < 0 || symlinkat("/input", root, files[i]) < 0)
            abort();
    }
    return openat(root, "input", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

static void check(struct container *container)
{
    const struct workload *workload = &container->workload;
    AUTO_BUF struct buf packed = {0}, shown = {0}, again = {0};
    struct workload unpacked;

    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++) {
        if (workload_member(workload, i)->size > CONTAINER_NAME_MAX)
            abort();
    }
    workload_pack(&packed, workload);
    unpacked = workload_unpack((struct text){packed.data, packed.size});
    workload_describe(&shown, workload);
    text_escape(&again, shown.data, shown.size);
    if (!workload_equal(workload, &unpacked) || again.size != shown.size ||
        container->command.size > CONTAINER_COMMAND_MAX)
        abort();
    pod_matches(workload, "a*/*b");
    container_free(container);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int file = -1;
    const struct text input = {(const char *)data, size};
    AUTO_FREE char *string = xmemdup(data, size);
    const char *const cgroups[] = {string, "/kubepods/" ID, "/libpod-" OTHER_ID};
    struct container container;
    struct error error;

    if (file < 0)
        file = make_host();
    if (pwrite(file, data, size, 0) != (ssize_t)size || ftruncate(file, (off_t)size) < 0)
        abort();
    for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
        container_from_cgroup(&container, host, cgroups[i]);
        check(&container);
    }
    container_from_oci_state(&container, host, input, string, &error);
    check(&container);
    pod_pattern_check(string, &error);
    opaque_runtime_named(input);
    opaque_runtime_started(input, input);
    return 0;
}
