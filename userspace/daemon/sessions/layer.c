#include "daemon/sessions/layer.h"

#include <malloc.h>

#include "daemon/sessions/prepare.h"
#include "daemon/sessions/session.h"
#include "detect/lists.h"
#include "sensor/labels/policies.h"

static struct compiled *loaded;

/* A slot gains labels while it is in use, so an idle or worn one is not shared any further. */
static bool is_shared(const struct compiled *known, const uint32_t *held)
{
    return (held && *held == known->slot) ||
           (known->users && !sensor_policy_is_crowded(collector.sensor, known->slot));
}

struct compiled *compiled_find(const struct compiled *wanted, const uint32_t *held)
{
    for (struct compiled *known = loaded; known; known = known->next) {
        if (known->cached == wanted->cached && known->enclosure == wanted->enclosure &&
            text_equal(buf_text(&known->context), buf_text(&wanted->context)) &&
            is_shared(known, held)) {
            known->users++;
            return known;
        }
    }
    return NULL;
}

static struct compiled *find_equal(const struct compiled *wanted, const uint32_t *held)
{
    for (struct compiled *known = loaded; known; known = known->next) {
        size_t size = wanted->tables.count * sizeof(union pk_cell);

        if (known->uid == wanted->uid && known->enclosure == wanted->enclosure &&
            known->tables.count == wanted->tables.count &&
            memcmp(known->tables.cells, wanted->tables.cells, size) == 0 && is_shared(known, held))
            return known;
    }
    return NULL;
}

int compiled_load(struct compiled **wanted, const uint32_t *held, struct compiled **out,
                  struct error *error)
{
    const struct compiled_policy *tables = &(*wanted)->tables;

    if (!(*out = find_equal(*wanted, held))) {
        int slot = held && sensor_policy_adopt(collector.sensor, *held, tables) >= 0
                       ? (int)*held
                       : sensor_policy_add(collector.sensor, tables, error);

        if (slot < 0)
            return slot;
        (*wanted)->slot = (uint32_t)slot;
        (*wanted)->next = loaded;
        *out = loaded = take_ptr(*wanted);
    }
    (*out)->users++;
    return 0;
}

void compiled_free(struct compiled *compiled)
{
    cached_policy_drop(&compiled->cached);
    buf_free(&compiled->context);
    compiled_policy_free(&compiled->tables);
    free(compiled);
}

void layer_choose(struct layer *layer, struct cached_policy *cached, enum mode_choice mode,
                  bool administrator)
{
    if (layer->cached != cached) {
        layer_release(layer);
        layer->cached = cached_policy_share(cached);
    }
    layer->mode = mode;
    layer->administrator = administrator;
}

void layer_release(struct layer *layer)
{
    prepare_end(layer, NULL);
    if (layer->compiled)
        layer->compiled->users--;
    cached_policy_drop(&layer->cached);
    *layer = (struct layer){0};
}

bool layer_audits(const struct layer *layer)
{
    return layer->mode == MODE_OF_POLICY ? layer->cached->policy->audit : layer->mode == MODE_AUDIT;
}

const char *layer_mode_name(const struct layer *layer)
{
    return layer_audits(layer) ? "audit" : "enforce";
}

uint32_t layer_word(const struct layer *layer)
{
    return layer->compiled->slot | (layer_audits(layer) ? PK_LAYER_AUDIT : 0);
}

size_t layer_bytes(const struct layer *layer)
{
    const struct compiled *compiled = layer->compiled;

    if (!compiled)
        return 0;
    return compiled->tables.count * sizeof(union pk_cell) / compiled->users +
           layer->cached->sources.size / layer->cached->users;
}

/* An adopted session uses its slot without a reference until it is scanned, or if that fails. */
static bool is_held(uint32_t slot)
{
    for (struct session *session = session_first(); session; session = session->next) {
        const struct pk_session *live = session->live;

        for (unsigned layer = 0; layer < live->layer_count; layer++) {
            if (PK_LAYER_SLOT(live->layers[layer]) == slot)
                return true;
        }
    }
    return false;
}

void layers_sweep(void)
{
    bool had_any = loaded != NULL;

    for (struct compiled **at = &loaded, *compiled; (compiled = *at);) {
        if (compiled->users || is_held(compiled->slot)) {
            at = &compiled->next;
            continue;
        }
        *at = compiled->next;
        sensor_policy_remove(collector.sensor, compiled->slot);
        compiled_free(compiled);
    }
    policy_cache_sweep();
    if (had_any && !loaded)
        malloc_trim(0);
}
