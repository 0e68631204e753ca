#include "forensics/advise/reeval.h"

#include <sys/stat.h>

#include "base/paths.h"
#include "forensics/report/display.h"
#include "logic/egress.h"
#include "policy/compile/compile.h"

#define VISITED_MAX 65536

/* The candidate, compiled for one user and home. */
struct setting {
    struct compiled_policy compiled;
    struct evaluator *evaluator;
};

static char present;

const struct rule *recorded_rule(const struct policy *policy, const struct event *event)
{
    AUTO_FREE char *id = text_dup(event->rule);

    return policy_rule(policy, pk_rule_key(id));
}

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

/*
 * The record does not list the resolvers. Egress rules skip them, so an egress denial rules one
 * out.
 */
static bool may_be_resolver(const struct event *event)
{
    return !text_equal(event->rule, text_of("net.egress")) &&
           !text_equal(event->rule, text_of("net.egress.after-exposure"));
}

bool connect_leaves_host(const struct event *event)
{
    return pk_is_egress(&event->address, event->port, may_be_resolver(event));
}

static int open_session(struct reeval *reeval, uint32_t uid, struct text home,
                        struct reeval_session *out, struct error *error)
{
    uint64_t key = table_key(uid, home.data, home.size);
    struct setting *setting = table_get(&reeval->settings, key);
    AUTO_FREE char *path = home.size ? text_dup(home) : NULL;
    char *const none[] = {NULL};
    const struct policy_context context = {.seed = {1, 2},
                                           .uid = uid,
                                           .homes = {path},
                                           .environment = none,
                                           .own_files = none,
                                           .own_secrets = none};
    int r;

    if (!setting) {
        setting = xcalloc(1, sizeof(*setting));
        if ((r = policy_compile(reeval->policy, &context, &setting->compiled, error)) < 0) {
            free(setting);
            return r;
        }
        setting->evaluator = evaluator_new(&setting->compiled, false);
        table_put(&reeval->settings, key, setting);
    }
    *out = (struct reeval_session){.compiled = &setting->compiled, .evaluator = setting->evaluator};
    return reeval->dns ? 0 : dns_client_new(&setting->compiled, false, &reeval->dns, error);
}

static void close_session(struct reeval_session *session)
{
    free(take_ptr(session->dns));
    table_free(&session->visited);
}

struct reeval_session *reeval_session(struct reeval *reeval, const struct event *event,
                                      struct text home, struct error *error)
{
    struct reeval_session *session = table_get(&reeval->sessions, event->session->id), fresh;

    if (!session) {
        if (open_session(reeval, event->session->uid, home, &fresh, error) < 0)
            return NULL;
        session = xmemdup(&fresh, sizeof(fresh));
        table_put(&reeval->sessions, event->session->id, session);
        reeval->sparse += field_says(event, FIELD_RECORD, "violations");
    }
    if ((event->type == EVENT_START || event->type == EVENT_POLICY) && event->policy_hash.size)
        snprintf(session->policy_hash, sizeof(session->policy_hash), "%.*s",
                 (int)event->policy_hash.size, event->policy_hash.data);
    if (event->type == EVENT_STOP)
        close_session(session);
    return session;
}

void reeval_free(struct reeval *reeval)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&reeval->settings, &at));) {
        struct setting *setting = entry->value;

        evaluator_free(setting->evaluator);
        compiled_policy_free(&setting->compiled);
    }
    for (size_t at = 0; (entry = table_next(&reeval->sessions, &at));)
        close_session(entry->value);
    table_free_values(&reeval->sessions);
    table_free_values(&reeval->settings);
    dns_client_free_p(&reeval->dns);
}

/* The evaluation of one event. */
struct evaluation {
    struct reeval *reeval;
    struct reeval_session *session;
    struct pk_subject subject;
    struct pk_verdict verdict;
    const struct rule *recorded; /* the candidate's rule with the recorded id, or null */
    bool covered;                /* that rule matches the target, or excepts it */
};

