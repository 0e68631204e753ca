#include "daemon/sessions/grants.h"

#include "base/clock.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/session.h"
#include "daemon/sessions/store.h"
#include "event/lift.h"
#include "sensor/engine/sessions.h"

void grant_add_key(struct grant *grant, uint64_t key, uint8_t access)
{
    *ARRAY_PUSH(grant->keys, grant->key_count) = (struct grant_key){key, access};
}

void grant_free(struct grant *grant)
{
    free(grant->what);
    free(grant->lifts);
    free(grant->keys);
    *grant = (struct grant){0};
}

uint64_t grant_end_time(const struct grant *grant)
{
    if (grant->until == GRANT_FOR_SESSION)
        return 0;
    return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + grant->until;
}

void grant_put_end(struct buf *out, const struct grant *grant)
{
    char time[TIME_TEXT_SIZE];

    if (grant->until == GRANT_FOR_SESSION)
        buf_puts(out, "until the session ends");
    else
        buf_printf(out, "until %.19sZ", time_format(grant_end_time(grant), time));
}

static uint64_t access_by_key(const struct grant *grant, uint64_t key)
{
    uint64_t access = 0;

    for (size_t i = 0; i < grant->key_count; i++)
        access |= grant->keys[i].key == key ? grant->keys[i].access : 0;
    return access;
}

bool grants_have_key(const struct grants *grants, uint64_t key)
{
    for (size_t i = 0; i < grants->count; i++) {
        if (access_by_key(&grants->items[i], key))
            return true;
    }
    return false;
}

/* Writes the kernel's entry for a key, from the session's first `count` grants. */
static int write_key(const struct session *session, size_t count, uint64_t key)
{
    struct pk_grant entry = {0};
    bool used = false;

    for (size_t i = 0; i < count; i++) {
        const struct grant *grant = &session->grants.items[i];
        uint64_t access = access_by_key(grant, key);
        uint64_t places = grant->by == 0 ? access << PK_ACCESS_BITS | access : access;

        used |= access != 0;
        for (unsigned place = 0; place < PK_GRANT_PLACES; place++) {
            if (places >> place & 1 && grant->until >= entry.until[place]) {
                entry.until[place] = grant->until;
                entry.numbers[place] = (uint16_t)grant->number;
            }
        }
    }
    return sensor_grant_set(collector.sensor, session->id, key, used ? &entry : NULL);
}

/* Rewrites each key of the grants from `first` on, so that only the first `count` hold. */
static int write_keys(const struct session *session, size_t count, size_t first)
{
    int failure = 0;

    for (size_t i = first; i < session->grants.count; i++) {
        const struct grant *grant = &session->grants.items[i];

        for (size_t k = 0; k < grant->key_count; k++)
            failure = write_key(session, count, grant->keys[k].key) ?: failure;
    }
    for (const struct session *below = session_first(); below; below = below->next) {
        if (below->in_kernel && session_is_under(below, session))
            sensor_session_use_grants(collector.sensor, below->slot, count ? session->id : 0);
    }
    return failure;
}

static void drop_from(struct grants *grants, size_t first)
{
    while (grants->count > first)
        grant_free(&grants->items[--grants->count]);
}

static void unsettle_masks(struct grants *grants)
{
    grants->settled_masks = 0;
    free(take_ptr(grants->mask_trouble));
    loop_wake_within(0);
}

int grants_add(struct session *session, struct grant *grants, size_t count, struct error *error)
{
    struct grants *held = &session->grants;
    size_t before = held->count;
    int r;

    if (before + count > SESSION_GRANTS_MAX || held->last_number + count > UINT16_MAX)
        return error_set(error, E2BIG, "a session may have %d grants at once, and %d in all",
                         SESSION_GRANTS_MAX, UINT16_MAX);
    for (size_t i = 0; i < count; i++) {
        grants[i].number = ++held->last_number;
        *ARRAY_PUSH(held->items, held->count) = grants[i];
        grants[i] = (struct grant){0};
    }
    /* The file goes first, so that the kernel never has a grant that the next collector lacks. */
    store_save_session(session);
    if (session->unsaved)
        r = error_set(error, EIO, "nothing was granted, since %s cannot be written",
                      collector.state.path);
    else if ((r = write_keys(session, held->count, before)) < 0)
        error_errno(error, r, "nothing was granted, since the kernel's table of grants is full");
    if (r < 0) {
        write_keys(session, before, before);
        drop_from(held, before);
        store_save_session(session);
    }
    unsettle_masks(held);
    return r;
}

/* `revoker` is null unless the grant was revoked. */
static void announce_change(struct session *session, const struct grant *grant, const char *status,
                            const char *change, const uid_t *revoker)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_FREE char *message = NULL;
    char id[GRANT_ID_SIZE], time[TIME_TEXT_SIZE];

    grant_id_format(session->id, grant->number, id);
    message = xasprintf("grant %s %s: %s", id, change, grant->lifts);
    fields_add_string(&fields, FIELD_STATUS, status);
    fields_add_string(&fields, FIELD_GRANT_ID, id);
    fields_add_string(&fields, FIELD_GRANT_WHAT, grant->what);
    fields_add_string(&fields, FIELD_GRANT_LIFTS, grant->lifts);
    fields_add_number(&fields, FIELD_GRANT_BY_UID, grant->by);
    if (grant->until != GRANT_FOR_SESSION)
        fields_add_string(&fields, FIELD_GRANT_EXPIRES, time_format(grant_end_time(grant), time));
    if (revoker)
        fields_add_number(&fields, FIELD_GRANT_REVOKED_BY_UID, *revoker);
    announce(session, EVENT_STATUS, SEVERITY_LOW, &fields, message);
    /* A flood of denials must not hide this. */
    session->notice_clock = 0;
    session_notice(session, message);
}

