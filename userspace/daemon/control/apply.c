#include "daemon/control/apply.h"

#include "daemon/core/intake.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/store.h"

static int apply_to_all(struct request *request, const char *cause)
{
    struct cached_policy *cached;
    size_t others = 0;
    int r;

    if (!collector.is_daemon || request->uid != 0)
        return error_set(request->error, EPERM,
                         "only root can replace the administrator's policy, and only on a daemon; "
                         "--session ID replaces a session's own");
    if ((r = request_load_policy(request)) < 0)
        return r;
    cached = request->policy.cached;
    if ((r = admin_policy_prepare(cached, &request->swaps, request->waiter, request->error)) < 0 ||
        (r = store_save_applied(cached, request->error)) < 0)
        return r;
    admin_policy_set(cached, &request->swaps, cause);
    for (struct session *session = session_first(); session; session = session->next)
        others += !session_layer(session, 0)->administrator;
    message_printf(&request->reply, TAG_TEXT,
                   "the administrator's policy is now %.12s; running sessions changed: %zu\n",
                   cached->policy->hash, request->swaps.prepared);
    if (others)
        message_printf(&request->reply, TAG_NOTE,
                       "sessions that root started with a policy of their own keep it (%zu); "
                       "--session ID replaces it",
                       others);
    return 0;
}

static int apply_to_one(struct request *request, const char *cause)
{
    struct cached_policy *cached;
    uint64_t mode = message_number(&request->message, TAG_MODE, MODE_OF_POLICY);
    struct session *session = NULL;
    int r = request_target(request, &session);

    if (r < 0)
        return r;
    if (request->subject && request->subject != session->id)
        return error_set(request->error, EAGAIN, "another session has become the last one");
    request->subject = session->id;
    if (request->uid != 0 && (request->uid != session->spec.caller || session->pinned))
        return error_set(request->error, EPERM, "only root can replace a policy that root chose");
    if (request->uid != 0 && session_policy(session)->administrator)
        return error_set(request->error, EPERM,
                         "session %s has only the administrator's policy, which is root's to "
                         "replace; a run with --policy has one of its own",
                         session->name);
    if (mode == MODE_OF_POLICY || mode > MODE_AUDIT)
        mode = session_policy(session)->mode;
    if ((r = request_load_policy(request)) < 0)
        return r;
    cached = request->policy.cached;
    swaps_begin(&request->swaps);
    if ((r = cached_policy_check(cached, request->error)) < 0 ||
        (r = swaps_prepare(&request->swaps, session, session->layer_count - 1,
                           &(struct layer){.cached = cached, .mode = mode}, request->waiter,
                           request->error)) < 0)
        return r;
    session->pinned = request->uid == 0;
    swaps_commit(&request->swaps, cause);
    message_printf(&request->reply, TAG_TEXT, "%s now has the policy %.12s (%s)\n", session->name,
                   cached->policy->hash, layer_mode_name(session_policy(session)));
    return 0;
}

int request_revert(struct request *request)
{
    int r;

    if (!collector.is_daemon || request->uid != 0)
        return error_set(request->error, EPERM,
                         "only root can go back to the configured policy, and only on a daemon");
    if ((r = admin_policy_prepare(admin_policy_configured(), &request->swaps, request->waiter,
                                  request->error)) < 0)
        return r;
    if ((unlinkat(collector.state.fd, APPLIED_FILE, 0) < 0 && errno != ENOENT) ||
        fsync(collector.state.fd) < 0)
        return error_errno(request->error, errno, "cannot remove %s/" APPLIED_FILE,
                           collector.state.path);
    admin_policy_set(admin_policy_configured(), &request->swaps,
                     "as root went back to the configured one");
    message_printf(&request->reply, TAG_TEXT,
                   "the administrator's policy is the configured %.12s; running sessions changed: "
                   "%zu\n",
                   admin_policy_configured()->policy->hash, request->swaps.prepared);
    intake_store();
    return 0;
}

int request_apply(struct request *request)
{
    AUTO_FREE char *cause = xasprintf("applied by uid %u", request->uid);
    int r = message_string(&request->message, TAG_TARGET) ? apply_to_one(request, cause)
                                                          : apply_to_all(request, cause);

    if (r == 0)
        intake_store();
    return r;
}
