/*
 * Taking over from an earlier collector. The kernel says which sessions live, their files say what
 * they are, and the journal says how far their record has come.
 */
#include <fcntl.h>

#include "daemon/announce.h"
#include "daemon/members.h"
#include "daemon/store.h"
#include "journal/reader.h"
#include "sensor/grants.h"

enum {
    LAUNCHER_GRACE_MS = 30000,
    FILTERED_PASSES_MAX = 8,
    EAGER_MS = 2000,
};

/* How far the clock may have been set back during a session, for it still to be replayed whole. */
#define CLOCK_SLACK_NS (7 * 86400 * NS_PER_SECOND)

/* Borrows from `bytes`. A session that the kernel alone knows has an empty `file`. */
struct saved {
    struct buf bytes;
    struct message file, facts;
    uint32_t slot;
    bool in_kernel;
};

static bool find_slot(struct collector *collector, uint64_t id, uint32_t *slot)
{
    for (*slot = 0; *slot < PK_SESSIONS_MAX; ++*slot) {
        if (sensor_session(collector->sensor, *slot)->id == id)
            return true;
    }
    return false;
}

static void invent_facts(struct collector *collector, uint64_t id, struct saved *saved)
{
    const struct pk_session *live = sensor_session(collector->sensor, saved->slot);

    message_begin(&saved->bytes, MESSAGE_SAVED_SESSION);
    message_put_number(&saved->bytes, TAG_SESSION, id);
    message_put_string(&saved->bytes, TAG_BOOT, collector->host.boot_id.data);
    if (live->parent_slot != saved->slot && live->parent_slot < PK_SESSIONS_MAX)
        message_put_number(&saved->bytes, TAG_PARENT,
                           sensor_session(collector->sensor, live->parent_slot)->id);
    saved->facts = message_view(&saved->bytes);
    saved->file = (struct message){0};
}

static bool load(struct collector *collector, uint64_t id, struct saved *saved)
{
    char name[SESSION_ID_SIZE];
    AUTO_FREE char *path = xasprintf(SESSIONS_FOLDER "/%s", session_id_format(id, name));
    struct error error = {"its file is damaged"};

    saved->in_kernel = find_slot(collector, id, &saved->slot);
    if (store_read(collector, path, MESSAGE_SAVED_SESSION, &saved->bytes, &saved->file, &error) ==
            0 &&
        message_parse(message_text(&saved->file, TAG_FACTS), &saved->facts, NULL) > 0 &&
        message_number(&saved->facts, TAG_SESSION, 0) == id)
        return true;
    announce_status(collector, NULL, SEVERITY_MEDIUM, "session_unknown",
                    "the details of session %s are lost%s: %s", name,
                    saved->in_kernel ? ", but it stays confined and recorded" : "", error.message);
    unlinkat(collector->state.fd, path, 0);
    if (saved->in_kernel)
        invent_facts(collector, id, saved);
    return saved->in_kernel;
}

/* A policy that is not known leaves the kernel's image as it is; `default` then names its rules. */
static void load_layers(struct collector *collector, struct session *session,
                        const struct saved *saved)
{
    unsigned count = saved->in_kernel ? session->live->layer_count : PK_LAYERS_MAX;
    size_t position = 0;

    while (session->layer_count < MIN_OF(count, PK_LAYERS_MAX)) {
        struct layer *layer = &session->layers[session->layer_count];
        struct message message = {0};
        struct error ignored;
        struct text bytes;

        if (!message_next(&saved->file, TAG_LAYER, &position, &bytes) && !saved->in_kernel &&
            session->layer_count > session->inherited)
            break;
        if (message_parse(bytes, &message, NULL) > 0)
            rulebook_from_message(collector, &message, &layer->book, &ignored);
        layer->mode = message_number(&message, TAG_MODE, MODE_OF_POLICY);
        layer->governing = message_number(&message, TAG_ADMINISTRATOR, 0);
        layer->unknown = !layer->book;
        if (layer->unknown) {
            layer->book = rulebook_from_profile(collector, "default");
            layer->mode = session->live->layers[session->layer_count] & PK_LAYER_AUDIT
                              ? MODE_AUDIT
                              : MODE_ENFORCE;
        }
        session->layer_count++;
    }
}

static struct session *adopt(struct collector *collector, uint64_t id, unsigned depth)
{
    struct session *session = session_find(collector, id);
    struct saved saved = {0};

