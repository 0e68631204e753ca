#include "daemon/sessions/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/announce.h"

#define RETENTION_FILE "retention"

int store_read(const char *path, enum message_type type, struct buf *bytes, struct message *out,
               struct error *error)
{
    int r = read_file(collector.state.fd, path, MESSAGE_HEADER_SIZE + MESSAGE_MAX, bytes);

    if (r < 0)
        return error_errno(error, r, "cannot read %s/%s", collector.state.path, path);
    if (message_parse((struct text){bytes->data, bytes->size}, out, NULL) <= 0 || out->type != type)
        return error_set(error, EBADMSG, "%s/%s is damaged, or of another version",
                         collector.state.path, path);
    return 0;
}

/* It waits for the disk, so that a power cut leaves the old file or the new. */
static int store_write(const char *path, const struct buf *message, struct error *error)
{
    int r = replace_file(collector.state.fd, path, 0600, message->data, message->size);

    return r < 0 ? error_errno(error, r, "cannot write %s/%s", collector.state.path, path) : 0;
}

static uint64_t sources_key(const struct cached_policy *cached)
{
    return table_key(0, cached->sources.data, cached->sources.size);
}

static bool has_changed_since(const char *path, const struct stat *applied)
{
    const struct timespec *then = &applied->st_mtim;
    struct stat info;

    return path && (stat(path, &info) < 0 || info.st_ctim.tv_sec > then->tv_sec ||
                    (info.st_ctim.tv_sec == then->tv_sec && info.st_ctim.tv_nsec > then->tv_nsec));
}

bool store_applied_stands(const struct message *saved, const struct cached_policy *configured)
{
    const struct policy_sources *sources = &configured->policy->sources;
    struct stat applied;
    bool changed;

    if (text_equal(message_text(saved, TAG_HASH), text_of(configured->policy->hash)))
        return true;
    /* The hash covers the shipped rules, so an upgrade changes it too. */
    if (message_text(saved, TAG_CONFIGURED).data)
        return message_number(saved, TAG_CONFIGURED, 0) == sources_key(configured);
    /* If the file has only the hash, the times of the configuration's files must tell. */
    changed = fstatat(collector.state.fd, APPLIED_FILE, &applied, 0) < 0 ||
              has_changed_since(collector.config.path, &applied);
    for (size_t i = 0; !changed && i < sources->count; i++)
        changed = has_changed_since(sources->items[i].name, &applied);
    return !changed;
}

int store_save_applied(const struct cached_policy *cached, struct error *error)
{
    struct message sources = message_view(&cached->sources);
    AUTO_BUF struct buf saved = {0};

    message_begin(&saved, MESSAGE_SAVED_POLICY);
    message_put_string(&saved, TAG_HASH, admin_policy_configured()->policy->hash);
    message_put_number(&saved, TAG_CONFIGURED, sources_key(admin_policy_configured()));
    message_put_all(&saved, &sources);
    return store_write(APPLIED_FILE, &saved, error);
}

static void put_layer(struct buf *out, const struct layer *layer)
{
    struct message sources = message_view(&layer->cached->sources);
    AUTO_BUF struct buf saved = {0};

    message_begin(&saved, MESSAGE_SAVED_LAYER);
    message_put_number(&saved, TAG_MODE, layer->mode);
    message_put_number(&saved, TAG_ADMINISTRATOR, layer->administrator);
    if (!layer->unknown)
        message_put_all(&saved, &sources);
    message_put(out, TAG_LAYER, saved.data, saved.size);
}

void store_save_session(struct session *session)
{
    AUTO_FREE char *path = xasprintf(SESSIONS_FOLDER "/%s", session->name);
    AUTO_BUF struct buf spec = {0};
    AUTO_BUF struct buf file = {0};
    int r;

    message_begin(&file, MESSAGE_SAVED_SESSION);
    spec_encode(&session->spec, &spec);
    message_put(&file, TAG_SPEC, spec.data, spec.size);
    message_put_number(&file, TAG_FROZEN, session->frozen);
    message_put_number(&file, TAG_FROZEN_BY_FAULT, session->frozen_by_fault);
    message_put_number(&file, TAG_PINNED, session->pinned);
    for (unsigned i = session->inherited; i < session->layer_count; i++)
        put_layer(&file, &session->layers[i]);
    grants_save(&session->grants, &file);
    mkdirat(collector.state.fd, SESSIONS_FOLDER, 0700);
    /* A power cut ends the session, so no launch waits for the disk. */
    r = replace_file_unflushed(collector.state.fd, path, 0600, file.data, file.size);
    if (r < 0 && !session->unsaved)
        announce_status(session, SEVERITY_MEDIUM, "unsaved",
                        "cannot write %s/%s: %s; after a restart the session would stay confined, "
                        "but lose its details",
                        collector.state.path, path, strerror(-r));
    session->unsaved = r < 0;
}

void store_forget_session(const struct session *session)
{
    AUTO_FREE char *file = xasprintf(SESSIONS_FOLDER "/%s", session->name);
    AUTO_FREE char *cursor = xasprintf(CURSORS_FOLDER "/" RUN_CURSOR_PREFIX "%s", session->name);

    unlinkat(collector.state.fd, cursor, 0);
    unlinkat(collector.state.fd, file, 0);
}

void store_share_retention(void)
{
    struct journal_options *journal = &collector.config.journal;
    AUTO_BUF struct buf bytes = {0};
    struct message saved;

    if (collector.is_daemon) {
        message_begin(&bytes, MESSAGE_SAVED_RETENTION);
        message_put_number(&bytes, TAG_MAX_BYTES, journal->max_bytes);
        message_put_number(&bytes, TAG_MAX_AGE, journal->max_age_seconds);
        message_put_string(&bytes, TAG_GROUP, journal->group);
        store_write(RETENTION_FILE, &bytes, NULL);
    } else if (store_read(RETENTION_FILE, MESSAGE_SAVED_RETENTION, &bytes, &saved, NULL) == 0) {
        journal->max_bytes = message_number(&saved, TAG_MAX_BYTES, 0);
        journal->max_age_seconds = message_number(&saved, TAG_MAX_AGE, 0);
        journal->group = message_string(&saved, TAG_GROUP);
        config_own(&collector.config, take_ptr(bytes.data));
    }
}

char *store_journal_trouble(void)
{
    struct journal_stats stats;

    journal_stats(collector.journal, &stats);
    if (!stats.failure)
        return NULL;
    return xasprintf("events are being lost: the journal in %s cannot grow: %s",
                     collector.state.path, strerror(-stats.failure));
}
