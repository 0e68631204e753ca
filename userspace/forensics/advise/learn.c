#include "forensics/advise/learn.h"

#include <ctype.h>

#include "event/describe.h"
#include "forensics/report/display.h"
#include "policy/parse/load.h"

#define SESSIONS_SHOWN 5
#define POLICIES_MAX 16
#define PROGRAMS_SHOWN 3
#define OBSERVATIONS_MAX 100000

int learn_new(const char *allow, struct learn **out, struct error *error)
{
    CLEANUP(learn_free_p) struct learn *learn = xcalloc(1, sizeof(*learn));
    AUTO_FREE char *copy = xstrdup(allow ? allow : "");
    int r = policy_load_profile("default", &learn->reference, error);

    if (r < 0)
        return r;
    learn->reeval.policy = learn->reference;
    for (char *rest = copy, *rule; (rule = strsep(&rest, ", "));) {
        if (*rule)
            strings_add(&learn->allow, rule);
    }
    *out = take_ptr(learn);
    return 0;
}

void learn_free(struct learn *learn)
{
    for (size_t i = 0; i < learn->count; i++) {
        struct observation *observation = learn->observations[i];

        free(observation->text);
        free(observation->host);
        free(observation->rule);
        free(observation->example);
        strings_free(&observation->programs);
    }
    free(learn->observations);
    table_free_values(&learn->index);
    table_free_values(&learn->tunnels);
    strings_free(&learn->allow);
    strings_free(&learn->session_ids);
    strings_free(&learn->policies);
    free(learn->agent);
    reeval_free(&learn->reeval);
    policy_free_p(&learn->reference);
    free(learn);
}

static char *lower_case(struct text text)
{
    char *name = text_dup(text);

    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

/* `rule` is null unless this is an exception. A process picks the names, so hashes may collide. */
static struct observation *look_up(const struct learn *learn, enum observed_kind kind,
                                   const char *text, const char *rule, uint64_t *key)
{
    struct observation *observation;

    *key = table_key(table_key(kind, rule, text_of(rule).size), text, strlen(text));
    while ((observation = table_get(&learn->index, *key)) &&
           (observation->kind != kind || strcmp(observation->text, text) != 0 ||
            (rule && strcmp(observation->rule, rule) != 0)))
        ++*key;
    return observation;
}

const struct observation *learn_find(const struct learn *learn, enum observed_kind kind,
                                     const char *text)
{
    uint64_t key;

    return look_up(learn, kind, text, NULL, &key);
}

static struct observation *obtain(struct learn *learn, enum observed_kind kind, const char *text,
                                  const char *rule, const struct event *event)
{
    AUTO_FREE char *program = text_dup(process_name(event));
    uint64_t key;
    struct observation *observation = look_up(learn, kind, text, rule, &key);

    if (!observation) {
        observation = xcalloc(1, sizeof(*observation));
        *observation = (struct observation){
            .kind = kind, .text = xstrdup(text), .rule = rule ? xstrdup(rule) : NULL};
        table_put(&learn->index, key, observation);
        *ARRAY_PUSH(learn->observations, learn->count) = observation;
    }
    if (*program && !strings_have(&observation->programs, program)) {
        if (observation->programs.count < PROGRAMS_SHOWN)
            strings_add(&observation->programs, program);
        else
            observation->more_programs = true;
    }
    return observation;
}

/* If any rule outside --allow denied it, that rule is the one that is kept. */
static void note_verdict(const struct learn *learn, struct observation *observation,
                         const struct event *event)
{
    observation->alerted |= event->outcome == PK_ALERTED;
    if (event->outcome < PK_WOULD_DENY ||
        (observation->rule && !strings_have(&learn->allow, observation->rule)))
        return;
    free(observation->rule);
    observation->rule = text_dup(event->rule);
}

const char *learn_tunnel_rule(const struct learn *learn, const char *name)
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
        table_put(&learn->tunnels, key, text_dup(rule));
}