    if (!session && id && depth < PK_LAYERS_MAX && load(collector, id, &saved)) {
        session = session_new(
            &saved.facts, adopt(collector, message_number(&saved.facts, TAG_PARENT, 0), depth + 1));
        session->slot = saved.slot;
        session->in_kernel = saved.in_kernel;
        session->live = saved.in_kernel ? sensor_session(collector->sensor, saved.slot)
                                        : xcalloc(1, sizeof(*session->live));
        session->live->id = id;
        session->frozen = message_number(&saved.file, TAG_FROZEN, FROZEN_NOT);
        session->frozen_by_fault = message_number(&saved.file, TAG_FROZEN_BY_FAULT, 0);
        session->pinned = message_number(&saved.file, TAG_PINNED, 0);
        if (saved.in_kernel)
            session->launcher_due = clock_ms() + LAUNCHER_GRACE_MS;
        grants_load(&session->grants, &saved.file);
        /* Grants that were lost with a file could not be listed or revoked, so they end. */
        if (!session_outermost_of(session)->grants.count && saved.in_kernel)
            sensor_session_use_grants(collector->sensor, saved.slot, 0);
        load_layers(collector, session, &saved);
        session_register(collector, session, true);
    }
    buf_free(&saved.bytes);
    return session;
}

static void each_session_file(struct collector *collector, const char *name, const char *prefix,
                              void (*visit)(struct collector *, int, const char *, uint64_t))
{
    int fd = openat(collector->state.fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t id;

        if (starts_with(entry->d_name, prefix) &&
            session_id_parse(entry->d_name + strlen(prefix), &id))
            visit(collector, fd, entry->d_name, id);
    }
}

static void adopt_file(struct collector *collector, int folder, const char *name, uint64_t id)
{
    (void)folder;
    (void)name;
    adopt(collector, id, 0);
}

static void remove_stale_cursor(struct collector *collector, int folder, const char *name,
                                uint64_t id)
{
    if (!session_find(collector, id))
        unlinkat(folder, name, 0);
}

static void replay(struct collector *collector, const struct journal_filter *filter)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event = NULL;
    struct error error;
    int r;

    if (journal_reader_open(".", filter, &reader, &error) < 0)
        return;
    while ((r = journal_read(reader, &event, &error)) > 0 || r == -EBADMSG) {
        struct session *session = r > 0 ? session_find(collector, event->session->id) : NULL;

        if (!session)
            continue;
        if (!session->in_kernel)
            session->live->sequence = MAX_OF(session->live->sequence, event->sequence);
        if (event->type == EVENT_STOP)
            session->phase = PHASE_STOPPED;
        detect_session_replay(session->detect, event);
    }
}

static uint64_t start_time(const struct session *session)
{
    return message_number(&session->facts, TAG_TIME, 0);
}

/* A pass for one session skips most blocks unread; for many sessions, one whole pass costs less. */
static void replay_all(struct collector *collector)
{
    uint64_t from = UINT64_MAX;

    for (size_t i = 0; i < collector->session_count; i++) {
        const struct session *session = collector->sessions[i];

        from = MIN_OF(from, start_time(session));
        if (collector->session_count <= FILTERED_PASSES_MAX && !session->parent)
            replay(collector, &(struct journal_filter){.session = session->id});
    }
    if (collector->session_count > FILTERED_PASSES_MAX)
        replay(collector, &(struct journal_filter){.from = from - MIN_OF(from, CLOCK_SLACK_NS)});
}

/* Members may have entered sandboxes since, so one is sought that has the root of the launch. */
static void find_roots(struct collector *collector)
{
    AUTO_FREE struct pk_member *members = NULL;
    struct error error;
    int count = members_list(collector->sensor, member_is_in, &collector->by_id, &members, &error);

    if (count < 0)
        complain(collector, SENSOR_SCAN_FAILED, error.message);
    for (int i = 0; i < count; i++) {
        struct session *session = session_find(collector, members[i].session);
        AUTO_FREE char *path = xasprintf("/proc/%u/root", members[i].tid);
        AUTO_CLOSE int root = session->root < 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
        mode_t mode;

        if (root >= 0 &&
            file_identity(root, &mode) == message_number(&session->facts, TAG_ROOT_FILE, 0))
            session->root = take_fd(&root);
    }
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];

        if (session->root < 0)
            session->root =
                open(message_string(&session->facts, TAG_HOST_ROOT) ?: "/", O_PATH | O_CLOEXEC);
    }
}

