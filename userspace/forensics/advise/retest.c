#include "base/mem.h"
#include "event/describe.h"
#include "forensics/advise/retest_state.h"

struct session {
    struct rejudge_session judged;
    char policy_hash[65]; /* of its own policy, or empty */
};

struct retest *retest_new(const struct policy *policy)
{
    struct retest *retest = xcalloc(1, sizeof(*retest));

    retest->rejudge.policy = policy;
    return retest;
}

static void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i]->rule);
        free(changes->items[i]->program);
        free(changes->items[i]->action);
    }
    free(changes->items);
    table_free_values(&changes->index);
}

void retest_free(struct retest *retest)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&retest->sessions, &at));)
        rejudge_close_session(&((struct session *)entry->value)->judged);
    table_free_values(&retest->sessions);
    rejudge_free(&retest->rejudge);
    changes_free(&retest->denied);
    changes_free(&retest->allowed);
    free(retest->doubts);
    free(retest);
}

size_t retest_sessions(const struct retest *retest)
{
    return retest->sessions.count;
}

static char *escaped(struct text text)
{
    struct buf out = {0};

    text_escape(&out, text.data, text.size);
    return buf_string(&out);
}

static void note_change(struct changes *changes, const struct event *event, struct text rule)
{
    struct text program = event->process ? event->process->name : (struct text){0};
    AUTO_BUF struct buf action = {0};
    struct change *change;
    uint64_t key;

    describe_action(&action, event);
    key = table_key(table_key(table_key(0, rule.data, rule.size), program.data, program.size),
                    action.data, action.size);
    changes->events++;
    change = table_get(&changes->index, key);
    if (!change && changes->count == CHANGES_MAX) {
        changes->unlisted++;
        return;
    }
    if (!change) {
        change = xmemdup(&(struct change){.rule = escaped(rule),
                                          .program = escaped(program),
                                          .action = xstrdup(buf_string(&action)),
                                          .session = event->session->id,
                                          .sequence = event->sequence},
                         sizeof(*change));
        table_put(&changes->index, key, change);
        *ARRAY_PUSH(changes->items, changes->count) = change;
    }
    change->count++;
}

static void note_doubt(struct retest *retest, const struct rejudged *result)
{
    const struct rule *rule = result->doubt == DOUBT_CUT_PATH ? NULL : result->rule;

    for (size_t i = 0; i < retest->doubt_count; i++) {
        if (retest->doubts[i].rule == rule && retest->doubts[i].doubt == result->doubt) {
            retest->doubts[i].events++;
            return;
        }
    }
    *ARRAY_PUSH(retest->doubts, retest->doubt_count) = (struct doubted){rule, result->doubt, 1};
}

static int open_session(struct retest *retest, const struct event *event, struct session **out,
                        struct error *error)
{
    struct text home = event->type == EVENT_START ? event_field_text(event, "home") : text_of(NULL);
    AUTO_FREE char *path = home.size ? xmemdup(home.data, home.size) : NULL;

    *out = xcalloc(1, sizeof(**out));
    table_put(&retest->sessions, event->session->id, *out);
    retest->homeless += event->type != EVENT_START;
    retest->sparse += text_equal(event_field_text(event, "record"), text_of("violations"));
    retest->compat += text_equal(event_field_text(event, "engine"), text_of("compat"));
    return rejudge_open_session(&retest->rejudge, event->session->uid, path, &(*out)->judged,
                                error);
}

static bool can_be_denied(const struct event *event)
{
    return (event->type == EVENT_EXEC && event->process) || event->type == EVENT_FILE ||
           event->type == EVENT_CONNECT || event->type == EVENT_UNIX || event->type == EVENT_DNS ||
           event->type == EVENT_OPERATION;
}

/* A candidate replaces the session's own policy: not a parent's or the administrator's. */
static bool stays_denied(const struct session *session, const struct event *event)
{
    return event->flags & PK_FLAG_BOUND ||
           (session->policy_hash[0] &&
            !text_equal(event->policy_hash, text_of(session->policy_hash)));
}

static void compare(struct retest *retest, struct session *session, const struct event *event)
{
    struct rejudged result = rejudge_event(&retest->rejudge, &session->judged, event);
    bool was_denied = event->outcome >= PK_WOULD_DENY;

    retest->events++;
    if (was_denied && stays_denied(session, event))
        return;
    if (result.doubt)
        note_doubt(retest, &result);
    else if (result.denied && !was_denied)
        note_change(&retest->denied, event, text_of(result.rule ? result.rule->id : "limit.bound"));
    else if (was_denied && !result.denied)
        note_change(&retest->allowed, event, event->rule);
}

int retest_add(struct retest *retest, const struct event *event, struct error *error)
{
    struct session *session = table_get(&retest->sessions, event->session->id);
    int r;

    if (event->type == EVENT_LOSS)
        retest->lost += event->count;
    if (event->session->host)
        return 0;
    if (!session && (r = open_session(retest, event, &session, error)) < 0)
        return r;
    if ((event->type == EVENT_START || event->type == EVENT_POLICY) && event->policy_hash.size)
        snprintf(session->policy_hash, sizeof(session->policy_hash), "%.*s",
                 (int)event->policy_hash.size, event->policy_hash.data);
    if (event->type == EVENT_STOP)
        rejudge_close_session(&session->judged);
    if (can_be_denied(event))
        compare(retest, session, event);
    return 0;
}
