#include "policy/compile/dns.h"

#include <arpa/inet.h>

#include "base/mem.h"
#include "base/rooted.h"
#include "logic/dns_name.h"
#include "policy/compile/zones.h"

#define RESOLV_CONF_MAX 65536

static void add_names(struct builder *builder, const struct host_names *names,
                      enum pk_dns_list_flag list)
{
    const uint64_t seed[2] = {builder->header.seed[0], builder->header.seed[1]};

    for (size_t i = 0; i < names->count; i++) {
        const struct host_name *host = &names->items[i];
        uint64_t key = pk_key(host->wildcard ? PK_KEY_DNS_BELOW : PK_KEY_DNS_EXACT,
                              zones_name_key(seed, text_of(host->name)), 0);

        builder_entry(builder, key)->words[0] |= list;
        if (list == PK_DNS_EGRESS)
            builder_entry(builder, pk_key(PK_KEY_DNS_PORT, key, host->port));
    }
}

void dns_compile_names(const struct policy *policy, struct builder *builder)
{
    add_names(builder, &policy->dns_allow, PK_DNS_ALLOW);
    add_names(builder, &policy->dns_deny, PK_DNS_DENY);
    add_names(builder, &policy->egress_names, PK_DNS_EGRESS);
    if (policy->dns_deny.count)
        builder->header.features |= PK_FEATURE_DNS_DENY_LIST;
    if (policy->egress_names.count)
        builder->header.features |= PK_FEATURE_EGRESS_NAMES;
}

void dns_search_keys(const uint64_t seed[2], const char *resolv_conf, __u64 keys[PK_DNS_SEARCH_MAX])
{
    static const char spaces[] = " \t\r";
    AUTO_FREE char *copy = xstrdup(resolv_conf);
    char *lines = copy, *line, *words;

    memset(keys, 0, PK_DNS_SEARCH_MAX * sizeof(keys[0]));
    while ((line = strsep(&lines, "\n"))) {
        const char *word = strtok_r(line, spaces, &words);
        size_t count = 0;

        if (!word || (strcmp(word, "search") != 0 && strcmp(word, "domain") != 0))
            continue;
        /* As in the C library, the last such line wins. */
        memset(keys, 0, PK_DNS_SEARCH_MAX * sizeof(keys[0]));
        while (count < PK_DNS_SEARCH_MAX && (word = strtok_r(NULL, spaces, &words)) &&
               !strchr("#;", word[0])) {
            struct text name = text_of(word);

            name.size -= word[name.size - 1] == '.';
            if (name.size)
                keys[count++] = zones_name_key(seed, name);
        }
    }
}

static void add_resolver(struct pk_session *session, const char *text)
{
    union pk_address address = {.words[2] = htonl(0xffff)};

    if (session->resolver_count < PK_RESOLVERS_MAX &&
        (inet_pton(AF_INET, text, &address.words[3]) == 1 ||
         inet_pton(AF_INET6, text, &address) == 1))
        session->resolvers[session->resolver_count++] = address;
}

void dns_find_resolvers(const uint64_t seed[2], int root, struct pk_session *session)
{
    AUTO_BUF struct buf text = {0};
    char *rest, address[INET6_ADDRSTRLEN];

    rooted_read(root, "etc/resolv.conf", RESOLV_CONF_MAX, &text);
    rest = buf_string(&text);
    dns_search_keys(seed, rest, session->search);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (sscanf(line, "nameserver %45[0-9a-fA-F.:]", address) == 1)
            add_resolver(session, address);
    }
    /* With no nameserver line, the C library uses the local host. */
    if (!session->resolver_count)
        add_resolver(session, "127.0.0.1");
}

bool dns_has_resolver(const struct pk_session *session, const union pk_address *address)
{
    for (size_t i = 0; i < session->resolver_count; i++) {
        if (memcmp(&session->resolvers[i], address, sizeof(*address)) == 0)
            return true;
    }
    return false;
}
