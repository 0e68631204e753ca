/*
 * Which container, unit or pod a cgroup is. It reads what the runtimes and the kubelet leave on
 * disk before they start a container, and asks no daemon.
 */
#pragma once

#include "base/error.h"
#include "container/cgroup.h"
#include "event/workload.h"

#define CONTAINER_NAME_MAX 512 /* bytes of each name; the rest is cut */
#define CONTAINER_COMMAND_MAX 8192
#define CONTAINER_FILE_MAX (8U << 20) /* a larger file is not read */

/* A zeroed one is valid and empty. It owns all that it points to. */
struct container {
    struct workload workload;
    const char *opaque;  /* the runtime that hides its inside, for ingest_opaque(); or null */
    bool opaque_claimed; /* only an annotation says so, which must not weaken enforcement */

    /* From the OCI state and the bundle's config.json; else zero. */
    pid_t pid;
    uid_t uid;
    char *bundle, *rootfs;
    char *home;         /* HOME in its environment */
    struct buf command; /* arguments, each NUL-terminated, and not redacted */
    bool command_cut;
};

#define AUTO_CONTAINER CLEANUP(container_free)

void container_free(struct container *container);

/*
 * Fills in as much as can be found. `host_root` is the folder that holds the host's /run and /var.
 * A cgroup below a container's or a unit's is taken for that one.
 */
void container_from_cgroup(struct container *out, const char *host_root, const char *cgroup);

/* Does the same from the state that an OCI hook reads. `cgroup` is its process's, or null. */
int container_from_oci_state(struct container *out, const char *host_root, struct text state,
                             const char *cgroup, struct error *error);

/* A pattern is NAMESPACE/NAME, each a shell pattern. */
int pod_pattern_check(const char *pattern, struct error *error);
/* A pod whose names could not be found matches every pattern, so that it is not left out. */
bool pod_matches(const struct workload *workload, const char *pattern);