/* The image differs after an upgrade changed the shipped rules, or a crash cut an apply short. */
static int resume_layer(struct collector *collector, struct session *session, unsigned index,
                        struct error *error)
{
    CLEANUP(guard_report_free) struct guard_report report = {0};
    struct layer *layer = &session->layers[index];
    uint32_t held = PK_LAYER_SLOT(session->live->layers[index]);
    int r;

    if (layer->unknown)
        return error_set(error, ENOENT, "its sources are lost, or no longer load");
    if ((r = layer_compile(collector, session, layer, &held, error)) < 0 ||
        (r = layer_guard(collector, session, layer, &report, error)) < 0)
        return r;
    for (size_t i = 0; i < report.gaps.count; i++)
        announce_status(collector, session, SEVERITY_MEDIUM, "scan_failed", "%s",
                        report.gaps.items[i]);
    if (layer->compiled->slot != held &&
        (r = sensor_policy_inherit(collector->sensor, layer->compiled->slot, held, error)) < 0)
        return r;
    for (size_t i = 0; i < collector->session_count; i++) {
        const struct session *heir = collector->sessions[i];

        if (heir->in_kernel && session_is_under(heir, session))
            sensor_session_set_layer(collector->sensor, heir->slot, index, layer_word(layer));
    }
    return 0;
}

static void resume_layers(struct collector *collector, struct session *session)
{
    struct error error;

    session->unscanned = false;
    for (unsigned i = session->inherited; i < session->layer_count; i++) {
        if (!(session_tasks(session) || session->children || session->live->lobby) ||
            resume_layer(collector, session, i, &error) >= 0)
            continue;
        session->stale_layers |= 1U << i;
        announce_status(collector, session, SEVERITY_HIGH, "policy_stale",
                        "a policy stays in force as the kernel has it, and files that appear "
                        "are no longer labelled for it: %s",
                        error.message);
    }
}

void adopt_layers_of(struct collector *collector, struct session *session)
{
    for (; session; session = session->parent) {
        if (session->unscanned)
            resume_layers(collector, session);
    }
}

void adopt_layers(struct collector *collector, unsigned ms)
{
    uint64_t deadline = clock_ms() + ms;

    if (!collector->adopting)
        return;
    for (size_t i = 0; i < collector->session_count; i++) {
        if (!collector->sessions[i]->unscanned)
            continue;
        resume_layers(collector, collector->sessions[i]);
        if (clock_ms() >= deadline) {
            wake_within(collector, 0);
            return;
        }
    }
    collector->adopting = false;
    sensor_policy_sweep(collector->sensor);
}

static void resume(struct collector *collector, struct session *session)
{
    AUTO_FIELDS struct fields fields = {0};

    run_log_resume(collector, session);
    run_log_want(&session->log);
    if (!session->in_kernel || session->phase != PHASE_RUNNING)
        return;
    session->unscanned = true;
    fields_add_string(&fields, "status", "adopted");
    fields_add_policies(&fields, session);
    announce(collector, session, EVENT_STATUS, SEVERITY_INFO, &fields,
             "A new collector adopted the session");
}

/* A child's clock may be behind its parent's, and it must still come after it. */
static int by_depth_and_age(const void *one, const void *other)
{
    const struct session *a = *(struct session *const *)one;
    const struct session *b = *(struct session *const *)other;

    if (a->inherited != b->inherited)
        return a->inherited < b->inherited ? -1 : 1;
    return (start_time(a) > start_time(b)) - (start_time(a) < start_time(b));
}

void adopt_sessions(struct collector *collector)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++)
        adopt(collector, sensor_session(collector->sensor, slot)->id, 0);
    each_session_file(collector, SESSIONS_FOLDER, "", adopt_file);
    each_session_file(collector, CURSORS_FOLDER, RUN_CURSOR_PREFIX, remove_stale_cursor);
    if (collector->session_count) {
        qsort(collector->sessions, collector->session_count, sizeof(struct session *),
              by_depth_and_age);
        replay_all(collector);
        find_roots(collector);
    }
    for (size_t i = 0; i < collector->session_count; i++)
        resume(collector, collector->sessions[i]);
    /* If the responder has died too, sessions must not run on while they are scanned. */
    restrain_on_trouble(collector);
    collector->adopting = true;
    adopt_layers(collector, EAGER_MS);
    for (size_t i = 0; i < collector->session_count; i++)
        grants_expire(collector, collector->sessions[i]);
    collector->has_doomed = collector->session_count != 0;
}
