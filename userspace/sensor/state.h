/* What the files of this folder share. */
#pragma once

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "abi/control.h"
#include "base/mem.h"
#include "base/paths.h"
#include "logic/set.h"
#include "policy/scan/trail.h"
#include "sensor/sensor.h"

#define BPFFS "/sys/fs/bpf"
#define ATTEMPT_PROGRAM "on_attempt"
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* The start-up proof's. Its records are not passed on. */
#define PROOF_SLOT (PK_SESSIONS_MAX - 1)

/* It holds the longest record. */
#define SMALLEST_RING_BYTES (32U << 10)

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

struct ring {
    unsigned long *consumed;
    const unsigned long *produced;
    const char *data;
    size_t size;
    unsigned long visited;
};

/* Where a policy's patterns are looked for. */
struct view {
    struct user user;
    int root;
};

/* compat: a folder in which a new entry may need a label. */
struct watch {
    int id;
    struct pk_set nodes;
    struct strings names; /* that links lead through */
};

struct slot {
    const struct image *image; /* null unless added or adopted */
    uint64_t retired;          /* when it was removed, while the kernel still has it */
    bool emptied;              /* its image is gone, and its labels are yet to go */
    bool stale;                /* something that it names has changed since the last scan */
    uint64_t scan;             /* the first of the scans whose finds are current */
    uint32_t usual_labels;     /* how many it had when it was first offered to a second session */
    uint32_t pruned_labels;    /* how many it had after steps_prune() */
    struct view *views;
    size_t view_count;
    struct watch *watches;
    size_t watch_count;
    struct strings told; /* the gaps of its scans so far */
};

#define RECENT_MAX 4

struct recent {
    uint32_t slot;
    uint32_t labels;  /* that the slot had after the scan */
    bool may_rest;    /* those were all from this scan */
    uint64_t used_at; /* 0 in a free entry */
    uint64_t checked_at;
    struct buf request;
    struct trail trail;
    struct guard_report report;
};

struct sensor {
    struct sensor_options options;
    struct sensor_info info;
    int state; /* the state folder */

    int maps[MAP_COUNT];
    int request; /* the program behind struct pk_request */
    int *links;
    size_t link_count;
    int *programs; /* of the links, opened when first asked about */
    size_t program_count;
    int attempt_program, attempt_link;
    bool attempts_unsettled; /* sensor_maintain() is to try attaching that program, and report */
    bool judges_unix_calls;
    bool reads_directly; /* see bpf/lib/read.h */
    bool sees_unix_sends;
    bool btrfs_probed;
    struct pk_globals *globals;
    struct pk_session *sessions;
    struct ring rings[PK_RING_COUNT];
    uint64_t task;
    struct stat resolv_conf; /* the host's, when it was last read */
    int nscd_relay;          /* its listener, which its thread closes; or -1 */

    struct slot slots[PK_POLICIES_MAX];
    struct recent recent[RECENT_MAX];
    struct strings untold; /* new gaps that rescans have met */
    uint32_t next_session;
    uint32_t next_stale;
    uint64_t next_rescan;
    uint64_t next_sweep;
    uint64_t next_check;
    struct gap *gaps;

    int poll;
    int timer;
    bool ticking;
    bool unchecked;           /* sessions have run since the kernel was last asked what it missed */
    int inotify;              /* compat */
    struct ring_buffer *bell; /* lsm */
    int mounts, mounts_bell;
    int responder;
    bool responder_died; /* and the caller has yet to be told */
};

/* host.c: what this machine offers. Each error names the fix. */
int host_check(struct error *error);
int host_check_lsm(struct error *error);
/* After the kernel has refused a program: fails with the cause if the machine shows one. */
int host_explain_refusal(struct error *error);
int host_open_cgroup(struct error *error);
int host_mount_bpffs(struct error *error);
bool host_has_function(const char *name);
bool host_has_unix_hooks(void);
void host_forget(void);
void host_lsm_fix(char *out, size_t size);

/* pins.c */
char *pins_folder(const char *state);
/* Gives the engine that is pinned in this ABI version, or ENGINE_AUTO; -EPROTO for another one. */
int pins_engine(const char *pins);
char *pins_engine_folder(const char *pins, enum engine engine);
int pins_add(int fd, const char *folder, const char *name, struct error *error);
int pins_remove(const char *folder);
bool pins_have_sessions(const char *folder);

