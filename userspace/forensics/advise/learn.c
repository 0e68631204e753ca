#include <ctype.h>

#include "base/mem.h"
#include "base/strings.h"
#include "event/describe.h"
#include "event/names.h"
#include "forensics/advise/learn_state.h"

#define SESSIONS_SHOWN 5
#define POLICIES_MAX 16

int learn_new(const char *allow, struct learn **out, struct error *error)
{
    CLEANUP(learn_free_p) struct learn *learn = xcalloc(1, sizeof(*learn));
    AUTO_FREE char *copy = xstrdup(allow ? allow : "");
    int r = policy_load_profile("default", &learn->reference, error);

    if (r < 0)
        return r;
    learn->rejudge.policy = learn->reference;
    for (char *rest = copy, *rule; (rule = strsep(&rest, ", "));) {
        if (*rule)
            strings_add(&learn->allow, rule);
    }
    *out = take_ptr(learn);
    return 0;
}

void learn_free(struct learn *learn)
{
    struct table_entry *entry;

    for (size_t i = 0; i < learn->count; i++) {
        struct lesson *lesson = learn->lessons[i];

        free(lesson->text);
        free(lesson->host);
        free(lesson->rule);
        free(lesson->example);
        strings_free(&lesson->programs);
    }
    for (size_t at = 0; (entry = table_next(&learn->sessions, &at));)
        rejudge_close_session(entry->value);
    free(learn->lessons);
    table_free_values(&learn->index);
    table_free_values(&learn->tunnels);
    table_free_values(&learn->sessions);
    strings_free(&learn->allow);
    strings_free(&learn->session_ids);
    strings_free(&learn->policies);
    free(learn->agent);
    rejudge_free(&learn->rejudge);
    policy_free_p(&learn->reference);
    free(learn);
}

static char *string_of(struct text text)
{
    return xmemdup(text.size ? text.data : "", text.size);
}

static char *lower_case(struct text text)
{
    char *name = string_of(text);

    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

/* `rule` is null for all but exceptions. Equal keys are told apart, since a process picks names. */
static struct lesson *look_up(const struct learn *learn, enum lesson_kind kind, const char *text,
                              const char *rule, uint64_t *key)
{
    struct lesson *lesson;

    *key = table_key(table_key(kind, rule, text_of(rule).size), text, strlen(text));
    while ((lesson = table_get(&learn->index, *key)) &&
           (lesson->kind != kind || strcmp(lesson->text, text) != 0 ||
            (rule && strcmp(lesson->rule, rule) != 0)))
        ++*key;
    return lesson;
}

const struct lesson *lesson_find(const struct learn *learn, enum lesson_kind kind, const char *text)
{
    uint64_t key;

    return look_up(learn, kind, text, NULL, &key);
}

static struct lesson *obtain(struct learn *learn, enum lesson_kind kind, const char *text,
                             const char *rule, const struct event *event)
{
    AUTO_FREE char *program = string_of(event->process ? event->process->name : text_of(NULL));
    uint64_t key;
    struct lesson *lesson = look_up(learn, kind, text, rule, &key);

    if (!lesson) {
        lesson = xcalloc(1, sizeof(*lesson));
        *lesson = (struct lesson){
            .kind = kind, .text = xstrdup(text), .rule = rule ? xstrdup(rule) : NULL};
        table_put(&learn->index, key, lesson);
        *ARRAY_PUSH(learn->lessons, learn->count) = lesson;
    }
    if (*program && !strings_have(&lesson->programs, program)) {
        if (lesson->programs.count < PROGRAMS_SHOWN)
            strings_add(&lesson->programs, program);
        else
            lesson->more_programs = true;
    }
    return lesson;
}

/* One denial that the user did not ask for outweighs any number that they did. */
static void note_verdict(const struct learn *learn, struct lesson *lesson,
                         const struct event *event)
{
    lesson->alerted |= event->outcome == PK_ALERTED;
    if (event->outcome < PK_WOULD_DENY ||
        (lesson->rule && !strings_have(&learn->allow, lesson->rule)))
        return;
    free(lesson->rule);
    lesson->rule = string_of(event->rule);
}

const char *tunnel_rule(const struct learn *learn, const char *name)
{
    for (; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL) {
        const char *rule = table_get(&learn->tunnels, table_key(0, name, strlen(name)));

        if (rule)
            return rule;
    }
    return NULL;
}

/* The queries that got out before a tunnel was cut off are part of it. */
static void note_tunnel(struct learn *learn, const char *domain, struct text rule)
{
    uint64_t key = table_key(0, domain, strlen(domain));

    if (!table_get(&learn->tunnels, key))
        table_put(&learn->tunnels, key, string_of(rule));
}

static const char *skip_labels(const char *name, unsigned count)
{
    while (count-- && strchr(name, '.'))
        name = strchr(name, '.') + 1;
    return name;
}

static void learn_name(struct learn *learn, struct rejudge_session *session,
                       const struct event *event)
{
    AUTO_FREE char *name = lower_case(event->target), *domain = lower_case(event->second);
    struct rejudged again = rejudge_event(&learn->rejudge, session, event);
    const struct pk_dns *dns = &learn->rejudge.dns->dns;

    if (*domain)
        note_tunnel(learn, domain, event->rule);
    else if (again.denied && dns->is_tunnel && again.rule)
        note_tunnel(learn, skip_labels(name, dns->score.domain_start), text_of(again.rule->id));
    /* A tunnel has no end of names. */
    if (*name && (!tunnel_rule(learn, name) || learn->count < LESSONS_MAX / 2))
        note_verdict(learn, obtain(learn, LESSON_NAME, name, NULL, event), event);
}

static void learn_destination(struct learn *learn, const struct event *event)
{
    AUTO_FREE char *name = lower_case(event->target);
    char address[ADDRESS_TEXT_SIZE];
    const char *host = *name ? name : address_format(&event->address, address);
    AUTO_FREE char *text = xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, event->port);
    struct lesson *lesson = obtain(learn, LESSON_DESTINATION, text, NULL, event);

    lesson->portless = !event->port;
    if (*name && !lesson->host)
        lesson->host = xstrdup(name);
    note_verdict(learn, lesson, event);
}

