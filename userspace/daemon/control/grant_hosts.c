#include "daemon/control/grant_hosts.h"

#include "policy/address.h"
#include "policy/compile/dns.h"
#include "policy/compile/zones.h"
#include "policy/eval/dns_client.h"

/* A grant for a destination also lifts the rules for egress, which are operations. */
#define ACCESS_REACH (PK_ACCESS_CONNECT | PK_ACCESS_PERFORM)

static const uint64_t *seed(void)
{
    return sensor_info(collector.sensor)->seed;
}

static void add_address(struct draft *draft, const union pk_address *address, uint16_t port)
{
    struct pk_hasher hasher = {.seed = {seed()[0], seed()[1]}};
    uint64_t hash = pk_hash_pair(&hasher, address->halves[0], address->halves[1]);
    char text[ADDRESS_TEXT_SIZE];

    grant_add_key(draft->grant, pk_grant_key(PK_GRANT_ADDRESS, hash, port), ACCESS_REACH);
    buf_printf(draft_next_part(draft), "connect %s", address_format(address, text));
    buf_printf(&draft->lifts, port ? " port %u" : " on any port", port);
}

int draft_address(struct draft *draft, const char *word)
{
    struct range range = {0};
    unsigned locks = 0, known;
    int r = endpoint_parse(word, &range, draft->error);

    if (r < 0)
        return r;
    range.address = address_reached(&range.address);
    known = dns_has_resolver(draft->session->live, &range.address) ? ADDRESS_RESOLVER : 0;
    for (unsigned i = 0; i < draft->session->layer_count; i++) {
        CLEANUP(evaluator_free_p) struct evaluator *evaluator = draft_evaluator(draft, i);

        if (evaluator)
            locks |= evaluator_check_address(evaluator, ANY_TOOL, &range.address, range.port, known)
                         .verdict.locks;
    }
    add_address(draft, &range.address, range.port);
    return draft_check_locks(draft, locks, word);
}

static void add_host_keys(struct draft *draft, struct text name, bool below, uint16_t port)
{
    uint64_t host = pk_host_key(zones_name_key(seed(), name), below);

    grant_add_key(draft->grant, host, PK_ACCESS_PERFORM);
    grant_add_key(draft->grant, pk_grant_key(PK_GRANT_HOST, host, port), PK_ACCESS_PERFORM);
}

/* The locks of the rules that keep the session from looking the name up, or from reaching it. */
static unsigned host_locks(const struct draft *draft, const struct host_name *host)
{
    AUTO_FREE char *name = xasprintf("%s%s", host->wildcard ? "a." : "", host->name);
    unsigned locks = 0;

    for (unsigned i = 0; i < draft->session->layer_count; i++) {
        const struct layer *layer = session_layer(draft->session, i);
        CLEANUP(evaluator_free_p) struct evaluator *evaluator = draft_evaluator(draft, i);
        struct dns_explanation lookup = {0};

        if (!evaluator ||
            dns_explain(&layer->compiled->tables, false, name, host->port, &lookup, NULL) < 0)
            continue;
        if (lookup.outcome == PK_DENIED && policy_rule(layer->cached->policy, lookup.rule))
            locks |= rule_locks(policy_rule(layer->cached->policy, lookup.rule));
        if (layer->cached->policy->egress_default_deny && !lookup.egress_listed)
            locks |= evaluator_check_operation(evaluator, ANY_TOOL, PK_OP_EGRESS).verdict.locks;
    }
    return locks;
}

static bool is_search_domain(const struct draft *draft, const char *name)
{
    uint64_t key = zones_name_key(seed(), text_of(name));

    for (size_t i = 0; draft->session->live && i < PK_DNS_SEARCH_MAX; i++) {
        if (draft->session->live->search[i] == key)
            return true;
    }
    return false;
}

int draft_host(struct draft *draft, const char *word)
{
    struct host_name host;
    struct error cause;
    AUTO_FREE char *name = NULL;

    if (host_name_parse(word, &host, &cause) < 0)
        return error_set(draft->error, EINVAL, "'%.100s' is no host's name: %s", word,
                         cause.message);
    name = host.name;
    add_host_keys(draft, text_of(name), host.wildcard, host.port);
    /* The kernel evaluates a name without the search domain that a resolver library has added. */
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (is_search_domain(draft, dot + 1))
            add_host_keys(draft, (struct text){name, (size_t)(dot - name)}, host.wildcard,
                          host.port);
    }
    buf_printf(draft_next_part(draft), "look up and connect %s%s", host.wildcard ? "*." : "", name);
    if (host.port)
        buf_printf(&draft->lifts, " port %u", host.port);
    return draft_check_locks(draft, host_locks(draft, &host), word);
}

static uint32_t operations_of(const struct draft *draft, const struct event *event)
{
    AUTO_FREE char *id = xmemdup(event->rule.data ?: "", event->rule.size);
    const struct rule *rule = draft_rule(draft, id);

    return rule ? rule->operations : 0;
}

int draft_denied_connect(struct draft *draft, const struct event *event)
{
    AUTO_FREE char *host = NULL;

    add_address(draft, &event->address, event->port);
    if (!event->target.size || !event->port || !operations_of(draft, event))
        return 0;
    /* The name may have another address at the next try. */
    host = xasprintf("%.*s:%u", (int)event->target.size, event->target.data, event->port);
    return draft_host(draft, host);
}

static bool is_own_resolver(const struct pk_session *live, const union pk_address *server)
{
    return dns_has_resolver(live, server) || address_is_loopback(server);
}

int draft_denied_lookup(struct draft *draft, const struct event *event)
{
    struct text name = event->second.size ? event->second : event->target;
    AUTO_FREE char *below = xasprintf("*.%.*s", (int)name.size, name.data);

    if (!name.size || operations_of(draft, event) & 1U << PK_OP_DNS_MALFORMED ||
        !is_own_resolver(draft->session->live, &event->address))
        return error_set(draft->error, EINVAL,
                         "a name can be allowed only in plain queries to the session's resolver; "
                         "'picket allow %.*s%s' lifts the whole rule",
                         (int)event->rule.size, event->rule.data, collector.state_option);
    return draft_host(draft, below + strlen("*."))
               ?: event->second.size ? draft_host(draft, below)
                                     : 0;
}
