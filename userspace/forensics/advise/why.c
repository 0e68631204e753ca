/* Finds the event and its surroundings in a record. */
#include "forensics/advise/why.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/strings.h"
#include "event/describe.h"
#include "event/names.h"
#include "forensics/report/lineage.h"
#include "forensics/report/phrase.h"

#define ANCESTORS_MAX 64
#define TOOL_BYTES_SHOWN 300

struct wanted {
    uint64_t session, sequence; /* both 0 for the last denial */
};

static bool is_denial(const struct event *event)
{
    return event->outcome >= PK_WOULD_DENY && event->type != EVENT_FINDING &&
           !(event->flags & PK_FLAG_QUIET);
}

static int search(struct source *source, struct wanted wanted, struct event **found,
                  struct error *error)
{
    const struct event *event;
    int r;

    while ((r = source_next(source, &event, error)) > 0) {
        if (wanted.session
                ? event->session->id != wanted.session || event->sequence != wanted.sequence
                : !is_denial(event) || (*found && event->time < (*found)->time))
            continue;
        free(*found);
        *found = event_copy(event);
        if (wanted.session)
            return 0;
    }
    return r;
}

/* A journal skips by time without reading, so look at the recent past before all of it. */
static int last_denial_in_journal(const struct source_options *options, struct event **found,
                                  struct error *error)
{
    static const char *const windows[] = {"10m", "6h", "7d", NULL};
    struct source_options recent = *options;
    int r = 0;

    for (size_t i = 0; r == 0 && !*found && i < ARRAY_SIZE(windows); i++) {
        CLEANUP(source_close_p) struct source *source = NULL;

        recent.from = windows[i];
        if ((r = source_open(&recent, &source, error)) == 0)
            r = search(source, (struct wanted){0}, found, error);
    }
    return r;
}

static void note_ancestry(struct why *why, const struct lineage *lineage, const struct node *node)
{
    const struct node *chain[ANCESTORS_MAX];
    size_t count = 0;

    for (; node && count < ANCESTORS_MAX; node = lineage_parent(lineage, node))
        chain[count++] = node;
    why->ancestry_partial =
        node ||
        (count && (chain[count - 1]->unseen || !why->coverage.start ||
                   chain[count - 1]->pid != event_field_number(why->coverage.start, "pid")));
    while (count--)
        *ARRAY_PUSH(why->ancestry, why->ancestor_count) = (struct ancestor){
            chain[count]->pid, chain[count]->replaced, xstrdup(chain[count]->label)};
}

/* Takes an event that came before the one to explain. */
static void note_background(struct why *why, const struct event *event)
{
    struct text call = event_field_text(why->event, "tool_call.id");
    struct text layers = event_field_text(event, "layers");

    if (layers.size) {
        free(why->layers);
        why->layers = xmemdup(layers.data, layers.size);
        why->layers_size = layers.size;
    }
    if (event->type == EVENT_TOOL_CALL && call.size && !why->tool &&
        text_equal(call, event_field_text(event, "tool_call.id"))) {
        AUTO_BUF struct buf tool = {0};

        phrase_text(&tool, event->target);
        buf_puts(&tool, event->second.size ? ": " : "");
        phrase_text(&tool, event->second);
        phrase_clip(&tool, 0, TOOL_BYTES_SHOWN);
        why->tool = xstrdup(buf_string(&tool));
    }
}

static int read_session(struct source *source, struct why *why, struct error *error)
{
    CLEANUP(lineage_free) struct lineage lineage = {0};
    const struct event *event;
    int r;

    why->coverage.session = why->event->session->id;
    while ((r = source_next(source, &event, error)) > 0) {
        const struct node *node;

        if (!session_within(event->session, why->coverage.session))
            continue;
        coverage_add(&why->coverage, event);
        if (event->session->id != why->coverage.session || event->sequence > why->event->sequence)
            continue;
        node = lineage_add(&lineage, event);
        note_background(why, event);
        if (event->sequence == why->event->sequence && !why->ancestor_count)
            note_ancestry(why, &lineage, node);
    }
    coverage_finish(&why->coverage, source_notes(source));
    why->damaged = source_notes(source)->damaged > 0;
    return r;
}

static int parse_id(const char *id, const char *session, struct wanted *wanted, struct error *error)
{
    char *end;

    *wanted = (struct wanted){0};
    if (!id || event_id_parse(id, &wanted->session, &wanted->sequence))
        return 0;
    wanted->sequence = strtoull(id, &end, 10);
    if (*id < '1' || *id > '9' || *end)
        return error_set(error, EINVAL,
                         "'%s' is not an event: write s-7f3a09c41b2e:44, a metadata.uid, or a "
                         "number in %s",
                         id, session ? "that session" : "the last session");
    return 0;
}

static int not_found(const struct source *source, struct wanted wanted, struct error *error)
{
    const char *name = source_notes(source)->name;
    char id[SESSION_ID_SIZE];

    session_id_format(source_session(source), id);
    if (wanted.sequence)
        return error_set(error, ENOENT, "there is no event %s:%" PRIu64 " in %s", id,
                         wanted.sequence, name);
    if (source_session(source))
        return error_set(error, ENOENT, "%s holds no denial in session %s", name, id);
    return error_set(error, ENOENT, "%s holds no denial", name);
}

int why_find(const struct source_options *options, const char *id, struct why *out,
             struct error *error)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    struct source_options place = *options;
    char session[SESSION_ID_SIZE];
    struct wanted wanted;
    int r = parse_id(id, place.session, &wanted, error);

    if (wanted.session)
        place.session = session_id_format(wanted.session, session);
    else if (id && !place.session)
        place.session = "last";
    if (r < 0 || (r = source_open(&place, &source, error)) < 0)
        return r;
    if (id)
        wanted.session = source_session(source);
    r = !place.session && source_has_index(source)
            ? last_denial_in_journal(&place, &out->event, error)
            : search(source, wanted, &out->event, error);
    if (r < 0)
        return r;
    if (!out->event)
        return not_found(source, wanted, error);
    if (!place.session && source_has_index(source)) {
        source_close(take_ptr(source));
        place.session = session_id_format(out->event->session->id, session);
        r = source_open(&place, &source, error);
    } else {
        r = source_rewind(source, error);
    }
    return r < 0 ? r : read_session(source, out, error);
}

void why_free(struct why *why)
{
    for (size_t i = 0; i < why->ancestor_count; i++)
        free(why->ancestry[i].command);
    free(why->ancestry);
    free(why->event);
    free(why->tool);
    free(why->layers);
    coverage_free(&why->coverage);
    policy_free(why->policy);
    remedy_free(&why->remedy);
    strings_free(&why->cautions);
}
