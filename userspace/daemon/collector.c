/* Setting the collector up, and taking it down. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "daemon/announce.h"
#include "daemon/daemon.h"
#include "daemon/health.h"
#include "daemon/lobby.h"
#include "daemon/store.h"
#include "event/lift.h"
#include "ipc/link.h"
#include "sensor/metrics_port.h"

enum {
    DESCRIPTORS_WANTED = 1 << 18,
};

static size_t read_records(void *context, size_t limit,
                           void (*visit)(const struct pk_record *, void *), void *argument)
{
    return sensor_read(((struct collector *)context)->sensor, limit, visit, argument);
}

static int list_members(void *context, void (*visit)(const struct pk_member *, void *),
                        void *argument)
{
    return sensor_members(((struct collector *)context)->sensor, visit, argument);
}

static void take_event(void *context, void *owner, const struct event *event)
{
    (void)owner;
    journal_add(((struct collector *)context)->journal, event);
}

static void take_event_alike(void *context, void *owner, const struct event *event)
{
    (void)owner;
    journal_add_alike(((struct collector *)context)->journal, event);
}

static void take_notice(void *context, void *owner, const char *line)
{
    if (owner)
        session_notice(context, owner, line);
}

static void act_on_record(void *context, void *owner, const struct pk_record *record)
{
    struct collector *collector = context;

    (void)owner;
    if (record->flags & PK_FLAG_DESTROY)
        sensor_destroy_socket(collector->sensor, record);
    if (record->type == PK_TASK_LIMIT && sensor_info(collector->sensor)->engine == ENGINE_COMPAT)
        collector->has_doomed = true;
}

static struct text first_line(struct collector *collector, const char *path)
{
    AUTO_BUF struct buf text = {0};

    read_file(AT_FDCWD, path, 256, &text);
    return text_of(
        config_own(&collector->config, xmemdup(text.data, strcspn(buf_string(&text), "\n"))));
}

static void describe_host(struct collector *collector)
{
    struct utsname names = {0};

    uname(&names);
    collector->host = (struct event_session){
        .id = session_id_random(),
        .host = true,
        .boot_id = first_line(collector, "/proc/sys/kernel/random/boot_id"),
        .machine_id = first_line(collector, "/etc/machine-id"),
        .hostname = text_of(config_own(&collector->config, xstrdup(names.nodename)))};
    collector->binary = realpath("/proc/self/exe", NULL);
    collector->state_option =
        state_option_for(collector->state.path, collector->flags->default_state);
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
    struct collector *collector = context;
    const struct session *session = session_find(collector, id);

    if (collector->detect)
        detect_count_unstored(collector->detect, session ? session->detect : NULL, count);
}

static int open_journal(struct collector *collector, struct error *error)
{
    struct journal_options options;

    store_share_retention(collector);
    options = collector->config.journal;
    /* By the working folder, so that renaming a folder above it cannot redirect root's writes. */
    options.state = ".";
    options.host = &collector->host;
    options.lost = count_unstored;
    options.context = collector;
    return journal_open(&options, &collector->journal, error);
}

static void open_detect(struct collector *collector)
{
    collector->detect = detect_new(&(struct detect_host){.context = collector,
                                                         .read = read_records,
                                                         .members = list_members,
                                                         .event = take_event,
                                                         .event_alike = take_event_alike,
                                                         .notice = take_notice,
                                                         .act = act_on_record,
                                                         .state_option = collector->state_option});
    collector->own = detect_session_open(
        collector->detect, &(struct detect_session_spec){.session = &collector->host});
}

static void announce_start(struct collector *collector)
{
    const char *unproved = sensor_info(collector->sensor)->unproved;
    AUTO_FIELDS struct fields fields = {0};

    fields_add_bool(&fields, "daemon", collector->is_daemon);
    fields_add_number(&fields, "pid", (uint64_t)getpid());
    fields_add_bool(&fields, "adopted", sensor_info(collector->sensor)->adopted);
    fields_add_engine(&fields, collector, NULL);
    announce(collector, NULL, EVENT_START, SEVERITY_INFO, &fields, "Collector started");
    if (*unproved)
        announce_status(collector, NULL, SEVERITY_HIGH, "unproved",
                        "the kernel's programs were adopted without proof that they deny: %s",
                        unproved);
}

/* The caller has loaded the configuration, opened the state folder and taken its lock. */
static int start(struct collector *collector, struct error *error)
{
    const struct config *config = &collector->config;
    struct sensor_options sensor = {.state = collector->state.path,
                                    .engine = config->engine,
                                    .ring_bytes = config->ring_bytes,
                                    .scale = (uint32_t)config->table_scale};
    int r;

    if (fchdir(collector->state.fd) < 0)
        return error_errno(error, errno, "cannot enter %s", collector->state.path);
    prepare_process();
    describe_host(collector);
    if ((r = loop_open(collector, error)) < 0 ||
        (r = sensor_open(&sensor, &collector->sensor, error)) < 0 ||
        (r = open_journal(collector, error)) < 0 || (r = sinks_start(collector, error)) < 0)
        return r;
    open_detect(collector);
    announce_start(collector);
    adopt_sessions(collector);
    if ((r = lobbies_attend(collector, error)) < 0 ||
        (collector->is_daemon && ((r = governing_load(collector, config, error)) < 0 ||
                                  (r = lobbies_configure(collector, config, error)) < 0)))
        return r;
    /* A daemon that was killed has left its port in the kernel. */
    sensor_guard_metrics(collector->sensor, -1);
    metrics_keep_open(collector);
    collector->started_at = clock_ms();
    collector->heartbeat_at = collector->started_at + 1000 * config->heartbeat_seconds;
    return loop_listen(collector, error);
}

