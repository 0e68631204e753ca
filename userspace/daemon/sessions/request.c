#include "daemon/sessions/request.h"

#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/start.h"

void request_clear(struct request *request)
{
    start_abandon(&request->draft);
    swaps_free(&request->swaps);
    policy_load_free(&request->policy);
    free(take_ptr(request->last_denial));
    buf_free(&request->reply);
}

int request_load_policy(struct request *request)
{
    return policy_cache_load(&request->policy, &request->message, request->uid, request->waiter,
                             request->error);
}

bool request_is_roots(const struct request *request)
{
    return request->uid == 0 && !request->within;
}

bool request_may_see(const struct request *request, const struct session *session)
{
    if (request->within)
        return session_is_under(session, request->within);
    return request->uid == 0 || request->uid == session->user.uid;
}

int request_target(struct request *request, struct session **out)
{
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    bool last = strcmp(name, "last") == 0;
    uint64_t id = 0;

    if (!last && !session_id_parse(name, &id))
        return error_set(request->error, EINVAL, "'%.64s' is not a session id", name);
    *out = NULL;
    for (struct session *session = session_first(); session; session = session->next) {
        if ((last ? !session->parent && !session->live->holding : session->id == id) &&
            session->phase == PHASE_RUNNING && session->in_kernel &&
            request_may_see(request, session))
            *out = session;
    }
    if (*out)
        return 0;
    return error_set(request->error, ENOENT, "there is no running session%s%s%s", last ? "" : " ",
                     last ? "" : name, request->uid ? " of yours" : "");
}

void request_put_outcome(struct request *request, const char *id, const char *state)
{
    message_printf(&request->reply, TAG_TEXT,
                   request->json ? "{\"id\":\"%s\",\"state\":\"%s\"}\n" : "%s %s\n", id, state);
}

#define USER_POLICY_BYTES_MAX ((size_t)1 << 30)
#define OVERTAKEN_POLL_MS 50

int admit_caller(const struct request *request)
{
    const char *running = engine_name(sensor_info(collector.sensor)->engine);
    const char *wanted = message_string(&request->message, TAG_ENGINE) ?: "auto";

    if (!collector.is_daemon && request->uid != 0 && !request->within)
        return error_set(request->error, EPERM,
                         "no daemon is running on %s: use sudo, or have root start 'picket daemon'",
                         collector.state.path);
    if (strcmp(wanted, "auto") != 0 && strcmp(wanted, running) != 0)
        return error_set(request->error, EBUSY,
                         "the collector on %s runs the %s engine, not %.16s; wait for it to end, "
                         "or use another --state",
                         collector.state.path, running, wanted);
    if (responder_await(request->waiter) == WAITING)
        return WAITING;
    if (responder_is_down())
        return error_set(request->error, EAGAIN,
                         "files cannot be guarded now: the responder has died and will not start");
    if (request->within && (request->within->frozen || request->within->killed))
        return error_set(request->error, EPERM, "the enclosing session is frozen or killed");
    return 0;
}

static int check_quota(const struct request *request, const struct session *candidate)
{
    size_t count = 0;
    size_t bytes = 0;

    if (request_is_roots(request))
        return 0;
    for (const struct session *session = session_first(); session; session = session->next) {
        if (session->spec.caller != candidate->spec.caller ||
            (session->spec.caller == 0 && !session->parent))
            continue;
        count++;
        for (unsigned layer = session->inherited; layer < session->layer_count; layer++)
            bytes += layer_bytes(&session->layers[layer]);
    }
    if (count >= collector.config.sessions_per_user)
        return error_set(request->error, EDQUOT,
                         "uid %u has %zu sessions, and sessions_per_user allows no more",
                         candidate->spec.caller, count);
    if (bytes >= USER_POLICY_BYTES_MAX)
        return error_set(request->error, EDQUOT, "the policies of uid %u take over %zu MiB",
                         candidate->spec.caller, USER_POLICY_BYTES_MAX >> 20);
    return 0;
}

static void add_layer(struct session *session, struct cached_policy *cached, enum mode_choice mode,
                      bool admin)
{
    layer_choose(&session->layers[session->layer_count++], cached, mode, admin);
}

/*
 * On a daemon, a run that names no policy gets the administrator's in place of the default one. An
 * ordinary user who names one gets both.
 */
