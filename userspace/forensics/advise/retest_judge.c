#include "forensics/advise/retest_judge.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "logic/egress.h"

#define VISITED_MAX 65536

/* The candidate, compiled for one user and home. */
struct setting {
    struct image image;
    struct judge *judge;
};

static char present;

char *program_path(const struct event_process *process)
{
    AUTO_FREE char *joined = NULL;
    struct text path;

    if (!process || process->flags & PROCESS_PATH_CUT)
        return NULL;
    path = process->script.size ? process->script : process->path;
    if (!path.size || (path.data[0] != '/' && !process->cwd.size))
        return NULL;
    if (path.data[0] == '/')
        joined = xmemdup(path.data, path.size);
    else
        joined = xasprintf("/%.*s/%.*s", (int)process->cwd.size, process->cwd.data, (int)path.size,
                           path.data);
    return path_plain(joined);
}

/* The record lacks the session's resolvers, but no egress rule is ever applied to one. */
static bool may_be_resolver(const struct event *event)
{
    return !text_equal(event->rule, text_of("net.egress")) &&
           !text_equal(event->rule, text_of("net.egress.after-exposure"));
}

bool connect_leaves_host(const struct event *event)
{
    return pk_is_egress(&event->address, event->port, may_be_resolver(event));
}

int rejudge_open_session(struct rejudge *rejudge, uint32_t uid, const char *home,
                         struct rejudge_session *out, struct error *error)
{
    uint64_t key = table_key(uid, home, text_of(home).size);
    struct setting *setting = table_get(&rejudge->settings, key);
    char *const none[] = {NULL};
    int r;

    if (!setting) {
        const struct policy_context context = {.seed = {1, 2},
                                               .uid = uid,
                                               .homes = {home},
                                               .environment = none,
                                               .own_files = none,
                                               .own_secrets = none};

        setting = xcalloc(1, sizeof(*setting));
        if ((r = policy_compile(rejudge->policy, &context, &setting->image, error)) < 0) {
            free(setting);
            return r;
        }
        setting->judge = judge_new(&setting->image, false);
        table_put(&rejudge->settings, key, setting);
    }
    *out = (struct rejudge_session){.image = &setting->image, .judge = setting->judge};
    return rejudge->dns ? 0 : dns_client_new(&setting->image, false, &rejudge->dns, error);
}

void rejudge_close_session(struct rejudge_session *session)
{
    free(take_ptr(session->dns));
    table_free(&session->visited);
}

void rejudge_free(struct rejudge *rejudge)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&rejudge->settings, &at));) {
        struct setting *setting = entry->value;

        judge_free(setting->judge);
        image_free(&setting->image);
    }
    table_free_values(&rejudge->settings);
    dns_client_free_p(&rejudge->dns);
}

/* One event's trial. */
struct trial {
    struct rejudge *rejudge;
    struct rejudge_session *session;
    struct pk_subject subject;
    struct pk_verdict verdict;
    uint64_t recorded_rule;
    bool covered; /* the candidate's rule of that id names the thing, or excepts it */
};

static bool holds_rule(const struct trial *trial, const struct pk_set *guards)
{
    for (size_t i = 0; i < guards->count; i++) {
        if (pk_find(trial->session->image->cells, guards->keys[i])->guard.rule ==
            trial->recorded_rule)
            return true;
    }
    return false;
}

static void weigh(struct trial *trial, struct judgement judgement)
{
    trial->covered |= holds_rule(trial, &judgement.guards) || holds_rule(trial, &judgement.lifted);
    judgement.verdict.exposes |= trial->verdict.exposes;
    if (judgement.verdict.rank > trial->verdict.rank)
        trial->verdict = judgement.verdict;
}

/* A path that lacks its start is put in a folder that only the patterns for anywhere match. */
static void weigh_path(struct trial *trial, struct text path, uint8_t access)
{
    AUTO_FREE char *whole = NULL;

    if (!path.size)
        return;
    whole =
        xasprintf("%s%.*s", strchr("/@", path.data[0]) ? "" : "/.../", (int)path.size, path.data);
    if (*whole)
        weigh(trial,
              judge_path(trial->session->judge,
                         (struct pk_question){.subject = trial->subject, .access = access}, whole));
}

static void weigh_operation(struct trial *trial, uint32_t operation)
{
    weigh(trial, judge_operation(trial->session->judge, trial->subject, operation));
}

static struct pk_verdict ask_dns(struct trial *trial, struct text name, uint16_t type,
                                 uint64_t time)
{
    AUTO_BUF struct buf query = {0};

    if (dns_query_build(name, type, &query, NULL) < 0)
        query.size = 0;
    return dns_client_send(trial->rejudge->dns, buf_string(&query), query.size, time);
}

static bool name_opens(struct trial *trial, const struct event *event)
{
    const struct pk_set *entries = &trial->rejudge->dns->dns.listing.egress;

    if (!event->target.size)
        return false;
    ask_dns(trial, event->target, 1, event->time);
    for (size_t i = 0; i < entries->count; i++) {
        if (pk_dns_opens_port(trial->session->image->cells, entries->keys[i], event->port))
            return true;
    }
    return false;
}