static void announce_stop(struct collector *collector)
{
    AUTO_FIELDS struct fields fields = {0};

    complain(collector, 0, NULL);
    sessions_flush(collector);
    fields_add_string(&fields, "reason", collector->stopping ?: "it could not start");
    fields_add_number(&fields, "sessions", collector->session_count);
    fields_add_counters(&fields, detect_counters(collector->detect));
    announce(collector, NULL, EVENT_STOP,
             collector->session_count ? SEVERITY_MEDIUM : SEVERITY_INFO, &fields,
             collector->session_count
                 ? "Collector stopped; its sessions stay confined, and their events wait"
                 : "Collector stopped");
    sessions_flush(collector);
}

static bool kernel_has_sessions(struct collector *collector)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        if (sensor_session(collector->sensor, slot)->id)
            return true;
    }
    return false;
}

static void close_sensor(struct collector *collector)
{
    bool needed = collector->displaced || kernel_has_sessions(collector);
    struct error error;

    sensor_close(collector->sensor);
    if (!needed && sensor_unload(collector->state.path, &error) < 0)
        say("%s", error.message);
}

static void stop(struct collector *collector)
{
    if (collector->listener.fd >= 0 && !collector->displaced)
        unlinkat(collector->state.fd, CONTROL_SOCKET, 0);
    close_fd(&collector->listener.fd);
    metrics_close(collector);
    if (collector->detect) {
        lobbies_leave(collector);
        announce_stop(collector);
    }
    if (collector->journal) {
        journal_checkpoint(collector->journal, NULL);
        sinks_stop(collector);
        journal_close(collector->journal);
    }
    while (collector->session_count)
        session_free(collector, collector->sessions[collector->session_count - 1]);
    if (collector->detect)
        detect_free(collector->detect);
    if (collector->sensor)
        close_sensor(collector);
    layers_free(collector);
    state_close(&collector->state);
    close_fd(&collector->lock);
    clients_free(collector);
    health_forget_incidents(collector);
    config_free(&collector->config);
}

/* Static, since threads that are stuck in a write or a close may outlive main(). */
static struct collector *the_collector(const struct daemon_flags *flags, bool is_daemon)
{
    static struct collector collector = {.lock = -1, .listener.fd = -1, .metrics.fd = -1};

    collector.flags = flags;
    collector.is_daemon = is_daemon;
    collector.cwd = realpath(".", NULL) ?: xstrdup("/");
    return &collector;
}

/* A mistake in the files must not cost a running collector its place. */
static int prepare_daemon(struct collector *collector, struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    struct config *config = &collector->config;
    int r;

    if ((r = config_load(collector->flags, collector->cwd, config, error)) < 0 ||
        (r = config_load_policy(config, &policy, error)) < 0 ||
        (r = config_check_watches(config, error)) < 0)
        return r;
    if (geteuid() != 0)
        return error_set(error, EPERM, "the daemon must run as root");
    r = state_open(config->state ?: collector->flags->default_state, &collector->state, error);
    if (r < 0)
        return r;
    collector->lock = link_take_over(&collector->state, false, error);
    return MIN_OF(collector->lock, 0);
}

int daemon_main(const struct daemon_flags *flags)
{
    struct collector *collector = the_collector(flags, true);
    const struct sensor_info *info;
    struct error error;

    systemd_open();
    if (prepare_daemon(collector, &error) < 0 || start(collector, &error) < 0) {
        say("%s", error.message);
        stop(collector);
        return EXIT_PICKET_FAILED;
    }
    info = sensor_info(collector->sensor);
    if (*info->fallback)
        say("using the weaker compat engine ('picket doctor' lists its gaps): %s", info->fallback);
    say("ready on %s: engine %s, policy '%s', %zu sessions adopted", collector->state.path,
        engine_name(info->engine), collector->governing->policy->name, collector->session_count);
    systemd_notify("READY=1");
    loop_run(collector);
    systemd_notify("STOPPING=1");
    say("stopping (%s); %zu sessions stay confined", collector->stopping, collector->session_count);
    stop(collector);
    return collector->displaced ? EXIT_PICKET_FAILED : 0;
}

int collector_main(const struct daemon_flags *flags)
{
    struct collector *collector = the_collector(flags, false);
    AUTO_BUF struct buf greeting = {0};
    struct client *spawner;
    struct error error;

    if (fcntl(COLLECTOR_LINK_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(COLLECTOR_LOCK_FD, F_SETFD, FD_CLOEXEC) < 0) {
        say("only 'picket run' starts this");
        return EXIT_PICKET_FAILED;
    }
    prctl(PR_SET_NAME, "picket");
    collector->lock = COLLECTOR_LOCK_FD;
    if (config_load(flags, collector->cwd, &collector->config, &error) < 0 ||
        state_open(flags->state, &collector->state, &error) < 0 || start(collector, &error) < 0) {
        stop(collector);
        message_begin(&greeting, MESSAGE_ERROR);
        message_put_string(&greeting, TAG_TEXT, error.message);
        write_all(COLLECTOR_LINK_FD, greeting.data, greeting.size);
        return EXIT_PICKET_FAILED;
    }
    spawner = client_add(collector, COLLECTOR_LINK_FD, request_serve);
    message_begin(&greeting, MESSAGE_DONE);
    if (spawner)
        client_send(collector, spawner, &greeting);
    loop_run(collector);
    stop(collector);
    return 0;
}
