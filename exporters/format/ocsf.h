/* Events as OCSF 1.8.0, and back with nothing lost. docs/events.md has the mapping. */
#pragma once

#include "base/error.h"
#include "event/event.h"
#include "exporters/format/fragments.h"

/* Appends one object, with no newline. `out` is empty or ends in a newline. */
void ocsf_encode(struct buf *out, const struct event *event);
void ocsf_encode_with(struct buf *out, struct fragments *known, const struct event *event);
uint32_t ocsf_class(enum event_type type);

/* Zero is a valid empty one. */
struct ocsf_decoder {
    struct event event;
    struct event_session session;
    struct event_process process, parent;
    struct event_process *ancestry;
    struct event_field *fields;
    struct json_t *root;
    char **owned;
    size_t owned_count;
};

/* Fills `decoder->event`, which lasts until the next call; or gives -EBADMSG. */
int ocsf_decode(struct ocsf_decoder *decoder, struct text line, struct error *error);
void ocsf_decoder_free(struct ocsf_decoder *decoder);
