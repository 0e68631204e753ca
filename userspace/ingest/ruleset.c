#include "ingest/ruleset.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/table.h"
#include "detect/lists.h"
#include "logic/keys.h"

#define REPLACED_KEPT_FOR (10 * NS_PER_SECOND)

struct rule_table {
    size_t users;
    struct table by_key; /* of struct rule_info */
};

struct layer {
    struct layer *older; /* the policy that it replaced, while records of that one may be queued */
    uint64_t since, since_time;
    struct buf name, hash;
    struct rule_table *rules;
};

struct ruleset {
    struct rule_cache *cache;
    struct layer *layers[PK_LAYERS_MAX];
    size_t own; /* the index of the last layer */
};

static struct rule_info *info_new(const struct rule *rule)
{
    size_t id_size = strlen(rule->id), title_size = text_of(rule->title).size;
    AUTO_BUF struct buf texts = {0};
    struct rule_info *info;
    char *data;

    buf_printf(&texts, "%s%s", rule->id, rule->title ? rule->title : "");
    for (size_t i = 0; i < rule->attacks.count; i++)
        list_add(&texts, text_of(rule->attacks.items[i]));
    info = xcalloc(1, sizeof(*info) + texts.size);
    data = memcpy(info + 1, texts.data, texts.size);
    info->id = (struct text){data, id_size};
    info->title = (struct text){data + id_size, title_size};
    info->attacks = (struct text){data + id_size + title_size, texts.size - id_size - title_size};
    info->severity = (uint8_t)rule->severity;
    info->alerts = rule->action >= PK_ACTION_ALERT;
    return info;
}

static bool info_equal(const struct rule_info *a, const struct rule_info *b)
{
    return b && text_equal(a->id, b->id) && text_equal(a->title, b->title) &&
           text_equal(a->attacks, b->attacks) && a->severity == b->severity &&
           a->alerts == b->alerts;
}

static bool rules_equal(const struct table *a, const struct table *b)
{
    const struct table_entry *entry;
    bool equal = a->count == b->count;

    for (size_t at = 0; equal && (entry = table_next(a, &at));)
        equal = info_equal(entry->value, table_get(b, entry->key));
    return equal;
}

static void rule_table_drop(struct rule_table *rules)
{
    if (!rules || --rules->users)
        return;
    table_free_values(&rules->by_key);
    free(rules);
}

/* Most sessions have the same rules as the previous one, and a copy would double their memory. */
static struct rule_table *rule_table_of(const struct policy *policy, struct rule_table **last)
{
    struct rule_table *rules = xcalloc(1, sizeof(*rules));

    rules->users = 1;
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];

        free(table_put(&rules->by_key, rule->key, info_new(rule)));
        if (rule->quiet_for.count)
            free(table_put(&rules->by_key, rule->quiet_key, info_new(rule)));
    }
    if (*last && rules_equal(&rules->by_key, &(*last)->by_key)) {
        rule_table_drop(rules);
    } else {
        rule_table_drop(*last);
        *last = rules;
    }
    (*last)->users++;
    return *last;
}

void rule_cache_free(struct rule_cache *cache)
{
    for (size_t i = 0; i < PK_LAYERS_MAX; i++)
        rule_table_drop(take_ptr(cache->last[i]));
}

struct ruleset *ruleset_new(struct rule_cache *cache)
{
    return xmemdup(&(struct ruleset){.cache = cache}, sizeof(struct ruleset));
}

static void layer_free(struct layer *layer)
{
    while (layer) {
        struct layer *older = layer->older;

        rule_table_drop(layer->rules);
        buf_free(&layer->name);
        buf_free(&layer->hash);
        free(layer);
        layer = older;
    }
}

void ruleset_free(struct ruleset *rules)
{
    for (size_t i = 0; i < PK_LAYERS_MAX; i++)
        layer_free(rules->layers[i]);
    free(rules);
}

void ruleset_set_layer(struct ruleset *rules, size_t index, const struct policy *policy,
                       uint64_t sequence, uint64_t now)
{
    struct layer *layer = xcalloc(1, sizeof(*layer));

    *layer = (struct layer){.older = rules->layers[index],
                            .since = sequence,
                            .since_time = now,
                            .rules = rule_table_of(policy, &rules->cache->last[index])};
    buf_puts(&layer->name, policy->name ?: "");
    buf_puts(&layer->hash, policy->hash);
    rules->layers[index] = layer;
    rules->own = MAX_OF(rules->own, index);
}

static void name_policy(const struct layer *layer, struct event *event)
{
    if (!layer)
        return;
    event->policy_name = buf_text(&layer->name);
    event->policy_hash = buf_text(&layer->hash);
}

void ruleset_name_policy(const struct ruleset *rules, struct event *event)
{
    name_policy(rules->layers[rules->own], event);
}

/*
 * The kernel numbers a record after its verdict, so a policy can be replaced in between. If the
 * policy that the number points to lacks the record's rule, the one that has it is used.
 */
static const struct layer *layer_of(const struct layer *newest, const struct pk_record *record)
{
    const struct layer *layer = newest;

    while (layer && layer->older && record->sequence <= layer->since)
        layer = layer->older;
    if (!layer || !record->rule || table_get(&layer->rules->by_key, record->rule))
        return layer;
    for (const struct layer *other = newest; other; other = other->older) {
        if (table_get(&other->rules->by_key, record->rule))
            return other;
    }
    return layer;
}

void ruleset_apply(const struct ruleset *rules, const struct pk_record *record, struct event *event)
{
    static const struct rule_info unknown = {.id = {"unknown", 7}, .severity = RULE_MEDIUM};
    const struct layer *layer =
        layer_of(rules->layers[record->rule ? record->layer : rules->own], record);
    const struct rule_info *info = NULL;

    name_policy(layer, event);
    if (layer && record->rule)
        info = table_get(&layer->rules->by_key, record->rule);
    if (!info && (record->flags & PK_FLAG_BOUND))
        info = &catalog(CATALOG_BOUND)->info;
    else if (!info && (record->rule || record->outcome >= PK_ALERTED))
        info = &unknown;
    event->severity = RULE_INFORMATIONAL;
    if (!info)
        return;
    event->rule = info->id;
    event->attacks = info->attacks;
    if (record->flags & PK_FLAG_GRANTED && record->outcome < PK_ALERTED)
        event->severity = RULE_LOW;
    else if (record->outcome != PK_EXCEPTED && !(record->flags & PK_FLAG_QUIET))
        event->severity = MAX_OF(info->severity, RULE_INFORMATIONAL);
}

const struct rule_info *ruleset_find(const struct ruleset *rules, struct text id, bool alerting)
{
    AUTO_FREE char *name = xmemdup(id.size ? id.data : "", id.size);
    uint64_t key = pk_rule_key(name);

    for (size_t i = PK_LAYERS_MAX; i-- > 0;) {
        const struct rule_info *info =
            rules->layers[i] ? table_get(&rules->layers[i]->rules->by_key, key) : NULL;

        if (info && (info->alerts || !alerting))
            return info;
    }
    return NULL;
}

void ruleset_expire(struct ruleset *rules, uint64_t position, uint64_t now)
{
    for (size_t i = 0; i < PK_LAYERS_MAX; i++) {
        for (struct layer *layer = rules->layers[i]; layer; layer = layer->older) {
            if (position >= layer->since && now > layer->since_time + REPLACED_KEPT_FOR)
                layer_free(take_ptr(layer->older));
        }
    }
}
