/* The daemon's settings: its YAML file, with its flags laid over that. */
#pragma once

#include <netinet/in.h>

#include "exporters/sink/sink.h"
#include "policy/policy.h"
#include "sensor/sensor.h"
#include "yaml/document.h"

#define SINKS_MAX 16
#define RUN_CURSOR_PREFIX "run-"

/* Null where a flag was not given. */
struct daemon_flags {
    const char *config, *engine, *state, *log, *kafka, *topic, *format;
    const char *default_state;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct config_watch {
    struct buf spec;              /* a MESSAGE_WATCH that lacks its policy */
    const char *policy, *profile; /* both null for the administrator's */
};

/* Paths are absolute. */
struct config {
    const char *path;  /* or null */
    const char *state; /* or null */
    enum engine engine;
    const char *policy; /* a file, or null for `profile` */
    const char *profile;
    int record; /* enum pk_record_level: the default, and the least that a user may choose */
    uint64_t ring_bytes, table_scale, sessions_per_user, heartbeat_seconds;
    union socket_address metrics; /* of no family when they are off */
    struct journal_options journal;
    struct sink_options sinks[SINKS_MAX];
    size_t sink_count;
    struct config_watch *watches;
    size_t watch_count;
    const char *host_root;   /* or null */
    uint64_t fixed_settings; /* a hash of those that a reload cannot change */

    struct document *document;
    struct strings owned; /* what the members above point to, beside the document */
};

/* The names of enum pk_record_level, then null. */
extern const char *const record_levels[];

/* Relative paths in the flags start at `cwd`. The caller frees `out` after an error too. */
int config_load(const struct daemon_flags *flags, const char *cwd, struct config *out,
                struct error *error);
void config_free(struct config *config);
int config_load_policy(const struct config *config, struct policy **out, struct error *error);

/* Returns the folder that holds the host's files. */
const char *config_host_root(const struct config *config);

/* For the readers of the file's parts. Like doc_string(), they leave `*out` alone if it is unset.
 */
bool config_is_stdout(const char *path);
/* Has config_free() free the pointer, and returns it. */
void *config_own(struct config *config, void *pointer);
int config_path(struct config *config, const struct doc_node *map, const char *key,
                const char **out, struct error *error);
int config_size(const struct doc_node *map, const char *key, uint64_t least, uint64_t *out,
                struct error *error);
