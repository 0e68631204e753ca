/* What every part of the sensor needs: the loaded engine's maps, and the upkeep timer. */
#pragma once

#include <bpf/bpf.h>

#include "abi/control.h"
#include "abi/session.h"
#include "base/mem.h"
#include "policy/compile/compiled.h"
#include "policy/policy.h"
#include "sensor/sensor.h"

/* The maps that user space touches. */
enum map {
    MAP_GLOBALS,
    MAP_SESSIONS,
    MAP_MEMBERS,
    MAP_IMAGES,
    MAP_LABELS,
    MAP_DNS_STATES,
    MAP_BINDINGS,
    MAP_GRANTS,
    MAP_METRICS_PORT,
    MAP_QUOTAS,
    MAP_NSCD_RELAY,
    MAP_ALERTS,
    MAP_ACTIVITY,
    MAP_SCAN_BELL,
    MAP_COUNT,
};

struct sensor {
    struct sensor_options options;
    struct sensor_info info;
    struct gap *gaps;
    int state; /* the state folder */

    int maps[MAP_COUNT];
    int request; /* the program behind struct pk_request */
    struct pk_globals *globals;
    struct pk_session *sessions;
    uint64_t task;       /* this process, as the programs know it */
    bool has_unix_hooks; /* the kernel has cgroup hooks for unix sockets */
    bool has_send_hook;  /* the kernel has a tracepoint for sends */
    /* By slot. A slot that was neither added nor adopted has null. */
    const struct compiled_policy *policies[PK_POLICIES_MAX];

    int poll; /* the epoll set behind sensor_fd() */
    int timer;
    bool attempts_unsettled; /* sensor_maintain() must try to attach their program */
    bool must_check; /* sessions may have run since the kernel's counters were last checked */
    uint64_t next_check;

    /* Each of these is private to the file of its name. */
    struct marks *marks;
    struct changes *changes;
    struct scans *scans;
    struct policy_slots *policy_slots;
    struct programs *programs;
    struct ring *rings;
};

/* Runs the request program. Returns 0 or a negative errno. */
int kernel_request(int program, struct pk_request *request);
/* Invalidates every verdict that the programs have cached. */
void epoch_advance(struct sensor *sensor);

typedef void map_visitor(const void *key, const void *value, void *context);
/* Visits each entry of a hash map once, even while the kernel changes it. */
int map_each(int map, size_t key_size, size_t value_size, map_visitor *visit, void *context);
/* The same for the map of labels. */
int map_each_label(const struct sensor *sensor, map_visitor *visit, void *context);

/* Has sensor_maintain() called whenever `fd` has one of these epoll events. */
int upkeep_on_event(struct sensor *sensor, int fd, uint32_t events);
/* Has sensor_maintain() called once, after this long. It replaces an earlier such call. */
void upkeep_after(struct sensor *sensor, uint64_t ns);
/* Has sensor_maintain() called as soon as the caller's event loop next runs. */
void upkeep_soon(struct sensor *sensor);
