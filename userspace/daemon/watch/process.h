/*
 * A running process, as /proc shows it. Its open folder still means that process if its pid is
 * reused. Nothing here reads what a process can make its reader wait for.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

struct process {
    int folder;
    uint32_t pid, parent;
    uint64_t start; /* as sensor_start_time() returns it */
    uid_t uid;
    gid_t gid;
    bool has_one_uid;     /* real, effective and saved */
    bool leads_namespace; /* it is pid 1 of a namespace below the collector's */
    bool is_stopped;
    bool is_halted; /* for the caller to set: the kernel stopped it for the collector */
};

#define AUTO_PROCESS(name) CLEANUP(process_close) struct process name = {.folder = -1}

/* Both return -ESRCH if it has exited. The first fills in only `folder` and `pid`. */
int process_find(uint32_t pid, struct process *out);
int process_open(uint32_t pid, struct process *out);
int process_from_pidfd(int pidfd, struct process *out, struct error *error);
void process_close(struct process *process);
/* Whether it runs as this user alone, or in a user namespace that the user made. */
bool process_belongs_to(const struct process *process, uid_t uid);

/* Calls `visit` with the folder of each thread, the leader first, until that returns an error. */
int process_each_thread(const struct process *process, int (*visit)(int folder, void *context),
                        void *context);
/* Lists the ids of all processes. The caller frees `*out`. */
size_t processes_list(uint32_t **out);
/* For qsort(): a parent comes before its children. */
int processes_by_age(const void *one, const void *other);
