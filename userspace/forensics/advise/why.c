#include "forensics/advise/why.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/list.h"
#include "forensics/report/display.h"
#include "forensics/report/lineage.h"
#include "forensics/source/remote.h"
#include "policy/parse/load.h"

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

/* A journal can skip by time cheaply, so search the recent past first. */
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
                   chain[count - 1]->pid != event_field_number(why->coverage.start, FIELD_PID)));
    while (count--)
        *ARRAY_PUSH(why->ancestry, why->ancestor_count) = (struct ancestor){
            chain[count]->pid, chain[count]->replaced, xstrdup(chain[count]->label)};
}

/* Takes an event that came before the one to explain. */
static void note_background(struct why *why, const struct event *event)
{
    struct text call = event_field_text(why->event, FIELD_TOOL_CALL_ID);
    struct text layers = event_field_text(event, FIELD_LAYERS);

    if (layers.size) {
        why->layers.size = 0;
        buf_append(&why->layers, layers.data, layers.size);
    }
    if (event->type == EVENT_TOOL_CALL && call.size && !why->tool &&
        text_equal(call, event_field_text(event, FIELD_TOOL_CALL_ID))) {
        AUTO_BUF struct buf tool = {0};

        display_text(&tool, event->target);
        display_optional(&tool, ": ", event->second);
        display_truncate(&tool, 0, TOOL_BYTES_SHOWN);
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
    const char *id = FORMAT_SESSION(source_session(source));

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

/* The name comes from an untrusted record, so it may lead to a pipe or to any other file. */
static struct policy *load_recorded(const struct why *why, const char *name)
{
    struct policy *policy = NULL;
    struct stat status;
    struct error error;

    if (*name != '/')
        policy_load_profile(name, &policy, &error);
    else if (stat(name, &status) == 0 && S_ISREG(status.st_mode))
        policy_load_file(name, &policy, &error);
    return policy ?: remote_policy(why->state ?: state_default(), name);
}

/* Returns 1 if the loaded policy is the same one that evaluated the event, and 0 if not. */
static int load_policy(struct why *why, const char *file, struct error *error)
{
    const struct event *event = why->event;
    AUTO_FREE char *name = text_dup(event->policy_name);
    int r;

    if (file && (r = policy_load_file(file, &why->policy, error)) < 0)
        return r;
    if (!file && !(why->policy = load_recorded(why, name))) {
        sentences_add(
            &why->notes,
            "The session's policy, %s, cannot be loaded here, so the default profile stands "
            "in. Pass a copy with --policy.",
            *name ? name : "which the event does not name");
        return policy_load_profile("default", &why->policy, error);
    }
    if (text_equal(event->policy_hash, text_of(why->policy->hash)))
        return 1;
    sentences_add(&why->notes,
                  "%s is not the same as the policy that judged this event; lines may have moved.",
                  why->policy->name);
    return 0;
}

static bool is_denied(const struct event_context *context, const struct policy *policy)
{
    const struct rule *rule;

    return reeval_denies(context, policy, context->event, &rule) && rule;
}

/* A layer reads "ORIGIN MODE HASH NAME". The strictest layer wins, so each must allow the event. */
static void check_layers(struct why *why, const struct event_context *context)
{
    struct text rest = {why->layers.data, why->layers.size};
    bool by_root =
        why->coverage.start && !event_field_number(why->coverage.start, FIELD_CALLER_UID);

    for (struct text item; list_next(&rest, &item);) {
        CLEANUP(policy_free_p) struct policy *other = NULL;
        AUTO_FREE char *line = xmemdup(item.data, item.size);
        char *name = line;
        const char *origin = strsep(&name, " "), *mode = strsep(&name, " ");
        const char *hash = strsep(&name, " ");
        const char *whose = strcmp(origin, "own") == 0         ? "the session's own"
                            : strcmp(origin, "inherited") == 0 ? "the parent session's"
                                                               : "the administrator's";

        if (!name || strcmp(mode, "audit") == 0)
            continue;
        if (text_equal(text_of(hash), why->event->policy_hash)) {
            /* Root's own policy takes the place of the administrator's. */
            if (strcmp(origin, "inherited") == 0 || (strcmp(origin, "own") != 0 && !by_root))
                sentences_add(&why->notes,
                              "The rule is in %s policy, which --policy cannot loosen: change it "
                              "there.",
                              whose);
        } else if ((other = load_recorded(why, name)) && is_denied(context, other)) {
            sentences_add(&why->notes,
                          "It is also denied by %s policy, %s, which needs the same change.", whose,
                          name);
        }
    }
}

int why_evaluate(struct why *why, const char *file, struct error *error)
{
    struct event subject = *why->event;
    struct text home = coverage_start_text(&why->coverage, FIELD_HOME);
    AUTO_FREE char *home_path = home.size ? xmemdup(home.data, home.size) : NULL;
    AUTO_FREE char *id = text_dup(subject.rule);
    struct event_context context = {.event = &subject, .home = home_path};
    int same;

    subject.type = event_subject(&subject);
    if (!*id || starts_with(id, "join.") || starts_with(id, "limit.") ||
        !type_has(subject.type, TRAIT_ACTION) || (subject.type == EVENT_EXEC && !subject.process))
        return 0;
    if ((same = load_policy(why, file, error)) < 0)
        return same;
    context.policy = why->policy;
    why->rule = recorded_rule(why->policy, &subject);
    if (why->rule)
        suggestion_setting(&context, why->rule, &why->setting, &why->setting_place);
    if (subject.outcome < PK_WOULD_DENY)
        return 0;
    if (!same && !is_denied(&context, why->policy)) {
        sentences_add(&why->notes, "%s does not deny this, as far as the record can show.",
                      why->policy->name);
        return 0;
    }
    why->has_suggestion = true;
    suggestion_find(&context, &why->suggestion);
    if (why->suggestion.policy.size && !why->suggestion.checked)
        sentences_add(&why->notes,
                      "The change is not checked: the rule matched by another name of the file, or "
                      "by a variable, which the record does not hold.");
    check_layers(why, &context);
    return 0;
}

void why_free(struct why *why)
{
    for (size_t i = 0; i < why->ancestor_count; i++)
        free(why->ancestry[i].command);
    free(why->ancestry);
    free(why->event);
    free(why->tool);
    buf_free(&why->layers);
    coverage_free(&why->coverage);
    policy_free(why->policy);
    suggestion_free(&why->suggestion);
    strings_free(&why->notes);
}
