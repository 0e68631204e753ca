#include "daemon/sessions/admin_policy.h"

#include "daemon/sessions/announce.h"
#include "daemon/sessions/store.h"

enum {
    AT_ONCE_MAX = 16,
};

static struct {
    struct cached_policy *in_force, *configured;
} admin;

struct cached_policy *admin_policy(void)
{
    return admin.in_force;
}

struct cached_policy *admin_policy_configured(void)
{
    return admin.configured;
}

int admin_policy_prepare(struct cached_policy *cached, struct swaps *swaps, struct waiter *waiter,
                         struct error *error)
{
    int r = cached_policy_check(cached, error);
    unsigned waiting = 0;

    swaps_begin(swaps);
    for (struct session *session = session_first(); r == 0 && session && waiting < AT_ONCE_MAX;
         session = session->next) {
        const struct layer *old = &session->layers[0];
        struct layer wanted = {.cached = cached, .mode = old->mode, .administrator = true};

        if (!session->in_kernel || session->phase != PHASE_RUNNING || !old->administrator ||
            old->cached == cached)
            continue;
        if ((r = swaps_prepare(swaps, session, 0, &wanted, waiter, error)) == WAITING) {
            waiting++;
            r = 0;
        }
    }
    return r == 0 && waiting ? WAITING : r;
}

void admin_policy_set(struct cached_policy *cached, struct swaps *swaps, const char *cause)
{
    AUTO_CACHED_POLICY struct cached_policy *previous = admin.in_force;
    AUTO_FIELDS struct fields fields = {0};
    AUTO_FREE char *message =
        xasprintf("the administrator's policy is now '%s', %s", cached->policy->name, cause);

    admin.in_force = cached_policy_share(cached);
    swaps_commit(swaps, cause);
    if (!previous || previous == cached)
        return;
    fields_add_string(&fields, FIELD_PREVIOUS_HASH, previous->policy->hash);
    fields_add_string(&fields, FIELD_MODE, cached->policy->audit ? "audit" : "enforce");
    fields_add_number(&fields, FIELD_SESSIONS, swaps->prepared);
    announce(NULL, EVENT_POLICY, SEVERITY_LOW, &fields, message);
    say("%s", message);
}

/* An applied policy stands until the configured one changes, so logrotate's SIGHUP keeps it. */
static int load_applied(const struct cached_policy *configured, struct policy_load *load,
                        struct waiter *waiter, struct error *error)
{
    AUTO_BUF struct buf bytes = {0};
    struct message saved;
    int r = store_read(APPLIED_FILE, MESSAGE_SAVED_POLICY, &bytes, &saved, error);
    bool is_absent = r == -ENOENT || (r == 0 && !store_applied_stands(&saved, configured));

    /* Once the daemon runs, the file holds the policy in force, which can change between runs. */
    if (is_absent || admin.in_force)
        policy_load_free(load);
    if (is_absent)
        return 0;
    if (r == 0 && admin.in_force)
        load->cached = cached_policy_share(admin.in_force);
    else if (r == 0)
        r = policy_cache_load(load, &saved, 0, waiter, error);
    if (r < 0 && r != WAITING)
        error_prefix(error,
                     "the applied policy will not load (remove %s/" APPLIED_FILE
                     " to go back to the configured one)",
                     collector.state.path);
    return r;
}

int admin_policy_configure(struct cached_policy *configured, struct policy_load *applied,
                           struct swaps *swaps, struct waiter *waiter, struct error *error)
{
    int r = load_applied(configured, applied, waiter, error);
    struct cached_policy *chosen = applied->cached ?: configured;

    if (r < 0 || (r = admin_policy_prepare(chosen, swaps, waiter, error)) < 0)
        return r;
    if (!applied->cached)
        unlinkat(collector.state.fd, APPLIED_FILE, 0);
    admin_policy_set(chosen, swaps,
                     applied->cached ? "as root applied it" : "from the daemon's configuration");
    cached_policy_drop(&admin.configured);
    admin.configured = cached_policy_share(configured);
    /* If this fails the old file stays, and it names the same policy. */
    if (applied->cached)
        store_save_applied(chosen, NULL);
    return 0;
}