static bool holds_rule(const struct evaluation *evaluation, const struct pk_set *guards)
{
    for (size_t i = 0; evaluation->recorded && i < guards->count; i++) {
        if (pk_find(evaluation->session->compiled->cells, guards->keys[i])->guard.rule ==
            evaluation->recorded->key)
            return true;
    }
    return false;
}

static void merge_verdict(struct evaluation *evaluation, struct eval_result eval_result)
{
    evaluation->covered |=
        holds_rule(evaluation, &eval_result.guards) || holds_rule(evaluation, &eval_result.lifted);
    eval_result.verdict.exposes |= evaluation->verdict.exposes;
    if (eval_result.verdict.rank > evaluation->verdict.rank)
        evaluation->verdict = eval_result.verdict;
}

/* If the path lacks its start, it is put under a made-up folder that only `**` patterns match. */
static void evaluate_path(struct evaluation *evaluation, struct text path, uint8_t access)
{
    AUTO_FREE char *whole = NULL;

    if (!path.size)
        return;
    whole =
        xasprintf("%s%.*s", strchr("/@", path.data[0]) ? "" : "/.../", (int)path.size, path.data);
    if (*whole)
        merge_verdict(evaluation,
                      evaluator_check_path(
                          evaluation->session->evaluator,
                          (struct pk_question){.subject = evaluation->subject, .access = access},
                          whole));
}

static void evaluate_operation(struct evaluation *evaluation, uint32_t operation)
{
    merge_verdict(evaluation, evaluator_check_operation(evaluation->session->evaluator,
                                                        evaluation->subject, operation));
}

static struct pk_verdict ask_dns(struct evaluation *evaluation, struct text name, uint16_t type,
                                 uint64_t time)
{
    AUTO_BUF struct buf query = {0};

    if (dns_query_build(name, type, &query, NULL) < 0)
        query.size = 0;
    return dns_client_send(evaluation->reeval->dns, buf_string(&query), query.size, time);
}

