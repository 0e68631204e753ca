#include "daemon/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "daemon/config/watches.h"
#include "daemon/control/dispatch.h"
#include "daemon/control/metrics.h"
#include "daemon/control/repair.h"
#include "daemon/control/sinks.h"
#include "daemon/main_loop.h"
#include "daemon/reload.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/adopt.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/lifecycle.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/session.h"
#include "daemon/sessions/store.h"
#include "daemon/watch/pending.h"
#include "daemon/watch/watches.h"
#include "event/lift.h"
#include "ipc/link.h"
#include "sensor/attach.h"
#include "sensor/destroy.h"
#include "sensor/engine/open.h"
#include "sensor/engine/ring.h"
#include "sensor/engine/sessions.h"
#include "sensor/metrics_port.h"

enum {
    DESCRIPTORS_WANTED = 1 << 18,
    /* How long the start waits for adopted sessions, and the stop for halted tasks. */
    PATIENCE_MS = 2000,
    TURN_MS = 10,
};

static size_t read_records(void *context, size_t limit,
                           void (*visit)(const struct pk_record *, void *), void *argument)
{
    (void)context;
    return sensor_read(collector.sensor, limit, visit, argument);
}

static int list_members(void *context, void (*visit)(const struct pk_member *, void *),
                        void *argument)
{
    (void)context;
    return sensor_members(collector.sensor, visit, argument);
}

static void take_event(void *context, void *owner, const struct event *event)
{
    (void)context, (void)owner;
    journal_add(collector.journal, event);
}

static void take_notice(void *context, void *owner, const char *line)
{
    (void)context;
    if (owner)
        session_notice(owner, line);
}

static void act_on_record(void *context, void *owner, const struct pk_record *record)
{
    (void)context, (void)owner;
    if (record->flags & PK_FLAG_DESTROY)
        sensor_destroy_socket(collector.sensor, record);
    if (record->type == PK_TASK_LIMIT && sensor_info(collector.sensor)->engine == ENGINE_COMPAT)
        kills_expect();
}

static struct text first_line(const char *path)
{
    AUTO_BUF struct buf text = {0};

    read_file(AT_FDCWD, path, 256, &text);
    return text_of(
        config_own(&collector.config, xmemdup(text.data, strcspn(buf_string(&text), "\n"))));
}

static void describe_host(void)
{
    struct utsname names = {0};

    uname(&names);
    collector.host = (struct event_session){
        .id = session_id_random(),
        .host = true,
        .boot_id = first_line("/proc/sys/kernel/random/boot_id"),
        .machine_id = first_line("/etc/machine-id"),
        .hostname = text_of(config_own(&collector.config, xstrdup(names.nodename)))};
    collector.binary = realpath("/proc/self/exe", NULL);
    collector.state_option = state_option_for(collector.state.path, collector.flags->default_state);
}

static void prepare_process(void)
{
    struct rlimit limit;

    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max >= DESCRIPTORS_WANTED ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED}) < 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void count_unstored(void *context, uint64_t id, uint64_t count)
{
    const struct session *session = session_find(id);

    (void)context;
    if (collector.ingest)
        ingest_count_unstored(collector.ingest, session ? session->ingest : NULL, count);
}

static int open_journal(struct error *error)
{
    struct journal_options options;

    store_share_retention();
    options = collector.config.journal;
    /* The path is relative, so that renaming a folder above it cannot redirect root's writes. */
    options.state = ".";
    options.host = &collector.host;
    options.lost = count_unstored;
    return journal_open(&options, &collector.journal, error);
}

static void open_detect(void)
{
    collector.ingest = ingest_new(&(struct ingest_host){.read = read_records,
                                                        .members = list_members,
                                                        .event = take_event,
                                                        .notice = take_notice,
                                                        .act = act_on_record,
                                                        .state_option = collector.state_option});
    collector.own = ingest_session_open(collector.ingest,
                                        &(struct ingest_session_spec){.session = &collector.host});
}

