/* From a lobby to a session: one for each cgroup that a watch's pattern matches. */
#include <signal.h>
#include <sys/pidfd.h>

#include "container/identify.h"
#include "daemon/admit.h"
#include "daemon/lobby.h"
#include "daemon/members.h"
#include "daemon/start.h"
#include "daemon/surroundings.h"
#include "sensor/arrivals.h"

enum {
    SOON_MS = 2,
    RETRY_MS = 1000,
    QUIET_MS = 60000,
    STOP_PATIENCE_MS = 2000,
    GATHER_PASSES = 2,
};

/* The processes in a lobby that came by one anchor, oldest first. */
struct party {
    struct session *lobby;
    uint64_t anchor;
    struct process *processes;
    size_t count;
    bool ran; /* some of them did so before now */
};

static void party_free(struct party *party)
{
    while (party->count)
        process_close(&party->processes[--party->count]);
    free(take_ptr(party->processes));
}

static bool is_in_party(const struct pk_member *member, const void *context)
{
    const struct party *party = context;

    return member->pid && member->session == party->lobby->id && member->anchor == party->anchor;
}

static void party_find(struct collector *collector, struct party *party)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(collector->sensor, is_in_party, party, &members, NULL);

    party_free(party);
    for (int i = 0; i < count; i++) {
        AUTO_PROCESS(process);
        /* A process whose first thread has exited is known by another. */
        bool is_last_hope = i + 1 == count && !party->count;

        party->ran |= (members[i].flags & PK_MEMBER_RAN) && members[i].tid == members[i].pid;
        if ((members[i].tid != members[i].pid && !members[i].halt && !is_last_hope) ||
            process_open(collector->sensor, members[i].tid, &process) < 0)
            continue;
        process.is_halted = members[i].halt;
        *ARRAY_PUSH(party->processes, party->count) = process;
        process.folder = -1;
    }
    if (party->count)
        qsort(party->processes, party->count, sizeof(struct process), processes_by_age);
}

/* The path of the party's cgroup; for a namespace, or after a move, that of its first process's. */
static int party_cgroup(struct collector *collector, const struct party *party, char **out)
{
    AUTO_WHEREABOUTS struct whereabouts where = {0};
    const char *end;

    /* This also shows that the number was not reused before the folder was opened. */
    if (sensor_locate(collector->sensor, party->processes[0].folder, &where) < 0 ||
        where.session != party->lobby->id)
        return -ESRCH;
    end = buf_string(&where.path);
    for (unsigned depth = 1; depth <= where.depth && where.cgroups[depth - 1] != party->anchor;
         depth++)
        end += 1 + strcspn(end + 1, "/");
    *out = where.depth ? xmemdup(where.path.data, (size_t)(end - where.path.data)) : xstrdup("/");
    return 0;
}

static bool is_chosen(const struct session *lobby, const char *cgroup,
                      const struct container *container)
{
    struct text pod;

    if (session_anchor(lobby))
        return true;
    if (container_classify(cgroup) == CGROUP_MONITOR)
        return false;
    for (size_t at = 0; message_next(&lobby->facts, TAG_POD, &at, &pod);) {
        if (pod_matches(&container->workload, pod.data))
            return true;
    }
    return !message_string(&lobby->facts, TAG_POD);
}

static int spare(struct collector *collector, struct party *party, struct error *error)
{
    int r = sensor_bind(collector->sensor, party->anchor, party->lobby->slot, true, error);

    party_find(collector, party);
    sensor_release(collector->sensor, party->lobby->slot, party->anchor);
    /* One that was running may have been stopped since. */
    for (const struct process *at = party->processes; at < party->processes + party->count; at++) {
        if (at->is_halted || !at->is_stopped)
            pidfd_send_signal(at->folder, SIGCONT, NULL, 0);
    }
    return r;
}

static void put_provenance(struct buf *facts, const struct party *party, const char *cgroup,
                           const struct container *container)
{
    const struct session *lobby = party->lobby;
    struct text told = message_text(&lobby->facts, TAG_WORKLOAD);
    AUTO_BUF struct buf workload = {0};

    message_begin(facts, MESSAGE_SAVED_SESSION);
    message_put_number(facts, TAG_ORIGIN, session_anchor(lobby) ? ORIGIN_HOOK : ORIGIN_CGROUP);
    message_put_number(facts, TAG_WATCH, session_anchor(lobby) ? 0 : lobby->id);
    message_put_number(facts, TAG_ANCHOR, party->anchor);
    message_put_string(facts, TAG_CGROUP, cgroup);
    message_put_number(facts, TAG_PARTIAL, party->ran);
    message_put_number(facts, TAG_CALLER, lobby->caller);
    /* A rootless container may run as any of its user's subordinate ids. */
    if (lobby->caller) {
        message_put_number(facts, TAG_UID, lobby->user.uid);
        message_put_number(facts, TAG_GID, lobby->user.gid);
    }
    if (told.size)
        buf_append(&workload, told.data, told.size);
    else
        workload_pack(&workload, &container->workload);
    message_put(facts, TAG_WORKLOAD, workload.data, workload.size);
}

