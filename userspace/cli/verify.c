#include <inttypes.h>

#include "base/hex.h"
#include "base/json.h"
#include "cli/command.h"
#include "forensics/report/display.h"
#include "forensics/source/lines.h"
#include "forensics/source/source.h"
#include "journal/verify.h"

enum {
    KEY_FILE_MAX = 4096,
};

static int read_key(const char *given, uint8_t *key, struct error *error)
{
    CLEANUP(lines_close_p) struct lines *lines = NULL;
    AUTO_BUF struct buf text = {0};
    struct line line;
    int r;

    if (hex_parse(text_of(given), key, PUBLIC_KEY_SIZE))
        return 0;
    r = lines_open(given, 0, &lines, error);
    while (r >= 0 && text.size < KEY_FILE_MAX && (r = lines_next(lines, &line, error)) > 0) {
        buf_append(&text, line.text.data, line.text.size);
        buf_putc(&text, '\n');
    }
    if (r >= 0 && !public_key_parse((struct text){text.data, text.size}, key))
        return error_set(error, EINVAL, "%s is not an Ed25519 public key, as journal/key.pub is",
                         given);
    return MIN_OF(r, 0);
}

/* A log may hold checkpoints of many hosts. If a key is given, only its checkpoints count. */
static int read_checkpoints(const char *path, struct verification *result, struct checkpoint **list,
                            struct error *error)
{
    const struct source_options place = {.logs = {(char **)&path, 1},
                                         .types = 1U << EVENT_CHECKPOINT,
                                         .once = true,
                                         .any_order = true};
    CLEANUP(source_close_p) struct source *source = NULL;
    const struct event *event;
    int r = source_open(&place, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0) {
        AUTO_BUF struct buf where = {0};
        struct checkpoint checkpoint;

        source_place(source, &where);
        if (!checkpoint_from_event(event, &checkpoint) || !checkpoint_is_signed(&checkpoint))
            return error_set(error, EINVAL, "%s: the checkpoint's signature is wrong",
                             buf_string(&where));
        if (!result->key_given || memcmp(checkpoint.key, result->key, PUBLIC_KEY_SIZE) == 0)
            *ARRAY_PUSH(*list, result->trusted_count) = checkpoint;
    }
    result->trusted_checkpoints = *list;
    if (r == 0 && !*list)
        return error_set(error, EINVAL, "%s has no checkpoint%s", path,
                         result->key_given ? " signed with that key" : "");
    return r;
}