static void learn_exception(struct learn *learn, const struct event *event)
{
    AUTO_FREE char *program = program_path(event->process), *rule = string_of(event->rule);
    struct lesson *lesson = obtain(learn, LESSON_EXCEPTION, program ? program : "", rule, event);
    struct buf example = {0};

    if (lesson->example)
        return;
    describe_action(&example, event);
    lesson->example = buf_string(&example);
}

/* Denials by these are lifted by a list of names or destinations, and not by an exception. */
static bool is_about_lists(const struct learn *learn, const struct event *event)
{
    AUTO_FREE char *id = string_of(event->rule);
    const struct rule *rule = policy_rule(learn->reference, pk_rule_key(id));

    return event->type == EVENT_DNS || (rule && rule->operations & 1U << PK_OP_EGRESS);
}

static void learn_connect(struct learn *learn, const struct event *event)
{
    AUTO_FREE char *name = lower_case(event->target);

    if (*name)
        obtain(learn, LESSON_NAME, name, NULL, event)->contacted = true;
    if (connect_leaves_host(event))
        learn_destination(learn, event);
}

static int open_session(struct learn *learn, const struct event *event,
                        struct rejudge_session **out, struct error *error)
{
    char id[SESSION_ID_SIZE];

    *out = xcalloc(1, sizeof(**out));
    table_put(&learn->sessions, event->session->id, *out);
    if (learn->session_ids.count < SESSIONS_SHOWN)
        strings_add(&learn->session_ids, session_id_format(event->session->id, id));
    if (!learn->agent && event->session->agent.size)
        learn->agent = string_of(event->session->agent);
    learn->sparse += text_equal(event_field_text(event, "record"), text_of("violations"));
    return rejudge_open_session(&learn->rejudge, 0, NULL, *out, error);
}

int learn_add(struct learn *learn, const struct event *event, struct error *error)
{
    struct rejudge_session *session = table_get(&learn->sessions, event->session->id);
    int r;

    if (event->type == EVENT_LOSS)
        learn->lost += event->count;
    if (event->session->host || event->type == EVENT_FINDING)
        return 0;
    if (!session && (r = open_session(learn, event, &session, error)) < 0)
        return r;
    if (learn->count >= LESSONS_MAX)
        return error_set(error, E2BIG,
                         "the sessions hold more than %d names and destinations; choose fewer with "
                         "--session",
                         LESSONS_MAX);
    if ((event->type == EVENT_START || event->type == EVENT_POLICY) &&
        learn->policies.count < POLICIES_MAX) {
        AUTO_FREE char *name = string_of(event->policy_name);

        if (!strings_have(&learn->policies, name))
            strings_add(&learn->policies, name);
    }
    if (event->type == EVENT_STOP)
        rejudge_close_session(session);
    else if (event->type == EVENT_DNS)
        learn_name(learn, session, event);
    else if (event->type == EVENT_CONNECT)
        learn_connect(learn, event);
    if (event->outcome >= PK_WOULD_DENY && !(event->flags & (PK_FLAG_QUIET | PK_FLAG_BOUND)) &&
        event->type != EVENT_STATUS && !is_about_lists(learn, event))
        learn_exception(learn, event);
    return 0;
}
