/* What Docker, containerd, Podman and CRI-O leave on disk about a container. */
#pragma once

#include "container/values.h"

/* Reads an OCI bundle. Returns whether the folder holds a config.json. */
bool read_bundle(struct container *out, int root, const char *bundle);
void read_annotations(struct container *out, const json_t *annotations);
/* Looks for the container's id in the files of each container manager. */
void read_managers(struct container *out, int root);
