/* Names the rule and the policy of a record, as they were when the kernel judged it. */
#include "ingest/state.h"
#include "logic/keys.h"

#define RETIRED_FOR (10 * NS_PER_SECOND)

static struct rule_facts *facts_new(const struct rule *rule)
{
    size_t id_size = strlen(rule->id), title_size = text_of(rule->title).size;
    AUTO_BUF struct buf texts = {0};
    struct rule_facts *facts;
    char *data;

    buf_printf(&texts, "%s%s", rule->id, rule->title ? rule->title : "");
    for (size_t i = 0; i < rule->attacks.count; i++)
        list_add(&texts, text_of(rule->attacks.items[i]));
    facts = xcalloc(1, sizeof(*facts) + texts.size);
    data = memcpy(facts + 1, texts.data, texts.size);
    facts->id = (struct text){data, id_size};
    facts->title = (struct text){data + id_size, title_size};
    facts->attacks = (struct text){data + id_size + title_size, texts.size - id_size - title_size};
    facts->severity = (uint8_t)rule->severity;
    facts->alerts = rule->action >= PK_ACTION_ALERT;
    return facts;
}

static bool facts_equal(const struct rule_facts *a, const struct rule_facts *b)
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
        equal = facts_equal(entry->value, table_get(b, entry->key));
    return equal;
}

void rule_table_drop(struct rule_table *rules)
{
    if (!rules || --rules->users)
        return;
    table_free_values(&rules->by_key);
    free(rules);
}

/* Most sessions have the rules of the one before, and a copy would be half of their memory. */
static struct rule_table *rule_table_of(const struct policy *policy, struct rule_table **last)
{
    struct rule_table *rules = xcalloc(1, sizeof(*rules));

    rules->users = 1;
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];

        free(table_put(&rules->by_key, rule->key, facts_new(rule)));
        if (rule->quiet_for.count)
            free(table_put(&rules->by_key, rule->quiet_key, facts_new(rule)));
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

struct ruleset *ruleset_new(struct detect *detect, size_t layer, const struct policy *policy)
{
    struct ruleset *set = xcalloc(1, sizeof(*set));

    set->name = xstrdup(policy->name ? policy->name : "");
    memcpy(set->hash, policy->hash, sizeof(set->hash) - 1);
    set->name_size = strlen(set->name);
    set->hash_size = strlen(set->hash);
    set->rules = rule_table_of(policy, &detect->last_rules[layer]);
    return set;
}

void ruleset_free(struct ruleset *set)
{
    while (set) {
        struct ruleset *older = set->older;

        rule_table_drop(set->rules);
        free(set->name);
        free(set);
        set = older;
    }
}

void detect_session_set_layer(struct detect_session *session, unsigned index,
                              const struct policy *policy)
{
    struct ruleset *set = ruleset_new(session->detect, index, policy);

    set->older = session->layers[index];
    set->since = __atomic_load_n(&session->live->sequence, __ATOMIC_ACQUIRE);
    set->since_time = session->detect->host.clock(CLOCK_BOOTTIME);
    session->layers[index] = set;
}

static unsigned own_layer(const struct detect_session *session)
{
    unsigned index = 0;

    while (index + 1 < PK_LAYERS_MAX && session->layers[index + 1])
        index++;
    return index;
}

const struct ruleset *ruleset_own(const struct detect_session *session)
{
    return session->layers[own_layer(session)];
}

/* A verdict and its number are not taken at once, so near a swap the rule decides between them. */
static const struct ruleset *set_of(const struct ruleset *newest, const struct pk_record *record)
{
    const struct ruleset *set = newest;

    while (set && set->older && record->sequence <= set->since)
        set = set->older;
    if (!set || !record->rule || table_get(&set->rules->by_key, record->rule))
        return set;
    for (const struct ruleset *other = newest; other; other = other->older) {
        if (table_get(&other->rules->by_key, record->rule))
            return other;
    }
    return set;
}

void ruleset_apply(const struct detect_session *session, const struct pk_record *record,
                   struct event *event)
{
    static const struct rule_facts unknown = {.id = {"unknown", 7}, .severity = SEVERITY_MEDIUM};
    const struct ruleset *set =
        set_of(session->layers[record->rule ? record->layer : own_layer(session)], record);
    const struct rule_facts *facts = NULL;

    if (set) {
        event->policy_name = (struct text){set->name, set->name_size};
        event->policy_hash = (struct text){set->hash, set->hash_size};
        facts = record->rule ? table_get(&set->rules->by_key, record->rule) : NULL;
    }
    if (!facts && (record->flags & PK_FLAG_BOUND))
        facts = &catalog(CATALOG_BOUND)->facts;
    else if (!facts && (record->rule || record->outcome >= PK_ALERTED))
        facts = &unknown;
    event->severity = SEVERITY_INFORMATIONAL;
    if (!facts)
        return;
    event->rule = facts->id;
    event->attacks = facts->attacks;
    if (record->flags & PK_FLAG_GRANTED && record->outcome < PK_ALERTED)
        event->severity = SEVERITY_LOW;
    else if (record->outcome != PK_EXCEPTED && !(record->flags & PK_FLAG_QUIET))
        event->severity = MAX_OF(facts->severity, SEVERITY_INFORMATIONAL);
}

const struct rule_facts *ruleset_find(const struct detect_session *session, struct text id,
                                      bool alerting)
{
    AUTO_FREE char *name = xmemdup(id.size ? id.data : "", id.size);
    uint64_t key = pk_rule_key(name);

    for (size_t i = PK_LAYERS_MAX; i-- > 0;) {
        const struct rule_facts *facts =
            session->layers[i] ? table_get(&session->layers[i]->rules->by_key, key) : NULL;

        if (facts && (facts->alerts || !alerting))
            return facts;
    }
    return NULL;
}

void ruleset_tick(struct detect_session *session)
{
    for (size_t i = 0; i < PK_LAYERS_MAX; i++) {
        for (struct ruleset *set = session->layers[i]; set; set = set->older) {
            if (session->queue.delivered >= set->since &&
                session->detect->now > set->since_time + RETIRED_FOR)
                ruleset_free(take_ptr(set->older));
        }
    }
}
