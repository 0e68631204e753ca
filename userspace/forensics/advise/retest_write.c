#include <inttypes.h>

#include "base/json.h"
#include "base/mem.h"
#include "event/names.h"
#include "forensics/advise/retest_state.h"

#define LINES_MAX 100

/* These are judged from connects and look-ups, which are recorded whatever the policy says. */
#define NETWORK_OPERATIONS                                                                         \
    (1U << PK_OP_DNS_TUNNEL | 1U << PK_OP_DNS_NAME | 1U << PK_OP_DNS_MALFORMED |                   \
     1U << PK_OP_EGRESS | 1U << PK_OP_AFTER_EXPOSURE)

static const char *const doubt_texts[DOUBT_COUNT] = {
    [DOUBT_CUT_PATH] = "the path was recorded without its start",
    [DOUBT_PROGRAM] = "it has program exceptions, and the program is not in the record",
    [DOUBT_OWN_SERVER] = "the record does not say whether the session itself served the socket",
    [DOUBT_OTHER_NAME] = ("it denied a path that its patterns do not spell: a link, a mount, one "
                          "named by a variable, or one that the candidate no longer lists"),
};

struct blind_spot {
    const char *rule; /* or null for any */
    char *reason;
};

struct blind_spots {
    struct blind_spot *items;
    size_t count;
};

static void blind_spots_free(struct blind_spots *spots)
{
    for (size_t i = 0; i < spots->count; i++)
        free(spots->items[i].reason);
    free(spots->items);
}

static void add(struct blind_spots *spots, const char *rule, char *reason)
{
    *ARRAY_PUSH(spots->items, spots->count) = (struct blind_spot){rule, reason};
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool uses_variable(const struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (patterns->items[i].text[0] == '$')
            return true;
    }
    return false;
}

/* What shipped packs deny was guarded, and so recorded, under any usual policy. */
static const char *reason_for(const struct retest *retest, const struct rule *rule)
{
    if (rule->action != PK_ACTION_DENY || rule->shipped)
        return NULL;
    if (rule->operations & ~NETWORK_OPERATIONS)
        return "an operation is recorded only if a rule named it at the time";
    if (retest->compat && rule->files.count && rule->access & PK_ACCESS_READ)
        return "the compat engine records a read only if a rule named the file at the time";
    if (uses_variable(&rule->files) || uses_variable(&rule->sockets))
        return "the values of variables are not recorded, so their defaults were used";
    return NULL;
}

static void find_blind_spots(const struct retest *retest, struct blind_spots *spots)
{
    const struct policy *policy = retest->rejudge.policy;

    if (retest->sparse)
        add(spots, NULL,
            xasprintf("%" PRIu64 " session%s recorded violations only", retest->sparse,
                      plural(retest->sparse)));
    if (retest->homeless)
        add(spots, NULL,
            xasprintf("~ is unknown in %" PRIu64 " session%s whose start is not in the record",
                      retest->homeless, plural(retest->homeless)));
    if (retest->lost)
        add(spots, NULL, xasprintf("%" PRIu64 " event%s lost", retest->lost, plural(retest->lost)));
    for (const struct doubted *d = retest->doubts; d && d < retest->doubts + retest->doubt_count;
         d++)
        add(spots, d->rule ? d->rule->id : NULL,
            xasprintf("%s (%" PRIu64 " event%s)", doubt_texts[d->doubt], d->events,
                      plural(d->events)));
    for (size_t i = 0; i < policy->rule_count; i++) {
        const char *reason = reason_for(retest, &policy->rules[i]);

        if (reason)
            add(spots, policy->rules[i].id, xstrdup(reason));
    }
}

static void changes_text(const struct changes *changes, const char *title, struct buf *out)
{
    uint64_t shown = 0;

    if (!changes->events) {
        buf_printf(out, "%s: nothing\n", title);
        return;
    }
    buf_printf(out, "%s: %" PRIu64 " event%s\n", title, changes->events, plural(changes->events));
    for (size_t i = 0; i < MIN_OF(changes->count, LINES_MAX); i++) {
        const struct change *change = changes->items[i];

        buf_printf(out, "  %6" PRIu64 "  %s: %s %s\n", change->count, change->rule, change->program,
                   change->action);
        shown += change->count;
    }
    if (shown < changes->events)
        buf_printf(out, "  and %" PRIu64 " more; --json lists up to %d\n", changes->events - shown,
                   CHANGES_MAX);
}

void retest_write_text(const struct retest *retest, struct buf *out)
{
    CLEANUP(blind_spots_free) struct blind_spots spots = {0};

    buf_printf(out, "Judged %" PRIu64 " event%s of %zu session%s.\n", retest->events,
               plural(retest->events), retest->sessions.count, plural(retest->sessions.count));
    changes_text(&retest->denied, "Newly denied", out);
    changes_text(&retest->allowed, "Newly allowed", out);
    find_blind_spots(retest, &spots);
    if (spots.count)
        buf_puts(out, "The record cannot judge:\n");
    for (size_t i = 0; i < spots.count; i++)
        buf_printf(out, "  %s: %s\n", spots.items[i].rule ? spots.items[i].rule : "any rule",
                   spots.items[i].reason);
}

static void changes_json(const struct changes *changes, const char *key, struct buf *out)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        char id[SESSION_ID_SIZE];
        AUTO_FREE char *first =
            xasprintf("%s:%" PRIu64, session_id_format(change->session, id), change->sequence);

        json_begin(out, NULL);
        json_put_string(out, "rule", change->rule);
        json_put_string(out, "program", change->program);
        json_put_string(out, "action", change->action);
        json_put_number(out, "count", change->count);
        json_put_string(out, "first", first);
        json_end(out);
    }
    json_end_list(out);
}

void retest_write_json(const struct retest *retest, struct buf *out)
{
    CLEANUP(blind_spots_free) struct blind_spots spots = {0};

    json_begin(out, NULL);
    json_put_number(out, "sessions", retest->sessions.count);
    json_put_number(out, "events", retest->events);
    changes_json(&retest->denied, "newly_denied", out);
    changes_json(&retest->allowed, "newly_allowed", out);
    json_put_number(out, "unlisted", retest->denied.unlisted + retest->allowed.unlisted);
    find_blind_spots(retest, &spots);
    json_begin_list(out, "cannot_judge");
    for (size_t i = 0; i < spots.count; i++) {
        json_begin(out, NULL);
        json_put_string(out, "rule", spots.items[i].rule);
        json_put_string(out, "reason", spots.items[i].reason);
        json_end(out);
    }
    json_end_list(out);
    json_end(out);
    buf_putc(out, '\n');
}
