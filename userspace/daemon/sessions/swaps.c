#include "daemon/sessions/swaps.h"

#include "daemon/core/intake.h"
#include "daemon/sessions/adopt.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/prepare.h"
#include "daemon/sessions/store.h"
#include "sensor/engine/sessions.h"
#include "sensor/labels/finds.h"
#include "sensor/labels/scans.h"

#define LATECOMERS_MAX 12

struct swap {
    unsigned index, round;
    struct layer layer; /* the new one, and after the commit the old */
};

/* The replacement that launches wait for, or null. */
static const struct swaps *overtaken;

bool swaps_are_overtaken(void)
{
    return overtaken != NULL;
}

void swaps_begin(struct swaps *swaps)
{
    if (!swaps->round++)
        swaps->sessions_at_first = session_count();
    swaps->prepared = 0;
}

int swaps_prepare(struct swaps *swaps, struct session *session, unsigned index,
                  const struct layer *wanted, struct waiter *waiter, struct error *error)
{
    struct swap *swap = table_get(&swaps->by_session, session->id);
    int r;

    if (!swap) {
        swap = xcalloc(1, sizeof(*swap));
        table_put(&swaps->by_session, session->id, swap);
    }
    if (swaps->by_session.count >= swaps->sessions_at_first + LATECOMERS_MAX)
        overtaken = swaps;
    swap->index = index;
    swap->round = swaps->round;
    layer_choose(&swap->layer, wanted->cached, wanted->mode, wanted->administrator);
    /* Adoption comes first, so that the old slot is known here, and is freed afterwards. */
    r = adopt_await(session, waiter)
            ?: prepare_layer(session, index, &swap->layer, PREPARE_REPLACE, waiter, error);
    if (r < 0 && r != WAITING)
        error_prefix(error, "session %s", session->name);
    swaps->prepared += r == 0;
    return r;
}

void swap_copy_labels(struct session *session, const struct layer *layer, uint32_t old_slot)
{
    struct error error;

    if (layer->compiled->slot != old_slot &&
        sensor_policy_copy_labels(collector.sensor, layer->compiled->slot, old_slot, &error) < 0)
        announce_status(session, SEVERITY_HIGH, "scan_failed", "%s", error.message);
}

static void swap_in(struct session *session, const struct swap *swap,
                    const struct guard_report *report, const char *cause)
{
    const struct layer *layer = session_layer(session, swap->index);
    const struct policy *policy = layer->cached->policy;
    AUTO_FIELDS struct fields fields = {0};
    AUTO_FREE char *message = xasprintf("policy '%s' is now in force (%s), %s", policy->name,
                                        layer_mode_name(layer), cause);

    sensor_session_set_layer(collector.sensor, session->slot, swap->index, layer_word(layer));
    ingest_session_set_layer(session->ingest, swap->index, policy);
    fields_add_string(&fields, FIELD_PREVIOUS_HASH, swap->layer.cached->policy->hash);
    fields_add_policies(&fields, session);
    fields_add_engine(&fields, report);
    announce(session, EVENT_POLICY, SEVERITY_LOW, &fields, message);
    session_notice(session, message);
}

static void commit(struct session *owner, struct swap *swap, const char *cause)
{
    CLEANUP(guard_report_free) struct guard_report report = {0};
    uint32_t old_slot = PK_LAYER_SLOT(owner->live->layers[swap->index]);
    struct layer old = owner->layers[swap->index];

    prepare_end(&swap->layer, &report);
    owner->layers[swap->index] = swap->layer;
    swap->layer = old;
    owner->stale_layers &= ~(1U << swap->index);
    /* It is saved first, so that the next collector finishes what a crash cuts short. */
    store_save_session(owner);
    for (struct session *session = session_first(); session; session = session->next) {
        if (session->in_kernel && session->phase == PHASE_RUNNING &&
            session_is_under(session, owner))
            swap_in(session, swap, &report, cause);
    }
    swap_copy_labels(owner, &owner->layers[swap->index], old_slot);
}

void swaps_commit(struct swaps *swaps, const char *cause)
{
    for (struct session *session = session_first(); session; session = session->next) {
        struct swap *swap = table_get(&swaps->by_session, session->id);

        if (swap && swap->round == swaps->round)
            commit(session, swap, cause);
        intake_keep_up();
    }
}

void swaps_free(struct swaps *swaps)
{
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&swaps->by_session, &position));)
        layer_release(&((struct swap *)entry->value)->layer);
    table_free_values(&swaps->by_session);
    if (overtaken == swaps)
        overtaken = NULL;
    *swaps = (struct swaps){0};
}
