#include "daemon/control/allow.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/mountinfo.h"
#include "daemon/control/grant_draft.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/adopt.h"
#include "daemon/sessions/grant_masks.h"
#include "event/lift.h"

enum {
    MASKS_MS = 10000,
    MASKS_POLL_MS = 2,
};

void drafts_free(struct drafts *drafts)
{
    for (size_t i = 0; i < drafts->count; i++)
        grant_free(&drafts->items[i]);
    free(drafts->items);
}

static struct draft next_draft(struct request *request, struct drafts *drafts,
                               struct session *session, const char *what, uint64_t until)
{
    struct grant *grant = ARRAY_PUSH(drafts->items, drafts->count);

    *grant = (struct grant){.by = request->uid, .until = until, .what = xstrdup(what)};
    return (struct draft){
        .session = session, .grant = grant, .waiter = request->waiter, .error = request->error};
}

static int check_words(const struct request *request)
{
    struct text word;
    size_t count = 0;

    for (size_t position = 0; message_next(&request->message, TAG_ALLOW, &position, &word);) {
        if (++count > SESSION_GRANTS_MAX || !word.size || word.size >= PK_PATH_MAX)
            return error_set(request->error, E2BIG,
                             "at most %d things can be allowed, each of 1 to %d bytes",
                             SESSION_GRANTS_MAX, PK_PATH_MAX - 1);
    }
    return 0;
}

int allow_draft_start(struct request *request, struct session *session, struct drafts *out)
{
    struct text word;
    int r = check_words(request);

    if (request->within && message_string(&request->message, TAG_ALLOW))
        return error_set(request->error, EPERM, "a process inside a session cannot grant anything");
    for (size_t position = 0;
         r == 0 && message_next(&request->message, TAG_ALLOW, &position, &word);) {
        struct draft draft = next_draft(request, out, session, word.data, GRANT_FOR_SESSION);

        r = draft_word(&draft, word.data);
        if (r == -ENODATA) {
            message_put_string(&request->reply, TAG_NOTE, request->error->message);
            grant_free(&out->items[--out->count]);
            r = 0;
        }
    }
    return r;
}

void allow_finish_start(struct request *request, struct session *session, struct drafts *drafts)
{
    if (drafts->count && grants_add(session, drafts->items, drafts->count, request->error) < 0)
        message_put_string(&request->reply, TAG_NOTE, request->error->message);
    for (size_t i = 0; i < session->grants.count; i++) {
        grant_announce(session, &session->grants.items[i]);
        message_printf(&request->reply, TAG_NOTE, "allowed for this run: %s",
                       session->grants.items[i].lifts);
    }
}

/* Choosing the session ------------------------------------------------------------------------ */

/* A grant holds in the outermost session, so that one must be the caller's. */
static bool may_grant_in(const struct request *request, struct session *session)
{
    return session && session->phase == PHASE_RUNNING && session->in_kernel &&
           request_may_see(request, session_outermost_of(session));
}

static bool is_candidate(const struct request *request, struct session *session)
{
    return !session->parent && !session->live->holding && may_grant_in(request, session);
}

static bool is_in_same_folder(const struct request *request, struct session *session)
{
    const char *here = message_string(&request->message, TAG_CWD);
    const char *there = session->spec.cwd;

    return is_candidate(request, session) && here && there && path_below(here, there);
}

static bool has_denial(const struct request *request, struct session *session)
{
    return is_candidate(request, session) && ingest_last_denial(session->ingest);
}

/* Returns null unless exactly one session passes the test. */
static struct session *only(const struct request *request,
                            bool (*test)(const struct request *, struct session *))
{
    struct session *found = NULL;

    for (struct session *session = session_first(); session; session = session->next) {
        if (!test(request, session))
            continue;
        if (found)
            return NULL;
        found = session;
    }
    return found;
}

/* Returns null if no session has a denial, or if several users' have, as root may find. */
static struct session *last_denied(const struct request *request)
{
    struct session *found = NULL;

    for (struct session *session = session_first(); session; session = session->next) {
        if (!has_denial(request, session))
            continue;
        if (found && found->user.uid != session->user.uid)
            return NULL;
        if (!found ||
            ingest_last_denial(session->ingest)->time > ingest_last_denial(found->ingest)->time)
            found = session;
    }
    return found;
}

