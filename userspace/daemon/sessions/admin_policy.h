/*
 * The administrator's policy: the configured one, or one that `picket policy apply` put in its
 * place.
 */
#pragma once

#include "daemon/sessions/swaps.h"

/* Both return null without a daemon. */
struct cached_policy *admin_policy(void);
struct cached_policy *admin_policy_configured(void);

/* Prepares the policy for each session that follows the administrator's. It may return WAITING. */
int admin_policy_prepare(struct cached_policy *cached, struct swaps *swaps, struct waiter *waiter,
                         struct error *error);
/* Puts it in force, in the same run. `cause` ends the sentence that announces it. */
void admin_policy_set(struct cached_policy *cached, struct swaps *swaps, const char *cause);

/*
 * Makes `configured` the configured policy, and puts it in force unless the saved applied policy
 * stands in for it. It may return WAITING; `applied` and `swaps` keep its progress.
 */
int admin_policy_configure(struct cached_policy *configured, struct policy_load *applied,
                           struct swaps *swaps, struct waiter *waiter, struct error *error);
