/*
 * Making a layer ready to be put in force: workers look the user up, compile the policy, and scan
 * for the files that it names. Launches, attaches, watches, `policy apply` and adoption all do it.
 */
#pragma once

#include "daemon/sessions/session.h"
#include "sensor/labels/finds.h"

enum prepare_purpose {
    PREPARE_NEW,     /* for a session that is not in the kernel yet */
    PREPARE_REPLACE, /* it inherits the labels of the layer that the kernel has at `index` */
    PREPARE_ADOPT,   /* the same, but if that layer's policy is equal, its slot is taken over */
};

/*
 * Returns WAITING until `layer` is ready to be the session's layer number `index`, and 0 from then
 * on. Each call for one layer must pass the same waiter.
 */
int prepare_layer(struct session *session, unsigned index, struct layer *layer,
                  enum prepare_purpose purpose, struct waiter *waiter, struct error *error);
/* Cancels what is still running. What the scans found is added to `report`, unless that is null. */
void prepare_end(struct layer *layer, struct guard_report *report);
