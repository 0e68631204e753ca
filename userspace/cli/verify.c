#include "journal/verify.h"

#include <inttypes.h>

#include "base/hex.h"
#include "base/json.h"
#include "base/mem.h"
#include "cli/command.h"
#include "cli/verify_copy.h"
#include "event/names.h"
#include "forensics/source/lines.h"
#include "forensics/source/source.h"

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

/* A log may hold the checkpoints of many hosts; with a key, only that host's count. */
static int read_witnesses(const char *path, struct verification *result, struct checkpoint **list,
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
        struct checkpoint witness;

        source_place(source, &where);
        if (!checkpoint_from_event(event, &witness) || !checkpoint_is_signed(&witness))
            return error_set(error, EINVAL, "%s: the checkpoint's signature is wrong",
                             buf_string(&where));
        if (!result->key_given || memcmp(witness.key, result->key, PUBLIC_KEY_SIZE) == 0)
            *ARRAY_PUSH(*list, result->witness_count) = witness;
    }
    result->witnesses = *list;
    if (r == 0 && !*list)
        return error_set(error, EINVAL, "%s has no checkpoint%s", path,
                         result->key_given ? " signed with that key" : "");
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
    if (result->blocks && !result->witness_count)
        verification_note(
            result, "without --checkpoint, a rewrite by someone with the host's key would pass");
}

static void put_line(struct buf *out, const char *label, const char *text)
{
    buf_puts(out, label);
    text_escape(out, text, strlen(text));
    buf_putc(out, '\n');
}

static void put_text(struct buf *out, const char *name, const struct verification *result)
{
    char key[PUBLIC_KEY_SIZE * 2 + 1], id[SESSION_ID_SIZE];

    put_line(out, result->problem_count ? "FAILED: " : "OK: ", name);
    for (size_t i = 0; i < MIN_OF(result->problem_count, (uint64_t)PROBLEMS_KEPT); i++)
        put_line(out, "  problem: ", result->problems[i]);
    if (result->problem_count > PROBLEMS_KEPT)
        buf_printf(out, "  and %" PRIu64 " more problems\n", result->problem_count - PROBLEMS_KEPT);
    if (result->session)
        put_line(out, "  bundle of ", session_id_format(result->session, id));
    buf_printf(out, "  %" PRIu64 " events, of which %" PRIu64 " are signed checkpoints\n",
               result->events, result->checkpoints);
    if (result->key_known)
        put_line(out, "  key ", hex_format(result->key, PUBLIC_KEY_SIZE, key));
    if (result->witness_count)
        buf_printf(out, "  agrees with %" PRIu64 " of %zu given checkpoints\n",
                   result->witnesses_matched, result->witness_count);
    for (size_t i = 0; i < result->note_count; i++)
        put_line(out, "  note: ", result->notes[i]);
}

static void put_strings(struct buf *out, const char *key, char *const *strings, size_t count)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < count; i++)
        json_put_string(out, NULL, strings[i]);
    json_end_list(out);
}

static void put_json(struct buf *out, const char *name, const struct verification *result)
{
    char key[PUBLIC_KEY_SIZE * 2 + 1], id[SESSION_ID_SIZE];

    json_begin(out, NULL);
    json_put_bool(out, "ok", !result->problem_count);
    json_put_string(out, "source", name);
    json_put_string(out, "session",
                    result->session ? session_id_format(result->session, id) : NULL);
    json_put_string(out, "key",
                    result->key_known ? hex_format(result->key, PUBLIC_KEY_SIZE, key) : NULL);
    json_put_number(out, "blocks", result->blocks);
    json_put_number(out, "events", result->events);
    json_put_number(out, "unsigned_events", result->unsigned_events);
    json_put_number(out, "lost_events", result->lost);
    json_put_number(out, "checkpoints", result->checkpoints);
    json_put_number(out, "given_checkpoints_matched", result->witnesses_matched);
    json_put_number(out, "problem_count", result->problem_count);
    put_strings(out, "problems", result->problems,
                MIN_OF(result->problem_count, (uint64_t)PROBLEMS_KEPT));
    put_strings(out, "notes", result->notes, result->note_count);
    json_end(out);
    buf_putc(out, '\n');
}

static int verify(const struct source_options *place, const char *key, const char *witnesses,
                  bool json, struct error *error)
{
    CLEANUP(verification_free) struct verification result = {.key_given = key, .key_known = key};
    CLEANUP(source_close_p) struct source *source = NULL;
    AUTO_FREE struct checkpoint *list = NULL;
    AUTO_BUF struct buf out = {0};
    int r;

    if ((key && (r = read_key(key, result.key, error)) < 0) ||
        (witnesses && (r = read_witnesses(witnesses, &result, &list, error)) < 0) ||
        (r = source_open(place, &source, error)) < 0)
        return r;
    if (witnesses && !source_journal(source))
        return error_set(error, EINVAL, "--checkpoint needs a journal or a bundle to check");
    r = source_journal(source) ? verify_journal(source_journal(source), &result, error)
                               : verify_copy(source, &result, error);
    if (r < 0)
        return r;
    if (!result.events && (!result.problem_count || !source_journal(source)))
        return error_set(error, ENODATA, "%s holds no event, so nothing could be checked",
                         source_notes(source)->name);
    add_notes(&result);
    (json ? put_json : put_text)(&out, source_notes(source)->name, &result);
    fwrite(out.data, 1, out.size, stdout);
    return result.problem_count > 0;
}

static int run_verify(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.once = true, .direct = true, .any_order = true};
    const char *key = NULL, *witnesses = NULL, *format = "text";
    bool json = false;
    const struct cli_option options[] = {
        SOURCE_PLACE_OPTIONS(place),
        {"session", "ID", "in a log or topic, check only this one", &place.session, NULL},
        {"key", "FILE", "the host's public key, kept elsewhere; or its hex digits", &key, NULL},
        {"checkpoint", "FILE", "a log, or one line of it, with checkpoints", &witnesses, NULL},
        {"format", "text|json", "how to print the result", &format, NULL},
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
    if ((r = verify(&place, key, witnesses, json || strcmp(format, "json") == 0, &error)) < 0)
        say("%s", error.message);
    return r < 0 ? EXIT_PICKET_FAILED : r;
}

COMMAND(verify, .name = "verify", .usage = "[OPTION...] [BUNDLE]",
        .summary = "Check that a record was not edited, reordered or cut", .run = run_verify);
