#include "cli/verify_copy.h"

#include <inttypes.h>

#include "base/mem.h"
#include "event/names.h"

struct copy {
    struct verification *result;
    struct table unfinished; /* the struct event_session of each session with no stop event yet */
    bool of_a_collector;     /* it has a collector's own events, and so its checkpoints */
    uint64_t stopped_at, signed_at; /* the times of the latest stop event and checkpoint */

    /* When one session is checked: the checkpoints of all hosts, and which host is its own. */
    struct event **checkpoints;
    size_t checkpoint_count;
    struct event_session *host;
};

static void copy_free(struct copy *copy)
{
    table_free_values(&copy->unfinished);
    for (size_t i = 0; i < copy->checkpoint_count; i++)
        free(copy->checkpoints[i]);
    free(copy->checkpoints);
    free(copy->host);
}

static void follow_ends(struct copy *copy, const struct event *event)
{
    const struct event_session *session = event->session;

    copy->of_a_collector |= session->host;
    if (!copy->host)
        copy->host = event_session_copy(session);
    if (event->type == EVENT_CHECKPOINT)
        copy->signed_at = MAX_OF(copy->signed_at, event->time);
    if (event->type == EVENT_STOP) {
        copy->stopped_at = MAX_OF(copy->stopped_at, event->time);
        free(table_remove(&copy->unfinished, session->id));
    } else if (session->host ? event->type == EVENT_START
                             : !table_get(&copy->result->numbers, session->id)) {
        free(table_put(&copy->unfinished, session->id, event_session_copy(session)));
    }
}

static void check_ends(struct copy *copy, const char *name)
{
    const struct table_entry *entry;
    char id[SESSION_ID_SIZE];

    for (size_t at = 0; (entry = table_next(&copy->unfinished, &at));) {
        session_id_format(entry->key, id);
        if (((const struct event_session *)entry->value)->host)
            verification_note(copy->result,
                              "the collector %s has no stop event, so more may have followed", id);
        else
            verification_fail(copy->result,
                              "the end of %s is not here: it still runs, or %s is cut off", id,
                              name);
    }
    if (copy->of_a_collector && copy->signed_at < copy->stopped_at)
        verification_fail(copy->result, "%s is cut off: no checkpoint follows its last stop event",
                          name);
}

static void check_key(struct copy *copy, const char *name)
{
    struct verification *result = copy->result;
    uint64_t problems = result->problem_count;

    for (size_t i = 0; copy->host && i < copy->checkpoint_count; i++) {
        const struct event_session *signer = copy->checkpoints[i]->session;
        struct checkpoint checkpoint;
        struct error error;

        if (text_equal(signer->machine_id, copy->host->machine_id) &&
            text_equal(signer->hostname, copy->host->hostname) &&
            verify_signature(result, copy->checkpoints[i], &checkpoint, &error) < 0)
            verification_fail(result, "%s: %s", name, error.message);
    }
    if (result->key_given && !copy->signed_at && !result->checkpoints &&
        result->problem_count == problems)
        verification_fail(result, "%s has no checkpoint to check the key against", name);
}

int verify_copy(struct source *source, struct verification *result, struct error *error)
{
    CLEANUP(copy_free) struct copy copy = {.result = result};
    const struct source_notes *notes = source_notes(source);
    const struct event *event;
    int r;

    result->from_start = true;
    while ((r = source_next(source, &event, error)) > 0) {
        AUTO_BUF struct buf where = {0};
        struct checkpoint checkpoint;

        if (source_session(source) && !session_within(event->session, source_session(source))) {
            *ARRAY_PUSH(copy.checkpoints, copy.checkpoint_count) = event_copy(event);
            continue;
        }
        follow_ends(&copy, event);
        if (verify_event(result, event, &checkpoint, error) < 0) {
            source_place(source, &where);
            verification_fail(result, "%s: %s", buf_string(&where), error->message);
        }
    }
    if (notes->damaged || notes->torn)
        verification_fail(result, "%s", notes->first.message);
    copy.of_a_collector &= !source_session(source);
    check_ends(&copy, notes->name);
    check_key(&copy, notes->name);
    if (notes->duplicates)
        verification_note(result, "%" PRIu64 " repeated events were dropped", notes->duplicates);
    verification_note(result, "a log or topic has no hashes: only its numbering was checked, and "
                              "an edited event would pass");
    return r;
}
