#include "forensics/advise/backtest.h"

#include <inttypes.h>

#include "base/json.h"
#include "event/describe.h"
#include "forensics/advise/reeval.h"
#include "forensics/report/display.h"
#include "forensics/report/rowset.h"

#define LINES_MAX 100

/* These are evaluated from connects and look-ups, which are recorded under any policy. */
#define NETWORK_OPERATIONS                                                                         \
    (1U << PK_OP_DNS_TUNNEL | 1U << PK_OP_DNS_NAME | 1U << PK_OP_DNS_MALFORMED |                   \
     1U << PK_OP_EGRESS | 1U << PK_OP_AFTER_EXPOSURE)

#define CHANGES_MAX 10000 /* distinct ones that are kept, of each kind */

/* A row's key is its rule, program and action: escaped, and each NUL-terminated. */
struct changes {
    struct rowset rows;
    uint64_t events;
};

struct unknown_count {
    const struct rule *rule; /* or null for any */
    enum unknown unknown;
    uint64_t events;
};

struct backtest {
    struct reeval reeval;
    uint64_t events, lost;
    uint64_t compat;   /* sessions on that engine */
    uint64_t homeless; /* sessions whose start is not in the record */
    struct changes denied, allowed;
    struct unknown_count *unknowns;
    size_t unknown_count;
};

struct backtest *backtest_new(const struct policy *policy)
{
    struct backtest *backtest = xcalloc(1, sizeof(*backtest));

    backtest->reeval.policy = policy;
    backtest->denied.rows = backtest->allowed.rows = rowset_new(SIZE_MAX);
    return backtest;
}

void backtest_free(struct backtest *backtest)
{
    reeval_free(&backtest->reeval);
    rowset_free(&backtest->denied.rows);
    rowset_free(&backtest->allowed.rows);
    free(backtest->unknowns);
    free(backtest);
}

size_t backtest_sessions(const struct backtest *backtest)
{
    return backtest->reeval.sessions.count;
}

static void note_change(struct changes *changes, const struct event *event, struct text rule)
{
    AUTO_BUF struct buf key = {0};

    display_text(&key, rule);
    buf_putc(&key, '\0');
    display_text(&key, process_name(event));
    buf_putc(&key, '\0');
    describe_action(&key, event);
    if (changes->rows.count == CHANGES_MAX)
        changes->rows.budget = 0;
    rowset_add(&changes->rows, buf_contents(&key), event);
    changes->events++;
}

static const char *next_part(const char *part)
{
    return part + strlen(part) + 1;
}

static void note_unknown(struct backtest *backtest, const struct reeval_result *result)
{
    const struct rule *rule = result->unknown == UNKNOWN_CUT_PATH ? NULL : result->rule;

    for (size_t i = 0; i < backtest->unknown_count; i++) {
        if (backtest->unknowns[i].rule == rule &&
            backtest->unknowns[i].unknown == result->unknown) {
            backtest->unknowns[i].events++;
            return;
        }
    }
    *ARRAY_PUSH(backtest->unknowns, backtest->unknown_count) =
        (struct unknown_count){rule, result->unknown, 1};
}

/* The candidate replaces only the session's own policy, so denials by other layers stay. */
static bool stays_denied(const struct reeval_session *session, const struct event *event)
{
    return event->flags & PK_FLAG_BOUND ||
           (session->policy_hash[0] &&
            !text_equal(event->policy_hash, text_of(session->policy_hash)));
}

static void compare(struct backtest *backtest, struct reeval_session *session,
                    const struct event *event)
{
    struct reeval_result result = reeval_event(&backtest->reeval, session, event);
    bool was_denied = event->outcome >= PK_WOULD_DENY;

    backtest->events++;
    if (was_denied && stays_denied(session, event))
        return;
    if (result.unknown)
        note_unknown(backtest, &result);
    else if (result.denied && !was_denied)
        note_change(&backtest->denied, event,
                    text_of(result.rule ? result.rule->id : "limit.bound"));
    else if (was_denied && !result.denied)
        note_change(&backtest->allowed, event, event->rule);
}

int backtest_add(struct backtest *backtest, const struct event *event, struct error *error)
{
    struct reeval_session *session;

    if (event->type == EVENT_LOSS)
        backtest->lost += event->count;
    if (event->session->host)
        return 0;
    if (!table_get(&backtest->reeval.sessions, event->session->id)) {
        backtest->homeless += event->type != EVENT_START;
        backtest->compat += field_says(event, FIELD_ENGINE, "compat");
    }
    session = reeval_session(&backtest->reeval, event, event_field_text(event, FIELD_HOME), error);
    if (!session)
        return -EINVAL;
    if (type_has(event->type, TRAIT_GRANTABLE) && (event->type != EVENT_EXEC || event->process))
        compare(backtest, session, event);
    return 0;
}

static const char *const unknown_texts[UNKNOWN_COUNT] = {
    [UNKNOWN_CUT_PATH] = "the path was recorded without its start",
    [UNKNOWN_PROGRAM] = "it has program exceptions, and the program is not in the record",
    [UNKNOWN_OWN_SERVER] = "the record does not say whether the session itself served the socket",
    [UNKNOWN_OTHER_NAME] = ("it denied a path that its patterns do not spell: a link, a mount, one "
                            "named by a variable, or one that the candidate no longer lists"),
};