void grant_announce(struct session *session, const struct grant *grant)
{
    AUTO_BUF struct buf change = {0};

    buf_printf(&change, "was made by uid %u, ", grant->by);
    grant_put_end(&change, grant);
    announce_change(session, grant, "granted", buf_string(&change), NULL);
}

/* Moves a grant to the end of the list, and takes it out of the kernel. */
static int withdraw(struct session *session, size_t index)
{
    struct grants *grants = &session->grants;
    struct grant grant = grants->items[index];
    size_t last = grants->count - 1;

    memmove(grants->items + index, grants->items + index + 1, (last - index) * sizeof(grant));
    grants->items[last] = grant;
    return write_keys(session, last, last);
}

/* The event is stored first, so that a crash may repeat it but cannot lose it. */
static void forget_last(struct session *session)
{
    intake_store();
    drop_from(&session->grants, session->grants.count - 1);
    unsettle_masks(&session->grants);
    store_save_session(session);
}

int grant_revoke(struct session *session, size_t index, uid_t by, struct error *error)
{
    AUTO_FREE char *change = xasprintf("was revoked by uid %u", by);
    int r = withdraw(session, index);

    if (r < 0)
        return error_errno(error, r, "the grant may still be in force");
    announce_change(session, &session->grants.items[session->grants.count - 1], "grant_revoked",
                    change, &by);
    forget_last(session);
    return 0;
}

void grants_expire(struct session *session)
{
    struct grants *grants = &session->grants;

    for (size_t i = 0;
         session->in_kernel && session->phase == PHASE_RUNNING && i < grants->count;) {
        if (clock_ns(CLOCK_BOOTTIME) < grants->items[i].until) {
            i++;
            continue;
        }
        withdraw(session, i);
        announce_change(session, &grants->items[grants->count - 1], "grant_expired", "has expired",
                        NULL);
        forget_last(session);
    }
}

void grants_end(struct session *session)
{
    if (session->grants.count)
        write_keys(session, 0, 0);
}

void grants_save(const struct grants *grants, struct buf *file)
{
    AUTO_BUF struct buf saved = {0};

    message_put_number(file, TAG_GRANT_NUMBER, grants->last_number);
    message_put_strings(file, TAG_MASK, &grants->masks);
    message_put_strings(file, TAG_UNCOVERED, &grants->uncovered);
    message_put_strings(file, TAG_MASK_NAMESPACE, &grants->namespaces);
    for (size_t i = 0; i < grants->count; i++) {
        const struct grant *grant = &grants->items[i];

        message_begin(&saved, MESSAGE_SAVED_GRANT);
        message_put_number(&saved, TAG_GRANT_NUMBER, grant->number);
        message_put_number(&saved, TAG_CALLER, grant->by);
        message_put_number(&saved, TAG_UNTIL, grant->until);
        message_put_string(&saved, TAG_ALLOW, grant->what);
        message_put_string(&saved, TAG_TEXT, grant->lifts);
        message_put(&saved, TAG_GRANT_KEYS, grant->keys, grant->key_count * sizeof(*grant->keys));
        message_put(file, TAG_GRANT, saved.data, saved.size);
    }
}

void grants_load(struct grants *grants, const struct message *file)
{
    struct message saved;
    struct text bytes;

    grants->last_number = (unsigned)message_number(file, TAG_GRANT_NUMBER, 0);
    message_strings(file, TAG_MASK, &grants->masks);
    message_strings(file, TAG_UNCOVERED, &grants->uncovered);
    message_strings(file, TAG_MASK_NAMESPACE, &grants->namespaces);
    for (size_t position = 0; message_next(file, TAG_GRANT, &position, &bytes) &&
                              message_parse(bytes, &saved, NULL) > 0;) {
        struct grant grant = {.number = (unsigned)message_number(&saved, TAG_GRANT_NUMBER, 0),
                              .by = (uid_t)message_number(&saved, TAG_CALLER, 0),
                              .until = message_number(&saved, TAG_UNTIL, 0)};
        struct text keys = message_text(&saved, TAG_GRANT_KEYS);

        grant.what = xstrdup(message_string(&saved, TAG_ALLOW) ?: "");
        grant.lifts = xstrdup(message_string(&saved, TAG_TEXT) ?: "");
        for (struct grant_key key; keys.size >= sizeof(key);) {
            memcpy(&key, keys.data, sizeof(key));
            grant_add_key(&grant, key.key, (uint8_t)key.access);
            keys = (struct text){keys.data + sizeof(key), keys.size - sizeof(key)};
        }
        *ARRAY_PUSH(grants->items, grants->count) = grant;
    }
}

void grants_free(struct grants *grants)
{
    drop_from(grants, 0);
    free(grants->items);
    strings_free(&grants->masks);
    strings_free(&grants->uncovered);
    strings_free(&grants->namespaces);
    free(grants->mask_trouble);
}
