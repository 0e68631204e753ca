/* Writes events as OCSF 1.8.0. docs/events.md has the mapping. */
#pragma once

#include "event/names.h"
#include "exporters/format/encoder.h"

enum {
    CLASS_FILE = 1001,
    CLASS_PROCESS = 1007,
    CLASS_FINDING = 2004,
    CLASS_NETWORK = 4001,
    CLASS_DNS = 4003,
    CLASS_LIFECYCLE = 6002,
    CLASS_API = 6003,
    CLASS_ERROR = 6008,
};

/* Indexed by enum pk_outcome. */
static const struct {
    uint8_t action, disposition;
} ocsf_outcomes[] = {
    [PK_RECORDED] = {3, 17},   [PK_EXCEPTED] = {1, 1}, [PK_ALERTED] = {3, 19},
    [PK_WOULD_DENY] = {3, 15}, [PK_DENIED] = {2, 2},
};

uint32_t ocsf_class(enum event_type type);
/* Returns the vocabulary of the event's `op`. */
enum vocabulary ocsf_op_words(const struct event *event);

/* Appends one object, with no newline. `out` is empty or ends in a newline. */
void ocsf_encode(struct buf *out, const struct event *event);
/* `cache` may be null. */
void ocsf_encode_cached(struct buf *out, const struct event *event, struct actor_cache *cache);
