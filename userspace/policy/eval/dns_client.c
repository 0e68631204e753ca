#include "policy/eval/dns_client.h"

#include "base/mem.h"
#include "policy/compile/zones.h"

int dns_client_new(const struct compiled_policy *compiled, bool audit, struct dns_client **out,
                   struct error *error)
{
    const struct pk_header *header = &compiled->cells[0].header;
    const uint64_t seed[2] = {header->seed[0], header->seed[1]};
    AUTO_FREE struct dns_client *client = xcalloc(1, sizeof(*client));
    int result = zones_compile(seed, &client->zones);

    if (result < 0)
        return error_errno(error, result, "cannot build the table of DNS zones");
    client->cells = compiled->cells;
    client->audit = audit;
    *out = take_ptr(client);
    return 0;
}

void dns_client_free(struct dns_client *client)
{
    free(client->zones.cells);
    free(client);
}

void dns_client_restart(struct dns_client *client)
{
    memset(&client->state, 0, sizeof(client->state));
}

struct pk_verdict dns_client_send(struct dns_client *client, const void *message, size_t size,
                                  uint64_t now)
{
    struct pk_question question = {.subject.role = PK_ROLE_TOOL, .audit = client->audit};
    struct pk_dns *dns = &client->dns;

    pk_dns_open(dns, client->zones.cells, client->search, !client->to_stranger, now);
    pk_dns_add_layer(dns, client->cells, &question, false);
    memcpy(dns->message.reader.bytes, message, MIN_OF(size, PK_DNS_MESSAGE_MAX));
    pk_dns_evaluate(dns, &client->state, size, true);
    return dns->verdict;
}

static const char *reason_for(const struct pk_dns *dns, __u32 lists)
{
    if (lists & PK_DNS_DENY)
        return "dns.deny lists it";
    if (lists & PK_DNS_ALLOW)
        return "dns.allow lists it";
    if (dns->layers[0].features & PK_FEATURE_DNS_DENY)
        return "dns.default is deny, and dns.allow lacks it";
    if (dns->is_tunnel)
        return "its subdomain alone is over the budget of a domain";
    if (!dns->scored)
        return "no list holds it, and dns.tunnel is off";
    if (!dns->score.has_domain)
        return "no stranger serves its zone, so it is not scored";
    return "no list holds it, so it passes unless its domain is judged a tunnel";
}

int dns_explain(const struct compiled_policy *compiled, bool audit, const char *name, uint16_t port,
                struct dns_explanation *out, struct error *error)
{
    CLEANUP(dns_client_free_p) struct dns_client *client = NULL;
    AUTO_BUF struct buf query = {0};
    int result;

    if ((result = dns_query_build(text_of(name), PK_DNS_A, &query, error)) < 0 ||
        (result = dns_client_new(compiled, audit, &client, error)) < 0)
        return result;
    struct pk_verdict verdict = dns_client_send(client, query.data, query.size, 0);
    __u32 lists = pk_dns_lists(&client->dns, compiled->cells);
    const struct pk_set *egress = &client->dns.listing.egress;

    *out = (struct dns_explanation){.rule = verdict.rule,
                                    .outcome = verdict.outcome,
                                    .reason = reason_for(&client->dns, lists)};
    for (__u32 i = 0; i < egress->count; i++)
        out->egress_listed |= pk_dns_opens_port(compiled->cells, pk_set_at(egress, i), port);
    return 0;
}