static int refuse_choice(const struct request *request)
{
    AUTO_BUF struct buf names = {0};

    for (struct session *session = session_first(); session; session = session->next) {
        if (is_candidate(request, session))
            buf_printf(&names, " %s", session->name);
    }
    if (!names.size)
        return error_set(request->error, ENOENT, "there is no running session%s",
                         request->uid ? " of yours" : "");
    return error_set(request->error, EINVAL, "name one of these sessions with --session:%s",
                     buf_string(&names));
}

static int choose_session(struct request *request, struct session **out)
{
    const struct message *message = &request->message;
    uint64_t id, sequence;
    struct text word;

    if (message_string(message, TAG_TARGET))
        return request_target(request, out)
                   ?: may_grant_in(request, *out)
                      ? 0
                      : error_set(request->error, EPERM, "the enclosing session is another user's");
    for (size_t position = 0; message_next(message, TAG_ALLOW, &position, &word);) {
        if (!starts_with(word.data, "/") && event_id_parse(word.data, &id, &sequence) &&
            may_grant_in(request, *out = session_find(id)))
            return 0;
    }
    *out = only(request, is_candidate);
    if (!*out && !message_string(message, TAG_ALLOW))
        *out = last_denied(request);
    else if (!*out)
        *out = only(request, is_in_same_folder) ?: only(request, has_denial);
    return *out ? 0 : refuse_choice(request);
}

/* Granting ------------------------------------------------------------------------------------ */

static int draft_any(struct request *request, struct draft *draft, const char *word)
{
    struct session *named;
    uint64_t id, sequence;
    struct denial denial;

    if (*word == '/' || !event_id_parse(word, &id, &sequence))
        return draft_word(draft, word);
    named = session_find(id);
    if (!named || session_outermost_of(named) != session_outermost_of(draft->session))
        return error_set(draft->error, ENOENT, "event %.80s is not of the running session %s", word,
                         draft->session->name);
    draft->session = named;
    return denial_find(named, sequence, request->waiter, &denial, draft->error)
               ?: draft_denial(draft, &denial);
}

static int draft_last_denial(struct request *request, struct session *session,
                             struct drafts *drafts, uint64_t until)
{
    const struct event *last = request->last_denial;
    AUTO_BUF struct buf what = {0};
    char name[SESSION_ID_SIZE];
    struct denial denial;
    struct draft draft;

    if (!last)
        return error_set(request->error, ENOENT, "session %s has shown no denial", session->name);
    buf_printf(&what, "%s:%ju", session_id_format(last->session->id, name),
               (uintmax_t)last->sequence);
    draft = next_draft(request, drafts, session, buf_string(&what), until);
    draft.session = session_find(last->session->id) ?: session;
    denial = denial_of(last);
    return draft_denial(&draft, &denial);
}

static void put_grant(struct buf *out, const struct session *session, const struct grant *grant,
                      bool json)
{
    char id[GRANT_ID_SIZE], time[TIME_TEXT_SIZE];
    AUTO_BUF struct buf line = {0};

    grant_id_format(session->id, grant->number, id);
    if (json) {
        json_begin(&line, NULL);
        json_put_string(&line, "id", id);
        json_put_string(&line, "session", session->name);
        json_put_string(&line, "what", grant->what);
        json_put_string(&line, "lifts", grant->lifts);
        json_put_number(&line, "by_uid", grant->by);
        if (grant_end_time(grant))
            json_put_string(&line, "expires", time_format(grant_end_time(grant), time));
        json_end(&line);
    } else {
        buf_printf(&line, "%s allows, in session %s ", id, session->name);
        grant_put_end(&line, grant);
        buf_printf(&line, ": %s", grant->lifts);
    }
    buf_printf(out, "%s\n", buf_string(&line));
}

/* The reply waits until the sockets that the change concerns are uncovered or covered. */
static int await_masks(struct request *request)
{
    struct session *session = session_find(request->subject);
    const char *trouble = "sockets are still being uncovered or covered";

    request->deadline = request->deadline ?: clock_ms() + MASKS_MS;
    if (!session)
        return 0;
    session = session_outermost_of(session);
    if (grant_masks_are_settled(session))
        trouble = session->grants.mask_trouble;
    else if (clock_ms() < request->deadline)
        return waiter_retry(request->waiter, MASKS_POLL_MS);
    message_put_string(&request->reply, TAG_NOTE, trouble);
    message_put_number(&request->reply, TAG_STATUS, trouble != NULL);
    return 0;
}

