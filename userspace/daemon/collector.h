/* What the parts of the collector share. One thread uses it; only sinks have their own. */
#pragma once

#include <sys/epoll.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "base/table.h"
#include "daemon/config.h"
#include "ingest/ingest.h"
#include "ipc/message.h"
#include "ipc/state.h"

struct collector;

/* A descriptor in the event loop. */
struct watch {
    int fd;
    uint32_t events;
    void (*ready)(struct collector *collector, struct watch *watch, uint32_t events);
};

/* For arrivals.c and oci.c. The times are clock_ms(). */
struct arrivals {
    uint64_t seen; /* sensor_arrivals() */
    uint64_t retry_at, patience_until, gather_at, complain_at, check_at;
    unsigned pause; /* between tries */
};

#define COMPLAINT_KINDS 6

/* Trouble of one kind that waits to be announced. */
struct complaint {
    struct buf causes;
    unsigned count;
    uint64_t last_at; /* by the wall clock; a session that began later is not concerned */
    uint64_t due, quiet_ms;
};

/* The latest announcement of one grave status. */
struct incident {
    const char *status;
    char *message;
    uint64_t time; /* by the wall clock */
};

struct collector {
    bool is_daemon;
    const struct daemon_flags *flags;
    char *cwd; /* at the start, for the flags' paths */
    struct config config;
    struct state state;
    int lock;
    char *binary;
    char *state_option; /* " --state DIR" or "", for commands that messages suggest */
    struct event_session host;
    uint64_t started_at, collected_at; /* these and the times below are clock_ms() */

    struct sensor *sensor;
    struct journal *journal;
    struct detect *detect;
    struct detect_session *own; /* for the collector's events */
    struct sink *sinks[SINKS_MAX];
    bool sink_failing[SINKS_MAX];
    bool journal_failing;
    bool state_broken; /* the folder lacks something that could not be made again */
    bool displaced;    /* another collector has the folder, and with it the kernel's state */
    struct error metrics_error; /* empty unless the port cannot be opened */

    struct rulebook *rulebooks;
    struct compiled *images;
    struct rulebook *configured; /* the configuration's policy; null without a daemon */
    struct rulebook *governing;  /* that, or what `policy apply` put in its place */

    struct session **sessions; /* oldest first, so a parent is before its children */
    size_t session_count;
    struct table by_id;
    struct client *clients;
    struct table accounts;
    struct arrivals arrivals;

    int epoll;
    struct watch listener, metrics, signals, alerts, activity, upkeep, sink_news;
    uint64_t read_at, tick_at, heartbeat_at, wake_at, kill_at, recover_at;
    uint64_t rest_until; /* of the alerts' watch */
    uint64_t gather_at;  /* the next look at the activity ring; UINT64_MAX while it is quiet */
    uint64_t blocks_paid_until; /* activity is written at once while this is near */
    bool gathered;              /* activity waits in the open block */
    bool committed;             /* the last read left no record in a ring */
    bool has_doomed;
    bool adopting;  /* some sessions are `unscanned` */
    bool unguarded; /* compat: there is no responder */
    uint64_t refused;
    struct complaint complaints[COMPLAINT_KINDS];
    struct incident *incidents;
    size_t incident_count;
    const char *stopping; /* why, once it is */
};

/* intake.c */
int intake_listen(struct collector *collector);
/* Reads the rings if it is time. */
void intake_advance(struct collector *collector);
/* Call it before each wait, which it gives the latest end of. */
uint64_t intake_prepare_wait(struct collector *collector);
/* Moves what the rings hold, and the events made here, into the journal. */
void collect(struct collector *collector);

/* loop.c */
int watch_add(struct collector *collector, struct watch *watch);
void watch_change(struct collector *collector, struct watch *watch, uint32_t events);
int loop_open(struct collector *collector, struct error *error);
int loop_listen(struct collector *collector, struct error *error);
/* Makes the control socket, in place of any earlier one. */
int loop_open_socket(struct collector *collector, struct error *error);
void loop_run(struct collector *collector);
/* For long jobs: keeps the rings and the watchdog served. No session ends in it. */
void breathe(struct collector *collector);
/* Has the loop come round again within this time. */
void wake_within(struct collector *collector, unsigned ms);

/* complaints.c: notes any enum sensor_trouble, and announces what is due, or all when stopping. */
void complain(struct collector *collector, unsigned trouble, const char *cause);

/* sinks.c */
int sinks_start(struct collector *collector, struct error *error);
void sinks_reopen(struct collector *collector);
/* Announces those that began or ceased to fail. */
void sinks_check(struct collector *collector);
void sinks_stop(struct collector *collector);

/* metrics.c */
/* Opens the port unless it is open. A failure is announced, and never stops the guarding. */
void metrics_keep_open(struct collector *collector);
void metrics_close(struct collector *collector);

/* systemd.c: sd_notify(3). It does nothing outside a service. */
void systemd_open(void);
void systemd_notify(const char *state);
