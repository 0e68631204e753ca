/* The names that systemd, the container managers and the kubelet give to cgroups. */
#pragma once

#include "base/text.h"

struct container;

enum cgroup_kind {
    CGROUP_OTHER,
    CGROUP_UNIT, /* a service or a scope */
    CGROUP_SLICE,
    CGROUP_POD,
    CGROUP_CONTAINER,
    CGROUP_MONITOR, /* conmon, which runs the runtime on the host for a container */
};

/* What the last component of a path below the cgroup2 mount is, by its name. */
enum cgroup_kind container_classify(const char *cgroup);
/* Fills in what the path tells of the container, pod and unit. */
void read_cgroup(struct container *out, const char *cgroup);
bool is_container_id(struct text text);