static int choose_layers(struct request *request, struct session *session,
                         struct cached_policy *own)
{
    struct cached_policy *admin = request->within ? NULL : admin_policy();
    uint64_t mode = message_number(&request->message, TAG_MODE, MODE_OF_POLICY);
    bool implied = message_number(&request->message, TAG_IMPLIED, 0);

    if (admin && swaps_are_overtaken() && !request_is_roots(request))
        return waiter_retry(request->waiter, OVERTAKEN_POLL_MS);
    if (mode > MODE_AUDIT)
        return error_set(request->error, EPROTO, "the request has an unknown mode");
    session->layer_count = session->inherited;
    if (session->layer_count == PK_LAYERS_MAX)
        return error_set(request->error, E2BIG,
                         "runs are nested too deeply: a session may have %d policies",
                         PK_LAYERS_MAX);
    if (admin && implied) {
        add_layer(session, admin, request->uid == 0 || mode == MODE_ENFORCE ? mode : MODE_OF_POLICY,
                  true);
        return 0;
    }
    if (admin && request->uid != 0)
        add_layer(session, admin, MODE_OF_POLICY, true);
    add_layer(session, own, mode, false);
    return cached_policy_check(own, request->error);
}

static int choose_record(struct request *request)
{
    const char *name = message_string(&request->message, TAG_RECORD);
    int usual = collector.config.record;
    int least = request->within ? request->within->live->record : request->uid ? usual : 0;
    int level = 0;

    if (!name)
        return MAX_OF(usual, least);
    while (record_levels[level] && strcmp(record_levels[level], name) != 0)
        level++;
    if (!record_levels[level])
        return error_set(request->error, EPROTO, "the request has an unknown --record");
    if (level < least)
        message_printf(&request->reply, TAG_NOTE, "recording %s, as %s does", record_levels[least],
                       request->within ? "the enclosing session" : "the administrator's daemon");
    return MAX_OF(level, least);
}

int admit_draft(struct request *request)
{
    return check_quota(request, request->draft)
               ?: choose_layers(request, request->draft, request->policy.cached)
               ?: choose_record(request);
}

void admit_sandbox(struct session *session, const char *runtime, struct guard_report *report)
{
    for (unsigned i = 0; i < session->layer_count; i++) {
        struct layer *layer = &session->layers[i];

        if (layer->mode == MODE_OF_POLICY && (session->spec.caller == 0 || !layer->administrator))
            layer->mode = MODE_AUDIT;
    }
    if (strcmp(session_mode_name(session), "audit") == 0)
        *ARRAY_PUSH(report->gaps.items, report->gaps.count) = xasprintf(
            "%s does on the host what the tamper rules deny, so this session only audits", runtime);
}

static void tell_of_engine(struct request *request)
{
    const struct sensor_info *info = sensor_info(collector.sensor);
    const char *wanted = message_string(&request->message, TAG_ENGINE) ?: "auto";

    if (info->engine == ENGINE_COMPAT && strcmp(wanted, "auto") == 0 && !request->within)
        message_printf(&request->reply, TAG_NOTE,
                       "using the weaker compat engine ('picket doctor' lists its gaps): %s",
                       *info->fallback ? info->fallback : "the running collector has that one");
}

/* Without these notes, a denial under --mode audit, or by a rule that is off, would surprise. */
void admit_tell(struct request *request, const struct session *session)
{
    const struct layer *own = session_policy(session);
    bool asks_audit = message_number(&request->message, TAG_MODE, 0) == MODE_AUDIT;

    tell_of_engine(request);
    for (unsigned i = 0; i < session->layer_count; i++) {
        const struct layer *layer = session_layer(session, i);

        if (layer_audits(layer) || (layer->cached == own->cached && !asks_audit))
            continue;
        message_printf(&request->reply, TAG_NOTE,
                       "%s policy '%s' is enforced too; this run can only tighten it",
                       layer->administrator ? "the administrator's" : "the enclosing session's",
                       layer->cached->policy->name);
    }
    if (own->administrator && layer_audits(own) && !asks_audit)
        message_put_string(&request->reply, TAG_NOTE,
                           "the administrator's policy is in audit mode, so nothing is denied");
}