/* A log or a topic has sequence numbers and checkpoints to check, but no hashes. */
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

    for (size_t at = 0; (entry = table_next(&copy->unfinished, &at));) {
        const char *id = FORMAT_SESSION(entry->key);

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

static int verify_copy(struct source *source, struct verification *result, struct error *error)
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

static void add_notes(struct verification *result)
{
    if (result->lost)
        verification_note(result, "loss events announce %" PRIu64 " lost events", result->lost);
    if (result->expired_events)
        verification_note(result, "retention has removed the first %" PRIu64 " events",
                          result->expired_events);
    if (result->thinned_events)
        verification_note(result,
                          "retention has thinned the first %" PRIu64
                          " events; the host's key alone vouches for those that are left",
                          result->thinned_events);
    if (result->unsigned_events)
        verification_note(result, "the last %" PRIu64 " events are not signed yet",
                          result->unsigned_events);
    if (result->blocks && !result->key_given)
        verification_note(result, "without --key, it was checked only against the key within it");
    if (result->blocks && !result->trusted_count)
        verification_note(
            result, "without --checkpoint, a rewrite by someone with the host's key would pass");
}

static void print_text(const char *name, const struct verification *result)
{
    char key[PUBLIC_KEY_SIZE * 2 + 1];

    print_line("%s: %s", result->problem_count ? "FAILED" : "OK", name);
    for (size_t i = 0; i < MIN_OF(result->problem_count, (uint64_t)PROBLEMS_KEPT); i++)
        print_line("  problem: %s", result->problems[i]);
    if (result->problem_count > PROBLEMS_KEPT)
        print_line("  and %" PRIu64 " more problems", result->problem_count - PROBLEMS_KEPT);
    if (result->session)
        print_line("  bundle of %s", FORMAT_SESSION(result->session));
    print_line("  %" PRIu64 " events, of which %" PRIu64 " are signed checkpoints", result->events,
               result->checkpoints);
    if (result->key_known)
        print_line("  key %s", hex_format(result->key, PUBLIC_KEY_SIZE, key));
    if (result->trusted_count)
        print_line("  agrees with %" PRIu64 " of %zu given checkpoints", result->trusted_matched,
                   result->trusted_count);
    for (size_t i = 0; i < result->note_count; i++)
        print_line("  note: %s", result->notes[i]);
}

static void print_json(const char *name, const struct verification *result)
{
    AUTO_BUF struct buf out = {0};
    char key[PUBLIC_KEY_SIZE * 2 + 1];

    json_begin(&out, NULL);
    json_put_bool(&out, "ok", !result->problem_count);
    json_put_string(&out, "source", name);
    json_put_string(&out, "session", result->session ? FORMAT_SESSION(result->session) : NULL);
    json_put_string(&out, "key",
                    result->key_known ? hex_format(result->key, PUBLIC_KEY_SIZE, key) : NULL);
    json_put_number(&out, "blocks", result->blocks);
    json_put_number(&out, "events", result->events);
    json_put_number(&out, "unsigned_events", result->unsigned_events);
    json_put_number(&out, "lost_events", result->lost);
    json_put_number(&out, "checkpoints", result->checkpoints);
    json_put_number(&out, "given_checkpoints_matched", result->trusted_matched);
    json_put_number(&out, "problem_count", result->problem_count);
    display_json_list(&out, "problems",
                      &(struct strings){(char **)result->problems,
                                        MIN_OF(result->problem_count, (uint64_t)PROBLEMS_KEPT)});
    display_json_list(&out, "notes", &(struct strings){(char **)result->notes, result->note_count});
    json_end(&out);
    puts(buf_string(&out));
}

static int verify(const struct source_options *place, const char *key, const char *log, bool json,
                  struct error *error)
{
    CLEANUP(verification_free) struct verification result = {.key_given = key, .key_known = key};
    CLEANUP(source_close_p) struct source *source = NULL;
    AUTO_FREE struct checkpoint *list = NULL;
    int r;

    if ((key && (r = read_key(key, result.key, error)) < 0) ||
        (log && (r = read_checkpoints(log, &result, &list, error)) < 0) ||
        (r = source_open(place, &source, error)) < 0)
        return r;
    if (log && !source_journal(source))
        return error_set(error, EINVAL, "--checkpoint needs a journal or a bundle to check");
    r = source_journal(source) ? verify_journal(source_journal(source), &result, error)
                               : verify_copy(source, &result, error);
    if (r < 0)
        return r;
    if (!result.events && (!result.problem_count || !source_journal(source)))
        return error_set(error, ENODATA, "%s holds no event, so nothing could be checked",
                         source_notes(source)->name);
    add_notes(&result);
    (json ? print_json : print_text)(source_notes(source)->name, &result);
    return result.problem_count > 0;
}

static int run_verify(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.once = true, .direct = true, .any_order = true};
    const char *key = NULL, *log = NULL, *format = "text";
    bool json = false;
    const struct cli_option options[] = {
        SOURCE_PLACE_OPTIONS(place),
        {"session", "ID", "in a log or topic, check only this one", &place.session},
        {"key", "FILE", "the host's public key, kept elsewhere; or its hex digits", &key},
        {"checkpoint", "FILE", "a log, or one line of it, with checkpoints", &log},
        {"format", "text|json", "how to print the result", &format},
        {"json", NULL, "the same as --format json", NULL, &json},
        {0},
    };
    struct error error;
    int r = cli_parse(command, options, false, argc, argv);

    if (r < argc && !place.bundle)
        place.bundle = argv[r++];
    if (r < argc)
        return cli_misuse(command, "unexpected '%s'", argv[r]);
    place.checkpoints = key;
    r = verify(&place, key, log, json || strcmp(format, "json") == 0, &error);
    return r < 0 ? cli_fail(&error, EXIT_PICKET_FAILED) : r;
}

COMMAND(verify, "verify", "[OPTION...] [BUNDLE]",
        "Check that a record was not edited, reordered or cut", run_verify);