static void announce_start(void)
{
    const char *unproved = sensor_info(collector.sensor)->unproved;
    AUTO_FIELDS struct fields fields = {0};

    fields_add_bool(&fields, FIELD_DAEMON, collector.is_daemon);
    fields_add_number(&fields, FIELD_PID, (uint64_t)getpid());
    fields_add_bool(&fields, FIELD_ADOPTED, sensor_info(collector.sensor)->adopted);
    fields_add_engine(&fields, NULL);
    announce(NULL, EVENT_START, SEVERITY_INFO, &fields, "Collector started");
    if (*unproved)
        announce_status(NULL, SEVERITY_HIGH, "unproved",
                        "the kernel's programs were adopted without proof that they deny: %s",
                        unproved);
}

static int take_over_sessions(struct error *error)
{
    uint64_t deadline;
    int r;

    adopt_sessions();
    if ((r = main_loop_listen(error)) < 0)
        return r;
    deadline = clock_ms() + PATIENCE_MS;
    for (adopt_advance(); !adopt_is_finished() && clock_ms() < deadline;)
        main_loop_turn(TURN_MS);
    for (struct session *session = session_first(); session; session = session->next)
        grants_expire(session);
    if ((r = watches_resume(error)) < 0 || !collector.is_daemon)
        return r;
    while ((r = reload_first(error)) == WAITING)
        main_loop_turn(TURN_MS);
    return r;
}

/* The caller has loaded the configuration, opened the state folder and taken its lock. */
static int start(struct error *error)
{
    const struct config *config = &collector.config;
    struct sensor_options sensor = {.state = collector.state.path,
                                    .engine = config->engine,
                                    .ring_bytes = config->ring_bytes,
                                    .scale = (uint32_t)config->table_scale};
    int r;

    if (fchdir(collector.state.fd) < 0)
        return error_errno(error, errno, "cannot enter %s", collector.state.path);
    prepare_process();
    describe_host();
    if ((r = main_loop_open(error)) < 0 ||
        (r = sensor_open(&sensor, &collector.sensor, error)) < 0 || (r = open_journal(error)) < 0 ||
        (r = sinks_start(error)) < 0)
        return r;
    open_detect();
    announce_start();
    if ((r = take_over_sessions(error)) < 0)
        return r;
    /* A daemon that was killed has left its port in the kernel. */
    sensor_guard_metrics(collector.sensor, -1);
    metrics_keep_open();
    collector.started_at = clock_ms();
    return control_listen(error);
}

static void announce_stop(void)
{
    AUTO_FIELDS struct fields fields = {0};

    warnings_add(0, NULL);
    sessions_flush();
    fields_add_string(&fields, FIELD_REASON, collector.stopping ?: "it could not start");
    fields_add_number(&fields, FIELD_SESSIONS, session_count());
    fields_add_counters(&fields, ingest_counters(collector.ingest));
    announce(NULL, EVENT_STOP, session_count() ? SEVERITY_MEDIUM : SEVERITY_INFO, &fields,
             session_count()
                 ? "Collector stopped; its sessions stay confined, and their events wait"
                 : "Collector stopped");
    sessions_flush();
}

static bool kernel_has_sessions(void)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        if (sensor_session(collector.sensor, slot)->id)
            return true;
    }
    return false;
}

static void close_sensor(void)
{
    bool needed = repair_is_displaced() || kernel_has_sessions();
    struct error error;

    sensor_close(collector.sensor);
    if (!needed && sensor_unload(collector.state.path, &error) < 0)
        say("%s", error.message);
}

/* The kernel halts no more tasks for this collector, and those that it has halted are woken. */
static void leave_watches(void)
{
    uint64_t deadline = clock_ms() + PATIENCE_MS;

    sensor_watching_end(collector.sensor);
    for (pending_settle(); pending_is_busy(0) && clock_ms() < deadline; pending_settle())
        main_loop_turn(TURN_MS);
    pending_cancel();
}

