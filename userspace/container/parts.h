/* What the files of this layer call in one another. */
#pragma once

#include <jansson.h>

#include "base/mem.h"
#include "base/rooted.h"
#include "container/identify.h"
#include "container/opaque.h"

#define CONTAINER_ID_SIZE 64

#define AUTO_JSON CLEANUP(json_decref_p)
DEFINE_CLEANUP(json_t *, json_decref)

/* values.c */
/* Sets an empty member of a workload, so the most trusted source must come first. */
void name_set(struct text *member, struct text value);
void note_runtime(struct container *out, struct text name, bool claimed);
/* Null if it is not JSON. */
json_t *json_parse(struct text text, json_error_t *fault);
/* A string, up to its first NUL; empty for anything else. It has a NUL after it. */
struct text json_text(const json_t *object, const char *key);
/* Null unless it is a regular file within the limit. */
json_t *read_json(int root, const char *path);

/* cgroup.c */
bool is_container_id(struct text text);
void read_cgroup(struct container *out, const char *cgroup);

/* bundle.c */
/* Whether the folder holds a config.json. */
bool read_bundle(struct container *out, int root, const char *bundle);
void read_annotations(struct container *out, const json_t *annotations);

/* managers.c: asks the files of each container manager about the container's id. */
void read_managers(struct container *out, int root);

/* pods.c */
void read_pod_logs(struct container *out, int root);
