/* A running process, as /proc shows it. Its folder goes on meaning it when its number is reused. */
#pragma once

#include "daemon/session.h"

struct process {
    int folder;
    uint32_t pid, parent;
    uint64_t start; /* as sensor_birth() gives it */
    uid_t uid;
    gid_t gid;
    bool has_one_uid;     /* real, effective and saved */
    bool leads_namespace; /* it is pid 1 of a namespace below the collector's */
    bool is_stopped;
    bool is_halted; /* for the caller to set: the kernel stopped it for the collector */

    /* After process_read(). */
    struct buf args, environment;
    const char *script; /* among the arguments, or null */
};

#define AUTO_PROCESS(name) CLEANUP(process_close) struct process name = {.folder = -1}

/* Both give -ESRCH if it has exited. The first fills in only `folder` and `pid`. */
int process_find(uint32_t pid, struct process *out);
int process_open(struct sensor *sensor, uint32_t pid, struct process *out);
int process_from_pidfd(struct sensor *sensor, int pidfd, struct process *out, struct error *error);
void process_close(struct process *process);
/* Reads its memory, which one that is not halted can delay: that gives -ETIMEDOUT. */
int process_read(struct process *process);
/* Whether it runs as this user alone, or in a user namespace that the user made. */
bool process_belongs_to(const struct process *process, uid_t uid);

/* Calls `visit` with the folder of each thread, the first one first, until that gives an error. */
int process_each_thread(const struct process *process, int (*visit)(int folder, void *context),
                        void *context);
/* The ids of all processes. The caller frees `*out`. */
size_t processes_list(uint32_t **out);
/* For qsort(): a parent comes before its children. */
int processes_by_age(const void *one, const void *other);

/* Gives a member's threads the program that it runs and its role, and tells detect of it. */
void process_describe(struct collector *collector, struct process *process,
                      const struct session *session);
