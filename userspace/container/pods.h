/* A pod's names, and choosing pods by them. */
#pragma once

#include "base/error.h"
#include "event/workload.h"

struct container;

/* Fills in the pod's namespace and name from its uid, by the name of its log folder. */
void read_pod_logs(struct container *out, int root);

/* A pattern is NAMESPACE/NAME, each a shell pattern. */
int pod_pattern_check(const char *pattern, struct error *error);
/* A pod whose names could not be found matches every pattern, so that it is not left out. */
bool pod_matches(const struct workload *workload, const char *pattern);