static int found_session(struct collector *collector, struct party *party, const char *cgroup,
                         const struct container *container, struct session **out,
                         struct error *error)
{
    const struct session *lobby = party->lobby;
    CLEANUP(guard_report_free) struct guard_report report = {0};
    AUTO_BUF struct buf facts = {0};
    struct session *session;
    struct message view;
    int r;

    put_provenance(&facts, party, cgroup, container);
    r = surroundings_put(collector, party->processes, session_policy(lobby)->book->policy, &facts,
                         error);
    if (r < 0)
        return r;
    view = message_view(&facts);
    session = session_new(&view, NULL);
    session->root = r;
    for (; session->layer_count < lobby->layer_count; session->layer_count++) {
        const struct layer *layer = &lobby->layers[session->layer_count];

        session->layers[session->layer_count] = (struct layer){.book = rulebook_share(layer->book),
                                                               .mode = layer->mode,
                                                               .governing = layer->governing};
    }
    if (container->opaque && !container->opaque_claimed)
        admit_sandbox(session, container->opaque, &report);
    r = start_empty(collector, session, lobby->live->record, PK_LOBBY_NONE,
                    party->processes[0].folder, &report, error);
    if (r < 0) {
        start_abandon(collector, session);
        return r;
    }
    start_publish(collector, session, &report);
    detect_opaque(session->detect, container->opaque);
    *out = session;
    return 0;
}

/* Leaves `*out` null if the party is not to have a session. */
static int choose_session(struct collector *collector, struct party *party, struct session **out,
                          struct error *error)
{
    struct session *bound = session_find(collector, sensor_bound(collector->sensor, party->anchor));
    AUTO_CONTAINER struct container container = {0};
    AUTO_FREE char *cgroup = NULL;
    int r;

    if (bound && !bound->live->lobby && bound->phase == PHASE_RUNNING && session_tasks(bound)) {
        *out = bound;
        return 0;
    }
    if ((r = party_cgroup(collector, party, &cgroup)) < 0)
        return r;
    if (!session_anchor(party->lobby))
        container_from_cgroup(&container, host_root_of(collector), cgroup);
    if (!is_chosen(party->lobby, cgroup, &container))
        return spare(collector, party, error);
    r = found_session(collector, party, cgroup, &container, out, error);
    if (r < 0)
        error_prefix(error, "%.300s", cgroup);
    return r;
}

/* The binding comes after the members, since a session that has none takes no newcomer. */
static int move_in(struct collector *collector, struct party *party, struct session *session,
                   struct error *error)
{
    int r;

    party_find(collector, party);
    if (party->ran && __atomic_load_n(&party->lobby->live->exposed, __ATOMIC_RELAXED))
        __atomic_store_n(&session->live->exposed, 1, __ATOMIC_RELAXED);
    sensor_move(collector->sensor, party->lobby->slot, party->anchor, session->slot);
    for (struct process *at = party->processes; at < party->processes + party->count; at++) {
        if (!at->is_halted)
            process_describe(collector, at, session);
    }
    r = sensor_bind(collector->sensor, party->anchor, session->slot, false, error);
    if (r == 0 && session_anchor(party->lobby))
        lobby_close(collector, party->lobby);
    return r;
}

static bool is_halted_in_party(const struct pk_member *member, const void *party)
{
    return member->halt && is_in_party(member, party);
}

static void turn_away(struct collector *collector, const struct party *party, const char *why)
{
    bool kills = false;
    struct error error;

    for (size_t i = 0; i < party->count; i++)
        kills |= party->processes[i].is_halted;
    if (members_kill(collector->sensor, is_halted_in_party, party, &error) < 0) {
        complain(collector, SENSOR_KILL_FAILED, error.message);
        kills = false;
    }
    if (!kills && clock_ms() < collector->arrivals.complain_at)
        return;
    collector->arrivals.complain_at = clock_ms() + QUIET_MS;
    announce_status(collector, NULL, SEVERITY_HIGH, "not_attached", "no session for %s; %s", why,
                    kills ? "the process was killed before it ran"
                          : "its processes stay confined in the watch's own session");
}

/* Gives whether it is worth trying again at once. */
static bool settle_party(struct collector *collector, struct session *lobby, uint64_t anchor)
{
    CLEANUP(party_free) struct party party = {.lobby = lobby, .anchor = anchor};
    struct session *session = NULL;
    struct error error = {""};
    int r;

    party_find(collector, &party);
    r = party.count ? choose_session(collector, &party, &session, &error) : -ESRCH;
    if (session)
        r = move_in(collector, &party, session, &error);
    if (r < 0 && r != -ESRCH)
        turn_away(collector, &party, error.message);
    return r == 0 || r == -ESRCH;
}