static int put_in_force(struct request *request, struct session *top, struct drafts *drafts)
{
    AUTO_BUF struct buf text = {0};
    int r;

    grants_expire(top);
    r = grants_add(top, drafts->items, drafts->count, request->error);
    if (r < 0)
        return r;
    for (size_t i = top->grants.count - drafts->count; i < top->grants.count; i++) {
        grant_announce(top, &top->grants.items[i]);
        put_grant(&text, top, &top->grants.items[i], request->json);
    }
    intake_store();
    message_put_string(&request->reply, TAG_TEXT, buf_string(&text));
    return await_masks(request);
}

/*
 * The first run chooses the session and keeps its last denial, so that a denial that comes during a
 * wait is not granted unseen.
 */
static int hold_choice(struct request *request, struct session **out)
{
    int r;

    if (request->subject) {
        *out = session_find(request->subject);
        return may_grant_in(request, *out)
                   ? 0
                   : error_set(request->error, ENOENT, "the session has ended");
    }
    if ((r = choose_session(request, out)) < 0)
        return r;
    request->subject = (*out)->id;
    if (ingest_last_denial((*out)->ingest))
        request->last_denial = event_copy(ingest_last_denial((*out)->ingest));
    return 0;
}

/* It reads no new records first: a denial that is still in a ring has not been shown to anyone. */
int request_allow(struct request *request)
{
    uint64_t span = message_number(&request->message, TAG_DURATION, 0);
    uint64_t until = clock_ns(CLOCK_BOOTTIME) + span;
    CLEANUP(drafts_free) struct drafts drafts = {0};
    struct session *session = NULL;
    struct text word;
    int r;

    if (request->deadline)
        return await_masks(request);
    if (!span || span > GRANT_DURATION_MAX)
        return error_set(request->error, EINVAL, "a grant lasts from 1s to 7d");
    if ((r = check_words(request)) < 0 || (r = hold_choice(request, &session)) < 0 ||
        (r = adopt_await(session, request->waiter)) < 0)
        return r;
    for (size_t position = 0;
         r == 0 && message_next(&request->message, TAG_ALLOW, &position, &word);) {
        struct draft draft = next_draft(request, &drafts, session, word.data, until);

        r = draft_any(request, &draft, word.data);
    }
    if (!drafts.count)
        r = draft_last_denial(request, session, &drafts, until);
    return r < 0 ? r : put_in_force(request, session_outermost_of(session), &drafts);
}

int request_grants(struct request *request)
{
    AUTO_BUF struct buf text = {0};
    struct session *named = NULL;
    int r = message_string(&request->message, TAG_TARGET) ? request_target(request, &named) : 0;

    for (struct session *session = session_first(); r == 0 && session; session = session->next) {
        if (!may_grant_in(request, session) || (named && session != session_outermost_of(named)))
            continue;
        grants_expire(session);
        for (size_t k = 0; k < session->grants.count; k++)
            put_grant(&text, session, &session->grants.items[k], request->json);
    }
    if (!text.size && !request->json)
        message_put_string(&request->reply, TAG_NOTE, "no grant is in force");
    message_put_string(&request->reply, TAG_TEXT, buf_string(&text));
    return r;
}

int request_revoke(struct request *request)
{
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    struct session *session;
    unsigned number;
    uint64_t id;

    if (request->deadline)
        return await_masks(request);
    if (!grant_id_parse(name, &id, &number))
        return error_set(request->error, EINVAL,
                         "'%.64s' is not a grant's id; 'picket allow --list' shows them", name);
    session = session_find(id);
    for (size_t i = 0; may_grant_in(request, session) && i < session->grants.count; i++) {
        if (session->grants.items[i].number != number)
            continue;
        request_put_outcome(request, grant_id_format(id, number, (char[GRANT_ID_SIZE]){0}),
                            "revoked");
        request->subject = id;
        return grant_revoke(session, i, request->uid, request->error) ?: await_masks(request);
    }
    return error_set(request->error, ENOENT, "no grant %.64s is in force%s", name,
                     request->uid ? " in a session of yours" : "");
}