static void stop(void)
{
    control_close(!repair_is_displaced());
    metrics_close();
    clients_cancel();
    reload_cancel();
    if (collector.ingest) {
        leave_watches();
        announce_stop();
    }
    if (collector.journal) {
        journal_checkpoint(collector.journal, NULL);
        sinks_stop();
        journal_close(collector.journal);
    }
    while (session_first()) {
        struct session *leaf = session_first();

        while (leaf->children)
            leaf = leaf->next;
        session_free(leaf);
    }
    if (collector.ingest)
        ingest_free(collector.ingest);
    if (collector.sensor)
        close_sensor();
    workers_stop();
    state_close(&collector.state);
    close_fd(&collector.lock);
    clients_free();
    config_free(&collector.config);
}

/* The files are checked first, so that a mistake in them does not displace a running collector. */
static int prepare_daemon(struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    struct config *config = &collector.config;
    int r;

    if ((r = config_load(collector.flags, collector.cwd, config, error)) < 0 ||
        (r = config_load_policy(config, &policy, error)) < 0 ||
        (r = config_check_watches(config, error)) < 0)
        return r;
    if (geteuid() != 0)
        return error_set(error, EPERM, "the daemon must run as root");
    r = state_open(config->state ?: collector.flags->default_state, &collector.state, error);
    if (r < 0)
        return r;
    collector.lock = link_take_over(&collector.state, false, error);
    return MIN_OF(collector.lock, 0);
}

int daemon_main(const struct daemon_flags *flags)
{
    const struct sensor_info *info;
    struct error error;

    collector.flags = flags;
    collector.cwd = realpath(".", NULL) ?: xstrdup("/");
    collector.is_daemon = true;
    systemd_open();
    if (prepare_daemon(&error) < 0 || start(&error) < 0) {
        say("%s", error.message);
        stop();
        return EXIT_PICKET_FAILED;
    }
    info = sensor_info(collector.sensor);
    if (*info->fallback)
        say("using the weaker compat engine ('picket doctor' lists its gaps): %s", info->fallback);
    say("ready on %s: engine %s, policy '%s', %zu sessions adopted", collector.state.path,
        engine_name(info->engine), admin_policy()->policy->name, session_count());
    systemd_notify("READY=1");
    main_loop_run();
    systemd_notify("STOPPING=1");
    say("stopping (%s); %zu sessions stay confined", collector.stopping, session_count());
    stop();
    return repair_is_displaced() ? EXIT_PICKET_FAILED : 0;
}

int collector_main(const struct daemon_flags *flags)
{
    AUTO_BUF struct buf greeting = {0};
    struct client *spawner;
    struct error error;

    if (fcntl(COLLECTOR_LINK_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(COLLECTOR_LOCK_FD, F_SETFD, FD_CLOEXEC) < 0) {
        say("only 'picket run' starts this");
        return EXIT_PICKET_FAILED;
    }
    collector.flags = flags;
    collector.cwd = realpath(".", NULL) ?: xstrdup("/");
    prctl(PR_SET_NAME, "picket");
    collector.lock = COLLECTOR_LOCK_FD;
    if (config_load(collector.flags, collector.cwd, &collector.config, &error) < 0 ||
        state_open(flags->state, &collector.state, &error) < 0 || start(&error) < 0) {
        stop();
        message_begin(&greeting, MESSAGE_ERROR);
        message_put_string(&greeting, TAG_TEXT, error.message);
        write_all(COLLECTOR_LINK_FD, greeting.data, greeting.size);
        return EXIT_PICKET_FAILED;
    }
    spawner = control_add_client(COLLECTOR_LINK_FD);
    message_begin(&greeting, MESSAGE_DONE);
    if (spawner)
        client_send(spawner, &greeting);
    main_loop_run();
    stop();
    return 0;
}
