#include "daemon/sessions/policy_cache.h"

#include <limits.h>

#include "daemon/core/collector.h"
#include "ipc/policy_message.h"
#include "policy/compat.h"
#include "policy/parse/load.h"
#include "policy/shipped.h"

static struct cached_policy *cache;

struct cached_policy *cached_policy_share(struct cached_policy *cached)
{
    cached->users++;
    return cached;
}

void cached_policy_drop(struct cached_policy **cached)
{
    if (*cached)
        take_ptr(*cached)->users--;
}

static struct cached_policy *find(const struct buf *sources)
{
    for (struct cached_policy *known = cache; known; known = known->next) {
        if (text_equal(message_view(&known->sources).body, message_view(sources).body))
            return cached_policy_share(known);
    }
    return NULL;
}

struct cached_policy *policy_cache_add(struct policy *policy)
{
    struct buf sources = {0};
    struct cached_policy *cached;

    message_begin(&sources, MESSAGE_SAVED_POLICY);
    message_put_policy(&sources, policy);
    if ((cached = find(&sources))) {
        policy_free(policy);
        buf_free(&sources);
        return cached;
    }
    cached = xmemdup(&(struct cached_policy){cache, 1, policy, sources}, sizeof(*cached));
    return cache = cached;
}

/* The text of a shipped profile is picket's own, so the collector parses it, once. */
static int load_profile(const char *name, struct cached_policy **out, struct error *error)
{
    AUTO_BUF struct buf sources = {0};
    struct policy *policy = NULL;
    int r;

    message_begin(&sources, MESSAGE_SAVED_POLICY);
    message_put_string(&sources, TAG_PROFILE, shipped_find(name) ? shipped_find(name)->name : name);
    if ((*out = find(&sources)))
        return 0;
    if ((r = policy_load_profile(name, &policy, error)) == 0)
        *out = policy_cache_add(policy);
    return r;
}

struct cached_policy *policy_cache_profile(const char *name)
{
    struct cached_policy *cached = NULL;
    struct error ignored;

    if (name && shipped_find(name))
        load_profile(name, &cached, &ignored);
    return cached;
}

void policy_cache_sweep(void)
{
    for (struct cached_policy **at = &cache, *cached; (cached = *at);) {
        /* The shipped profiles are few, and stay. */
        if (cached->users || !cached->policy->sources.count) {
            at = &cached->next;
            continue;
        }
        *at = cached->next;
        policy_free(cached->policy);
        buf_free(&cached->sources);
        free(cached);
    }
}

static void on_loaded(void *context, int result, struct policy *policy, const struct error *error)
{
    struct policy_load *load = context;

    load->job = NULL;
    if (result == 0)
        load->cached = policy_cache_add(policy);
    outcome_end(&load->outcome, result, error);
}

int policy_cache_load(struct policy_load *load, const struct message *message, uid_t uid,
                      struct waiter *waiter, struct error *error)
{
    const char *profile = message_string(message, TAG_PROFILE);
    struct policy_source items[MESSAGE_SOURCES_MAX];
    struct policy_sources sources = {items, 0};
    AUTO_BUF struct buf canonical = {0};
    int r;

    if (load->cached || load->outcome.result)
        return outcome_result(&load->outcome, error);
    if (profile && strlen(profile) > NAME_MAX)
        return error_set(error, E2BIG, "the profile's name is too long");
    if (profile)
        return load_profile(profile, &load->cached, error);
    if ((r = message_policy_sources(message, &sources, error)) < 0)
        return r;
    message_begin(&canonical, MESSAGE_SAVED_POLICY);
    message_put_policy(&canonical, &(struct policy){.sources = sources});
    if ((load->cached = find(&canonical)))
        return 0;
    outcome_begin(&load->outcome, waiter);
    load->job = policy_load_start(&(struct policy_load_request){.sources = &sources, .uid = uid},
                                  on_loaded, load);
    return WAITING;
}

void policy_load_free(struct policy_load *load)
{
    if (load->job)
        policy_job_cancel(take_ptr(load->job));
    cached_policy_drop(&load->cached);
    load->outcome.result = 0;
}

int cached_policy_check(const struct cached_policy *cached, struct error *error)
{
    if (sensor_info(collector.sensor)->engine != ENGINE_COMPAT)
        return 0;
    return policy_check_compat(cached->policy, error);
}