/* A destination is known by its address, and by its name. */
static bool visit(struct table *visited, const struct event *event, bool note)
{
    const uint64_t keys[] = {table_key(0, &event->address, sizeof(event->address)),
                             table_key(1, event->target.data, event->target.size)};
    bool known = false;

    for (size_t i = 0; i < (event->target.size ? 2U : 1U); i++) {
        known |= table_get(visited, keys[i]) != NULL;
        if (note && visited->count < VISITED_MAX)
            table_put(visited, keys[i], &present);
    }
    return known;
}

static void weigh_connect(struct trial *trial, const struct event *event)
{
    const struct rule *recorded = policy_rule(trial->rejudge->policy, trial->recorded_rule);
    unsigned known = (name_opens(trial, event) ? ADDRESS_NAMED : 0) |
                     (may_be_resolver(event) ? ADDRESS_RESOLVER : 0);

    weigh(trial, judge_address(trial->session->judge, trial->subject, &event->address, event->port,
                               known));
    /* Only the rule shows that this was the port of picket's metrics. */
    if (recorded && recorded->operations & 1U << PK_OP_PICKET_PROCESS && !recorded->connects.count)
        weigh_operation(trial, PK_OP_PICKET_PROCESS);
    if (!connect_leaves_host(event))
        return;
    if (trial->session->exposed && !visit(&trial->session->visited, event, false))
        weigh_operation(trial, PK_OP_AFTER_EXPOSURE);
    visit(&trial->session->visited, event, trial->verdict.outcome != PK_DENIED);
}

/* The record holds a query's name alone, so what the kernel found in its other bytes stands. */
static void weigh_dns(struct trial *trial, const struct event *event)
{
    struct dns_client *client = trial->rejudge->dns;
    struct rejudge_session *session = trial->session;

    if (text_equal(event->rule, text_of("dns.tunnel.malformed")) || !event->target.size) {
        trial->verdict = ask_dns(trial, text_of(".."), 0, event->time);
        return;
    }
    if (!session->dns)
        session->dns = xcalloc(1, sizeof(*session->dns));
    client->state = *session->dns;
    trial->verdict = ask_dns(trial, event->target, event->query_type, event->time);
    *session->dns = client->state;
    if (event->second.size && !client->dns.layers[0].exempts)
        weigh_operation(trial, PK_OP_DNS_TUNNEL);
}

static void weigh_event(struct trial *trial, const struct event *event)
{
    switch (event->type) {
    case EVENT_EXEC:
        weigh_path(trial, event->process->path, PK_ACCESS_READ | PK_ACCESS_EXEC);
        break;
    case EVENT_FILE:
        /* Folders may be listed, and devices opened, whatever their names. */
        if (event->op != PK_FILE_OPEN || !(S_ISDIR(event->mode) || S_ISCHR(event->mode)))
            weigh_path(trial, event->target, event->access);
        weigh_path(trial, event->second, PK_ACCESS_WRITE);
        break;
    case EVENT_UNIX:
        weigh_path(trial, event->target, PK_ACCESS_CONNECT);
        break;
    case EVENT_CONNECT:
        weigh_connect(trial, event);
        break;
    case EVENT_DNS:
        weigh_dns(trial, event);
        break;
    default:
        weigh_operation(trial, event->op);
    }
}

static enum doubt doubt_about(const struct trial *trial, const struct event *event,
                              const struct rejudged *result, bool has_program)
{
    const struct rule *recorded = policy_rule(trial->rejudge->policy, trial->recorded_rule);
    bool was_denied = event->outcome >= PK_WOULD_DENY;

    if (!result->denied && (event->target_cut || event->second_cut))
        return DOUBT_CUT_PATH;
    if (result->denied == was_denied)
        return DOUBT_NONE;
    if (result->denied && result->rule && result->rule->except.programs.count && !has_program)
        return DOUBT_PROGRAM;
    if (result->denied && result->rule && result->rule->except.own_servers)
        return DOUBT_OWN_SERVER;
    /* The kernel also knows a file by its inode, and patterns by the session's variables. */
    if (was_denied && (event->type == EVENT_FILE || event->type == EVENT_UNIX) && recorded &&
        recorded->action == PK_ACTION_DENY && !trial->covered)
        return DOUBT_OTHER_NAME;
    return DOUBT_NONE;
}

struct rejudged rejudge_event(struct rejudge *rejudge, struct rejudge_session *session,
                              const struct event *event)
{
    AUTO_FREE char *rule = xmemdup(event->rule.size ? event->rule.data : "", event->rule.size);
    /* An exec is judged for the program that asks for it, which a fork has from its parent. */
    AUTO_FREE char *program =
        program_path(event->type == EVENT_EXEC ? event->parent : event->process);
    struct trial trial = {
        .rejudge = rejudge,
        .session = session,
        .subject = judge_subject(session->judge, program, event->role ? event->role : PK_ROLE_TOOL),
        .recorded_rule = pk_rule_key(rule),
    };
    struct rejudged result;

    weigh_event(&trial, event);
    result = (struct rejudged){.denied = trial.verdict.outcome == PK_DENIED,
                               .rule = policy_rule(rejudge->policy, trial.verdict.rule)};
    session->exposed |= trial.verdict.exposes && !result.denied;
    result.doubt = doubt_about(&trial, event, &result, program != NULL);
    if (result.doubt == DOUBT_OTHER_NAME)
        result.rule = policy_rule(rejudge->policy, trial.recorded_rule);
    return result;
}
