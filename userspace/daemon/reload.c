#include "daemon/reload.h"

#include "daemon/config/watches.h"
#include "daemon/core/collector.h"
#include "daemon/core/waiter.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/policy_cache.h"
#include "daemon/sessions/swaps.h"
#include "daemon/watch/watches.h"

static bool is_requested;

static struct reload {
    enum {
        STAGE_IDLE,
        STAGE_POLICY,
        STAGE_WATCHES,
    } stage;
    struct config fresh;
    struct waiter waiter;
    struct cached_policy *configured;
    struct policy_load applied;
    struct swaps swaps;
    struct watches_change watches;
} reload;

void reload_cancel(void)
{
    watches_change_free(&reload.watches);
    swaps_free(&reload.swaps);
    policy_load_free(&reload.applied);
    cached_policy_drop(&reload.configured);
    waiter_clear(&reload.waiter);
    config_free(&reload.fresh);
    reload.stage = STAGE_IDLE;
}

/* The configuration and its policy files are root's, so the collector parses them itself. */
static int begin(const struct config *config, struct error *error)
{
    struct policy *policy = NULL;
    int r = config_load_policy(config, &policy, error);

    if (r < 0)
        return r;
    reload.configured = policy_cache_add(policy);
    reload.stage = STAGE_POLICY;
    return 0;
}

static void take_settings(const struct config *fresh)
{
    struct config *config = &collector.config;

    config->policy = fresh->policy ? config_own(config, xstrdup(fresh->policy)) : NULL;
    config->record = fresh->record;
    config->sessions_per_user = fresh->sessions_per_user;
    config->heartbeat_seconds = fresh->heartbeat_seconds;
}

static int advance(const struct config *config, struct error *error)
{
    if (!waiter_take_turn(&reload.waiter))
        return WAITING;
    if (reload.stage == STAGE_POLICY) {
        int r = admin_policy_configure(reload.configured, &reload.applied, &reload.swaps,
                                       &reload.waiter, error);

        if (r < 0)
            return r;
        take_settings(config);
        reload.stage = STAGE_WATCHES;
    }
    return watches_configure(&reload.watches, config, &reload.waiter, error);
}

int reload_first(struct error *error)
{
    int r = reload.stage == STAGE_IDLE ? begin(&collector.config, error) : 0;

    if ((r = r ?: advance(&collector.config, error)) != WAITING)
        reload_cancel();
    return r;
}

void reload_request(void)
{
    is_requested = true;
}

static void announce_end(int result, const struct error *error)
{
    if (result < 0) {
        announce_status(NULL, SEVERITY_MEDIUM, "reload_failed", "%s: %s",
                        reload.stage == STAGE_WATCHES
                            ? "the configuration was reloaded, but the old watches stay"
                            : "the old configuration and policy stay",
                        error->message);
        return;
    }
    announce_status(
        NULL, SEVERITY_INFO, "reloaded", "the configuration was reloaded%s%s",
        admin_policy() == admin_policy_configured()
            ? ""
            : ", but the applied policy stays in force until 'picket policy apply --revert'",
        collector.config.fixed_settings == reload.fresh.fixed_settings
            ? ""
            : "; its changes to state, engine, ring_size, table_scale, metrics, journal, sinks or "
              "host_root wait for a restart");
}

void reload_advance(void)
{
    struct error error;
    int r = 0;

    if (reload.stage == STAGE_IDLE) {
        if (!is_requested)
            return;
        is_requested = false;
        systemd_notify("RELOADING=1");
        r = config_load(collector.flags, collector.cwd, &reload.fresh, &error)
                ?: config_check_watches(&reload.fresh, &error)
                ?: begin(&reload.fresh, &error);
    }
    if ((r = r ?: advance(&reload.fresh, &error)) == WAITING)
        return;
    announce_end(r, &error);
    reload_cancel();
    systemd_notify("READY=1");
    loop_wake_within(0);
}