/* maps.c */
struct bpf_object;
extern const char *const map_names[MAP_COUNT];
void maps_size(const struct sensor *sensor, struct bpf_object *object);
/* Has the object use those that are pinned under `folder`. */
int maps_reuse(struct bpf_object *object, const char *folder, struct error *error);
int maps_pin(struct bpf_object *object, const char *folder, struct error *error);
/* Fills in globals and sessions, and in new maps the first settings. */
int maps_share(struct sensor *sensor, struct error *error);

/* load.c: fills in maps, request and links. `folder` is null to pin nothing. */
int engine_load(struct sensor *sensor, const char *folder, struct error *error);
/* Loads one more program, on the pinned maps, and gives its descriptor. */
int engine_load_program(struct sensor *sensor, const char *name, struct error *error);
void engine_release(struct sensor *sensor);
/* Gives 0 or a negative errno. */
int engine_request(int program, struct pk_request *request);

/* attempts.c: each attaches or detaches the program, as the sessions now need. */
int attempts_settle(struct sensor *sensor, struct error *error);
/* For a session that has started, ended or changed a policy. */
int attempts_update(struct sensor *sensor, uint32_t slot, struct error *error);

/* batch.c */
int map_each(int map, size_t key_size, size_t value_size,
             void (*visit)(const void *key, const void *value, void *context), void *context);

/* btrfs.c: call it before anything is labelled. */
void btrfs_probe(struct sensor *sensor);

/* ring.c */
int rings_open(struct sensor *sensor, struct error *error);
void rings_close(struct sensor *sensor);

/* proof.c */
int prove(struct sensor *sensor, struct error *error);

/* policies.c */
int image_upload(struct sensor *sensor, uint32_t slot, const struct image *image,
                 struct error *error);
/* Removes the labels of images that an earlier collector removed, before a slot is used again. */
void policies_clear_leftovers(struct sensor *sensor);
void policies_collect(struct sensor *sensor);
void epoch_advance(struct sensor *sensor);

/* sessions.c */
int session_start_in(struct sensor *sensor, uint32_t slot, const struct pk_session *model,
                     int socket, int root, struct error *error);

/* guard.c */
int guard_rescan(struct sensor *sensor, uint32_t slot, struct error *error);
void guard_forget(struct sensor *sensor, uint32_t slot);
/* Fails, once, with what rescans could not cover and nobody has been told of. */
int guard_take_gaps(struct sensor *sensor, struct error *error);

/* recent.c */
/* Takes the trail over. `first` says that the slot had no labels before that scan. */
void recent_keep(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                 struct trail *trail, const struct guard_report *report, bool first);
/* Whether the slot's last scan still stands for this request. If so, copies its report. */
bool recent_recall(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                   struct guard_report *report);
void recent_forget(struct sensor *sensor, uint32_t slot);

/* watch.c */
int watches_open(struct sensor *sensor, struct error *error);
void watches_close(struct sensor *sensor);
/* compat: awaits the entries of a folder that `nodes` lead to, or else the one called `name`. */
int watches_add(struct sensor *sensor, uint32_t slot, int fd, const struct pk_set *nodes,
                const char *name);
void watches_drop(struct sensor *sensor, uint32_t slot);
/* Marks as stale the policies that changes on disk concern. */
void watches_read(struct sensor *sensor);

/* marks.c: the collector's side of the responder. */
int marks_connect(struct sensor *sensor);
int marks_start(struct sensor *sensor, struct error *error);
/* Gives the running responder a new socket in the state folder. */
int marks_listen_again(struct sensor *sensor);
int marks_add(struct sensor *sensor, int fd, bool children);
void marks_remove(struct sensor *sensor, int fd);
/* Appends the kernel's description of the marks, a line each. */
int marks_list(struct sensor *sensor, size_t limit, struct buf *out);
void marks_flush(struct sensor *sensor);
/* Ends the responder of a state folder, if it has one. */
void marks_stop(int state);

/* unmark.c: removes the marks on inodes that have no label. */
void marks_sweep(struct sensor *sensor);

/* maintain.c */
int events_open(struct sensor *sensor, struct error *error);
int events_add(struct sensor *sensor, int fd, uint32_t events);
/* Starts the timer, which stops by itself when nothing is left to look after. */
void events_tick(struct sensor *sensor);

/* gaps.c */
struct gap *gaps_list(const struct sensor *sensor);