static const char *skip_labels(const char *name, unsigned count)
{
    while (count-- && strchr(name, '.'))
        name = strchr(name, '.') + 1;
    return name;
}

static void learn_name(struct learn *learn, struct reeval_session *session,
                       const struct event *event)
{
    AUTO_FREE char *name = lower_case(event->target), *domain = lower_case(event->second);
    struct reeval_result again = reeval_event(&learn->reeval, session, event);
    const struct pk_dns *dns = &learn->reeval.dns->dns;

    if (*domain)
        note_tunnel(learn, domain, event->rule);
    else if (again.denied && dns->is_tunnel && again.rule)
        note_tunnel(learn, skip_labels(name, dns->score.domain_start), text_of(again.rule->id));
    /* A tunnel makes any number of names, so it may fill only half of the table. */
    if (*name && (!learn_tunnel_rule(learn, name) || learn->count < OBSERVATIONS_MAX / 2))
        note_verdict(learn, obtain(learn, OBSERVED_NAME, name, NULL, event), event);
}

static void learn_connect(struct learn *learn, const struct event *event)
{
    AUTO_FREE char *name = lower_case(event->target);
    const char *host = *name ? name : FORMAT_ADDRESS(&event->address);
    AUTO_FREE char *text = xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, event->port);
    struct observation *observation;

    if (*name)
        obtain(learn, OBSERVED_NAME, name, NULL, event)->contacted = true;
    if (!connect_leaves_host(event))
        return;
    observation = obtain(learn, OBSERVED_DESTINATION, text, NULL, event);
    observation->portless = !event->port;
    if (*name && !observation->host)
        observation->host = xstrdup(name);
    note_verdict(learn, observation, event);
}

static void learn_exception(struct learn *learn, const struct event *event)
{
    AUTO_FREE char *program = program_path(event->process), *rule = text_dup(event->rule);
    struct observation *observation =
        obtain(learn, OBSERVED_EXCEPTION, program ? program : "", rule, event);
    struct buf example = {0};

    if (observation->example)
        return;
    describe_action(&example, event);
    observation->example = buf_string(&example);
}

/* Whether the denial is lifted by dns.allow or egress.allow, rather than by an exception. */
static bool is_about_lists(const struct learn *learn, const struct event *event)
{
    const struct rule *rule = recorded_rule(learn->reference, event);

    return event->type == EVENT_DNS || (rule && rule_has_operation(rule, PK_OP_EGRESS));
}

int learn_add(struct learn *learn, const struct event *event, struct error *error)
{
    struct reeval_session *session;

    if (event->type == EVENT_LOSS)
        learn->lost += event->count;
    if (event->session->host || event->type == EVENT_FINDING)
        return 0;
    if (!(session = reeval_session(&learn->reeval, event, text_of(NULL), error)))
        return -EINVAL;
    if (learn->session_ids.count < MIN_OF(learn->reeval.sessions.count, SESSIONS_SHOWN))
        strings_add(&learn->session_ids, FORMAT_SESSION(event->session->id));
    if (!learn->agent && event->session->agent.size)
        learn->agent = text_dup(event->session->agent);
    if (learn->count >= OBSERVATIONS_MAX)
        return error_set(error, E2BIG,
                         "the sessions hold more than %d names and destinations; choose fewer with "
                         "--session",
                         OBSERVATIONS_MAX);
    if ((event->type == EVENT_START || event->type == EVENT_POLICY) &&
        learn->policies.count < POLICIES_MAX) {
        AUTO_FREE char *name = text_dup(event->policy_name);

        strings_add(&learn->policies, name);
    }
    if (event->type == EVENT_DNS)
        learn_name(learn, session, event);
    else if (event->type == EVENT_CONNECT)
        learn_connect(learn, event);
    if (event->outcome >= PK_WOULD_DENY && !(event->flags & (PK_FLAG_QUIET | PK_FLAG_BOUND)) &&
        event->type != EVENT_STATUS && !is_about_lists(learn, event))
        learn_exception(learn, event);
    return 0;
}