static bool is_in_lobby(const struct pk_member *member, const void *collector)
{
    const struct session *session = session_find(collector, member->session);

    return member->pid && session && session->live->lobby;
}

static bool settle_lobbies(struct collector *collector)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(collector->sensor, is_in_lobby, collector, &members, NULL);
    CLEANUP(table_free) struct table done = {0};
    bool again = false;

    for (int i = 0; i < count; i++) {
        struct session *lobby = session_find(collector, members[i].session);

        if (lobby->killed || table_put(&done, members[i].anchor ^ lobby->id, lobby))
            continue;
        again |= settle_party(collector, lobby, members[i].anchor);
        breathe(collector);
    }
    return again;
}

static bool is_halted(const struct pk_member *member, const void *collector)
{
    return member->halt && !is_in_lobby(member, collector);
}

/* Gives whether some are left. The signal that stops a task can come after the news of it. */
static bool wake_halted(struct collector *collector)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(collector->sensor, is_halted, collector, &members, NULL);
    uint64_t *patience = &collector->arrivals.patience_until;
    bool waiting = count < 0;

    for (int i = 0; i < count; i++) {
        const struct session *session = session_find(collector, members[i].session);
        AUTO_PROCESS(process);

        if (!session || process_open(collector->sensor, members[i].tid, &process) < 0)
            continue;
        if (!process.is_stopped && (!*patience || clock_ms() < *patience)) {
            waiting = true;
            continue;
        }
        process.is_halted = true;
        process_describe(collector, &process, session);
        sensor_resume(collector->sensor, process.folder);
    }
    *patience = !waiting ? 0 : *patience ?: clock_ms() + STOP_PATIENCE_MS;
    return waiting;
}

static int join_by_cgroup(int folder, void *sensor)
{
    sensor_join(sensor, folder, 0, PK_JOIN_BY_CGROUP);
    return 0;
}

/* The second pass finds the threads that a listing skips while others exit. */
void arrivals_gather(struct collector *collector)
{
    sensor_gather(collector->sensor, PK_GATHER_CGROUPS, 0, 0);
    for (int pass = 0; pass < GATHER_PASSES; pass++) {
        AUTO_FREE uint32_t *pids = NULL;
        size_t count = processes_list(&pids);

        for (size_t i = 0; i < count; i++) {
            AUTO_PROCESS(process);

            if (process_find(pids[i], &process) == 0)
                process_each_thread(&process, join_by_cgroup, collector->sensor);
            breathe(collector);
        }
    }
    sensor_gather(collector->sensor, PK_GATHER_NONE, 0, 0);
    /* The kernel's count does not go up for these. */
    collector->arrivals.seen--;
}

static void note_missed(struct collector *collector)
{
    struct arrivals *arrivals = &collector->arrivals;
    bool is_news = !arrivals->gather_at;

    if (sensor_take_missed(collector->sensor)) {
        arrivals->gather_at = arrivals->gather_at ?: clock_ms() + RETRY_MS;
        if (is_news && clock_ms() >= arrivals->complain_at) {
            arrivals->complain_at = clock_ms() + QUIET_MS;
            announce_status(collector, NULL, SEVERITY_HIGH, "not_attached",
                            "a task found no room in a session: it was killed, or if another "
                            "process moved it, it is not confined until there is room");
        }
    } else if (arrivals->gather_at && clock_ms() >= arrivals->gather_at) {
        arrivals->gather_at = 0;
        arrivals_gather(collector);
    }
}

static bool has_waiting(const struct collector *collector)
{
    for (size_t i = 0; i < collector->session_count; i++) {
        if (collector->sessions[i]->live->lobby && session_tasks(collector->sessions[i]))
            return true;
    }
    return false;
}

void arrivals_settle(struct collector *collector)
{
    struct arrivals *arrivals = &collector->arrivals;
    uint64_t news;
    bool again;

    note_missed(collector);
    news = sensor_arrivals(collector->sensor);
    /* Without the responder no file can be marked, so those that are stopped stay so. */
    if (collector->unguarded ||
        (news == arrivals->seen && (clock_ms() < arrivals->retry_at ||
                                    !(arrivals->patience_until || has_waiting(collector)))))
        return;
    arrivals->pause = news == arrivals->seen ? MIN_OF(2 * arrivals->pause, RETRY_MS) : SOON_MS;
    arrivals->seen = news;
    again = settle_lobbies(collector) && has_waiting(collector);
    again |= wake_halted(collector);
    arrivals->retry_at = clock_ms() + (again ? arrivals->pause : RETRY_MS);
    if (again)
        wake_within(collector, arrivals->pause);
}