static bool name_opens(struct evaluation *evaluation, const struct event *event)
{
    const struct pk_set *entries = &evaluation->reeval->dns->dns.listing.egress;

    if (!event->target.size)
        return false;
    ask_dns(evaluation, event->target, 1, event->time);
    for (size_t i = 0; i < entries->count; i++) {
        if (pk_dns_opens_port(evaluation->session->compiled->cells, entries->keys[i], event->port))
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

static void evaluate_connect(struct evaluation *evaluation, const struct event *event)
{
    const struct rule *recorded = evaluation->recorded;
    unsigned known = (name_opens(evaluation, event) ? ADDRESS_NAMED : 0) |
                     (may_be_resolver(event) ? ADDRESS_RESOLVER : 0);

    merge_verdict(evaluation,
                  evaluator_check_address(evaluation->session->evaluator, evaluation->subject,
                                          &event->address, event->port, known));
    /* Only the recorded rule shows that this was a connect to picket's metrics port. */
    if (recorded && rule_has_operation(recorded, PK_OP_PICKET_PROCESS) && !recorded->connects.count)
        evaluate_operation(evaluation, PK_OP_PICKET_PROCESS);
    if (!connect_leaves_host(event))
        return;
    if (evaluation->session->exposed && !visit(&evaluation->session->visited, event, false))
        evaluate_operation(evaluation, PK_OP_AFTER_EXPOSURE);
    visit(&evaluation->session->visited, event, evaluation->verdict.outcome != PK_DENIED);
}

/* Only the query's name is recorded, so the kernel's findings about its other bytes are kept. */
static void evaluate_dns(struct evaluation *evaluation, const struct event *event)
{
    struct dns_client *client = evaluation->reeval->dns;
    struct reeval_session *session = evaluation->session;

    if (text_equal(event->rule, text_of("dns.tunnel.malformed")) || !event->target.size) {
        evaluation->verdict = ask_dns(evaluation, text_of(".."), 0, event->time);
        return;
    }
    if (!session->dns)
        session->dns = xcalloc(1, sizeof(*session->dns));
    client->state = *session->dns;
    evaluation->verdict = ask_dns(evaluation, event->target, event->query_type, event->time);
    *session->dns = client->state;
    if (event->second.size && !client->dns.layers[0].exempts)
        evaluate_operation(evaluation, PK_OP_DNS_TUNNEL);
}

static void evaluate_event(struct evaluation *evaluation, const struct event *event)
{
    switch (event->type) {
    case EVENT_EXEC:
        evaluate_path(evaluation, event->process->path, PK_ACCESS_READ | PK_ACCESS_EXEC);
        break;
    case EVENT_FILE:
        /* Folders may be listed, and devices opened, whatever their names. */
        if (event->op != PK_FILE_OPEN || !(S_ISDIR(event->mode) || S_ISCHR(event->mode)))
            evaluate_path(evaluation, event->target, event->access);
        evaluate_path(evaluation, event->second, PK_ACCESS_WRITE);
        break;
    case EVENT_UNIX:
        evaluate_path(evaluation, event->target, PK_ACCESS_CONNECT);
        break;
    case EVENT_CONNECT:
        evaluate_connect(evaluation, event);
        break;
    case EVENT_DNS:
        evaluate_dns(evaluation, event);
        break;
    default:
        evaluate_operation(evaluation, event->op);
    }
}

static enum unknown find_unknown(const struct evaluation *evaluation, const struct event *event,
                                 const struct reeval_result *result, bool has_program)
{
    const struct rule *recorded = evaluation->recorded;
    bool was_denied = event->outcome >= PK_WOULD_DENY;

    if (!result->denied && (event->target_cut || event->second_cut))
        return UNKNOWN_CUT_PATH;
    if (result->denied == was_denied)
        return UNKNOWN_NONE;
    if (result->denied && result->rule && result->rule->except.programs.count && !has_program)
        return UNKNOWN_PROGRAM;
    if (result->denied && result->rule && result->rule->except.own_servers)
        return UNKNOWN_OWN_SERVER;
    /* The kernel also knows a file by its inode, and patterns by the session's variables. */
    if (was_denied && (event->type == EVENT_FILE || event->type == EVENT_UNIX) && recorded &&
        recorded->action == PK_ACTION_DENY && !evaluation->covered)
        return UNKNOWN_OTHER_NAME;
    return UNKNOWN_NONE;
}

struct reeval_result reeval_event(struct reeval *reeval, struct reeval_session *session,
                                  const struct event *event)
{
    /* An exec is evaluated for the calling program, which a fork inherits from its parent. */
    AUTO_FREE char *program =
        program_path(event->type == EVENT_EXEC ? event->parent : event->process);
    struct evaluation evaluation = {
        .reeval = reeval,
        .session = session,
        .subject = evaluator_subject(session->evaluator, program,
                                     event->role ? event->role : PK_ROLE_TOOL),
        .recorded = recorded_rule(reeval->policy, event),
    };
    struct reeval_result result;

    evaluate_event(&evaluation, event);
    result = (struct reeval_result){.denied = evaluation.verdict.outcome == PK_DENIED,
                                    .rule = policy_rule(reeval->policy, evaluation.verdict.rule)};
    session->exposed |= evaluation.verdict.exposes && !result.denied;
    result.unknown = find_unknown(&evaluation, event, &result, program != NULL);
    if (result.unknown == UNKNOWN_OTHER_NAME)
        result.rule = evaluation.recorded;
    return result;
}

bool reeval_denies(const struct event_context *context, const struct policy *policy,
                   const struct event *event, const struct rule **rule)
{
    CLEANUP(reeval_free) struct reeval reeval = {.policy = policy};
    const struct rule *recorded = recorded_rule(policy, event);
    struct error error;
    struct reeval_session *session = reeval_session(&reeval, event, text_of(context->home), &error);
    struct reeval_result result = {.denied = true};

    if (session) {
        session->exposed = recorded && rule_has_operation(recorded, PK_OP_AFTER_EXPOSURE);
        result = reeval_event(&reeval, session, event);
    }
    *rule = result.denied ? result.rule : NULL;
    return result.denied;
}