/* `rule` is null for any rule. It frees `reason`. */
static void put_blind_spot(struct buf *out, bool json, const char *rule, char *reason)
{
    if (json) {
        json_begin(out, NULL);
        json_put_string(out, "rule", rule);
        json_put_string(out, "reason", reason);
        json_end(out);
    } else {
        buf_printf(out, "  %s: %s\n", rule ?: "any rule", reason);
    }
    free(reason);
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

/* Returns why the record may lack what the rule denies. Shipped rules were always recorded. */
static const char *reason_for(const struct backtest *backtest, const struct rule *rule)
{
    if (rule->action != PK_ACTION_DENY || rule->shipped)
        return NULL;
    if (rule->operations & ~NETWORK_OPERATIONS)
        return "an operation is recorded only if a rule named it at the time";
    if (uses_variable(&rule->files) || uses_variable(&rule->sockets))
        return "the values of variables are not recorded, so their defaults were used";
    if (backtest->compat && rule->files.count && rule->access & PK_ACCESS_READ)
        return "the compat engine records a read through io_uring only if a rule named the file "
               "at the time";
    return NULL;
}

static void put_blind_spots(const struct backtest *backtest, bool json, struct buf *out)
{
    const struct policy *policy = backtest->reeval.policy;

    if (backtest->reeval.sparse)
        put_blind_spot(out, json, NULL,
                       xasprintf("%" PRIu64 " session%s recorded violations only",
                                 backtest->reeval.sparse, plural(backtest->reeval.sparse)));
    if (backtest->homeless)
        put_blind_spot(out, json, NULL,
                       xasprintf("~ is unknown in %" PRIu64
                                 " session%s whose start is not in the record",
                                 backtest->homeless, plural(backtest->homeless)));
    if (backtest->lost)
        put_blind_spot(
            out, json, NULL,
            xasprintf("%" PRIu64 " event%s lost", backtest->lost, plural(backtest->lost)));
    for (const struct unknown_count *d = backtest->unknowns;
         d && d < backtest->unknowns + backtest->unknown_count; d++)
        put_blind_spot(out, json, d->rule ? d->rule->id : NULL,
                       xasprintf("%s (%" PRIu64 " event%s)", unknown_texts[d->unknown], d->events,
                                 plural(d->events)));
    for (size_t i = 0; i < policy->rule_count; i++) {
        const char *reason = reason_for(backtest, &policy->rules[i]);

        if (reason)
            put_blind_spot(out, json, policy->rules[i].id, xstrdup(reason));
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
    for (size_t i = 0; i < MIN_OF(changes->rows.count, LINES_MAX); i++) {
        const struct row *change = changes->rows.rows[i];
        const char *program = next_part(change->key);

        buf_printf(out, "  %6" PRIu64 "  %s: %s %s\n", change->count, change->key, program,
                   next_part(program));
        shown += change->count;
    }
    if (shown < changes->events)
        buf_printf(out, "  and %" PRIu64 " more; --json lists up to %d\n", changes->events - shown,
                   CHANGES_MAX);
}

void backtest_write_text(const struct backtest *backtest, struct buf *out)
{
    AUTO_BUF struct buf spots = {0};

    buf_printf(out, "Judged %" PRIu64 " event%s of %zu session%s.\n", backtest->events,
               plural(backtest->events), backtest->reeval.sessions.count,
               plural(backtest->reeval.sessions.count));
    changes_text(&backtest->denied, "Newly denied", out);
    changes_text(&backtest->allowed, "Newly allowed", out);
    put_blind_spots(backtest, false, &spots);
    if (spots.size)
        buf_printf(out, "The record cannot judge:\n%s", buf_string(&spots));
}

static void changes_json(const struct changes *changes, const char *key, struct buf *out)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < changes->rows.count; i++) {
        const struct row *change = changes->rows.rows[i];
        const char *program = next_part(change->key);

        json_begin(out, NULL);
        json_put_string(out, "rule", change->key);
        json_put_string(out, "program", program);
        json_put_string(out, "action", next_part(program));
        json_put_number(out, "count", change->count);
        json_put_string(out, "first", FORMAT_EVENT_ID(change->session, change->sequence));
        json_end(out);
    }
    json_end_list(out);
}

void backtest_write_json(const struct backtest *backtest, struct buf *out)
{
    json_begin(out, NULL);
    json_put_number(out, "sessions", backtest->reeval.sessions.count);
    json_put_number(out, "events", backtest->events);
    changes_json(&backtest->denied, "newly_denied", out);
    changes_json(&backtest->allowed, "newly_allowed", out);
    json_put_number(out, "unlisted",
                    backtest->denied.rows.unlisted + backtest->allowed.rows.unlisted);
    json_begin_list(out, "cannot_judge");
    put_blind_spots(backtest, true, out);
    json_end_list(out);
    json_end(out);
    buf_putc(out, '\n');
}
