#include "daemon/config/config.h"

#include <arpa/inet.h>
#include <strings.h>

#include "abi/session.h"
#include "base/mem.h"
#include "base/strings.h"
#include "base/table.h"
#include "daemon/config/sinks.h"
#include "daemon/config/watches.h"
#include "policy/parse/load.h"

const char *const record_levels[] = {"violations", "activity", "everything", NULL};

struct unit {
    const char *name;
    uint64_t factor;
};

struct measure {
    const struct unit *units;
    const char *example, *base;
    uint64_t most;
};

static const struct measure sizes = {(const struct unit[]){{"", 1},
                                                           {"B", 1},
                                                           {"K", 1 << 10},
                                                           {"KB", 1000},
                                                           {"KiB", 1 << 10},
                                                           {"M", 1 << 20},
                                                           {"MB", 1000000},
                                                           {"MiB", 1 << 20},
                                                           {"G", 1 << 30},
                                                           {"GB", 1000000000},
                                                           {"GiB", 1 << 30},
                                                           {"T", 1ULL << 40},
                                                           {"TB", 1000000000000},
                                                           {"TiB", 1ULL << 40},
                                                           {0}},
                                     "a size such as 512KiB, 64MiB or 2GiB", "bytes", 1ULL << 50};

static const struct measure periods = {
    (const struct unit[]){
        {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {0}},
    "a time such as 30s, 5m, 12h or 90d", "seconds", 36500 * 86400ULL};

/* A wrong guess at the unit would delete the history, and "6m" is as likely to mean months. */
static const struct measure ages = {
    (const struct unit[]){{"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}, {0}},
    "a time with its unit (s, min, h or d), such as 90d", "seconds", 36500 * 86400ULL};

static int read_measure(const struct doc_node *map, const char *key, const struct measure *measure,
                        uint64_t least, uint64_t *out, struct error *error)
{
    const struct doc_node *node = doc_get(map, key);
    const char *text = NULL;
    unsigned long long number;
    char *end;
    int r = doc_string(node, key, &text, error);

    if (r < 0 || !text)
        return r;
    number = strtoull(text, &end, 10);
    end += strspn(end, " ");
    for (const struct unit *unit = measure->units; unit->name; unit++) {
        if (*text < '0' || *text > '9' || strcasecmp(end, unit->name) != 0)
            continue;
        if (number > measure->most / unit->factor || number * unit->factor < least)
            return doc_error(error, node, "%s must be from %llu to %llu %s", key,
                             (unsigned long long)least, (unsigned long long)measure->most,
                             measure->base);
        *out = number * unit->factor;
        return 0;
    }
    return doc_error(error, node, "%s takes %s, not '%s'", key, measure->example, text);
}

int config_size(const struct doc_node *map, const char *key, uint64_t least, uint64_t *out,
                struct error *error)
{
    return read_measure(map, key, &sizes, least, out, error);
}

bool config_is_stdout(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

void *config_own(struct config *config, void *pointer)
{
    return *ARRAY_PUSH(config->owned.items, config->owned.count) = pointer;
}

static const char *absolute(struct config *config, struct text folder, const char *path)
{
    if (*path == '/')
        return path;
    while (starts_with(path, "./"))
        path += 2;
    return config_own(config, xasprintf("%.*s/%s", (int)folder.size, folder.data, path));
}

int config_path(struct config *config, const struct doc_node *map, const char *key,
                const char **out, struct error *error)
{
    struct text folder = {config->path, (size_t)(strrchr(config->path, '/') - config->path)};
    const char *path = NULL;
    int r = doc_string(doc_get(map, key), key, &path, error);

    if (path && *path == '~')
        return doc_error(error, doc_get(map, key), "%s cannot start with '~'; give the full path",
                         key);
    if (path)
        *out = absolute(config, folder, path);
    return r;
}

static int read_metrics(const struct doc_node *node, union socket_address *out, struct error *error)
{
    const char *text = NULL;
    const char *colon;
    AUTO_FREE char *host = NULL;
    unsigned long port;
    char *end;
    int r = doc_string(node, "metrics", &text, error);

    if (r < 0 || !text || strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0)
        return r;
    colon = strrchr(text, ':');
    host = colon ? xmemdup(text, (size_t)(colon - text)) : xstrdup("localhost");
    port = strtoul(colon ? colon + 1 : text, &end, 10);
    if (*end || port == 0 || port > UINT16_MAX)
        return doc_error(error, node, "metrics takes off, a port or ADDRESS:PORT, not '%s'", text);
    if (strcmp(host, "[::1]") == 0) {
        out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                        .sin6_port = htons((uint16_t)port),
                                        .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        return 0;
    }
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    if (!inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1",
                   &out->v4.sin_addr) ||
        ntohl(out->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
        return doc_error(error, node, "metrics are served on loopback only, and '%s' is not", host);
    return 0;
}

static int read_journal(const struct doc_node *map, struct journal_options *out,
                        struct error *error)
{
    static const char *const keys[] = {"max_size",   "max_age", "segment_size",
                                       "checkpoint", "group",   NULL};

    return doc_check_map(map, "journal", keys, error)
               ?: config_size(map, "max_size", 65536, &out->max_bytes, error)
               ?: config_size(map, "segment_size", 4096, &out->segment_bytes, error)
               ?: read_measure(map, "max_age", &ages, 1, &out->max_age_seconds, error)
               ?: read_measure(map, "checkpoint", &periods, 1, &out->checkpoint_seconds, error)
               ?: doc_string(doc_get(map, "group"), "group", &out->group, error);
}

static uint64_t hash_node(uint64_t hash, const struct doc_node *node)
{
    if (!node)
        return hash;
    hash = table_key(hash, node->text ?: "", text_of(node->text).size);
    for (size_t i = 0; i < node->count; i++)
        hash = hash_node(hash_node(hash, node->items[i].key), node->items[i].value);
    return hash;
}

static uint64_t hash_fixed_settings(const struct doc_node *map)
{
    static const char *const keys[] = {"state",   "engine",  "ring_size", "table_scale",
                                       "metrics", "journal", "sinks",     "host_root"};
    uint64_t hash = 0;

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        hash = hash_node(hash, doc_get(map, keys[i]));
    return hash;
}

static int read_settings(struct config *config, const struct doc_node *map, struct error *error)
{
    static const char *const keys[] = {
        "version",   "state",     "engine",      "policy",  "profile",
        "record",    "ring_size", "table_scale", "journal", "sessions_per_user",
        "heartbeat", "metrics",   "sinks",       "watches", "host_root",
        NULL};
    static const char *const engines[] = {
        [ENGINE_AUTO] = "auto", [ENGINE_LSM] = "lsm", [ENGINE_COMPAT] = "compat", NULL};
    uint64_t version = 1;
    int engine = ENGINE_AUTO;

    if (doc_check_map(map, "the configuration", keys, error) < 0 ||
        doc_number(doc_get(map, "version"), "version", 1, 1, &version, error) < 0 ||
        config_path(config, map, "state", &config->state, error) < 0 ||
        config_path(config, map, "host_root", &config->host_root, error) < 0 ||
        doc_choice(doc_get(map, "engine"), "engine", engines, &engine, error) < 0 ||
        config_path(config, map, "policy", &config->policy, error) < 0 ||
        doc_string(doc_get(map, "profile"), "profile", &config->profile, error) < 0 ||
        doc_choice(doc_get(map, "record"), "record", record_levels, &config->record, error) < 0 ||
        config_size(map, "ring_size", 4096, &config->ring_bytes, error) < 0 ||
        doc_number(doc_get(map, "table_scale"), "table_scale", 1, PK_SCALE_MAX,
                   &config->table_scale, error) < 0 ||
        doc_number(doc_get(map, "sessions_per_user"), "sessions_per_user", 0, PK_SESSIONS_MAX,
                   &config->sessions_per_user, error) < 0 ||
        read_measure(map, "heartbeat", &periods, 1, &config->heartbeat_seconds, error) < 0 ||
        read_metrics(doc_get(map, "metrics"), &config->metrics, error) < 0 ||
        read_journal(doc_get(map, "journal"), &config->journal, error) < 0 ||
        config_read_watches(config, doc_get(map, "watches"), error) < 0)
        return -EINVAL;
    if (config->policy && doc_get(map, "profile"))
        return doc_error(error, doc_get(map, "profile"), "give policy or profile, not both");
    if ((config->ring_bytes & (config->ring_bytes - 1)) || config->ring_bytes > 1 << 30)
        return doc_error(error, doc_get(map, "ring_size"),
                         "ring_size must be a power of two, and at most 1GiB");
    config->engine = (enum engine)engine;
    config->fixed_settings = hash_fixed_settings(map);
    return config_read_sinks(config, doc_get(map, "sinks"), error);
}

/* A flag's sink takes the place of one that has its name in the file. */
static struct sink_options *flag_sink(struct config *config, const char *name)
{
    size_t i = 0;

    while (i < config->sink_count && strcmp(config->sinks[i].name, name) != 0)
        i++;
    config->sink_count = MAX_OF(config->sink_count, i + 1);
    config->sinks[i].name = name;
    return &config->sinks[i];
}

static void apply_flags(struct config *config, const struct daemon_flags *flags, struct text cwd)
{
    if (flags->engine)
        engine_from_name(flags->engine, &config->engine);
    if (flags->state)
        config->state = absolute(config, cwd, flags->state);
    if (flags->log) {
        struct sink_options *sink = flag_sink(config, "log");
        bool is_stdout = config_is_stdout(flags->log);

        sink->format = flags->format ?: sink->format;
        sink->kind = is_stdout ? SINK_STDOUT : SINK_FILE;
        sink->file.path = is_stdout ? NULL : absolute(config, cwd, flags->log);
    }
    if (flags->kafka) {
        struct sink_options *sink = flag_sink(config, "kafka");

        sink->format = flags->format ?: sink->format;
        sink->kind = SINK_KAFKA;
        sink->kafka.brokers = flags->kafka;
        sink->kafka.topic = flags->topic;
    }
}

int config_load(const struct daemon_flags *flags, const char *cwd, struct config *out,
                struct error *error)
{
    *out = (struct config){.profile = "default",
                           .record = PK_RECORD_ACTIVITY,
                           .sessions_per_user = PK_SESSIONS_MAX / 2,
                           .heartbeat_seconds = 60};
    if (flags->config) {
        int r;

        out->path = absolute(out, text_of(cwd), flags->config);
        r = document_load(out->path, &out->document, error);
        if (r == 0 && out->document->root->kind != DOC_NULL)
            r = read_settings(out, out->document->root, error);
        if (r < 0)
            return r;
    }
    apply_flags(out, flags, text_of(cwd));
    return 0;
}

void config_free(struct config *config)
{
    strings_free(&config->owned);
    for (size_t i = 0; i < config->watch_count; i++)
        buf_free(&config->watches[i].spec);
    free(config->watches);
    document_free_p(&config->document);
    *config = (struct config){0};
}

int config_load_policy(const struct config *config, struct policy **out, struct error *error)
{
    if (config->policy)
        return policy_load_file(config->policy, out, error);
    return policy_load_profile(config->profile, out, error);
}

const char *config_host_root(const struct config *config)
{
    return config->host_root ?: "/";
}
