/* Reads picket's OCSF lines back into events, with nothing lost. */
#pragma once

#include "base/error.h"
#include "event/event.h"

/* A zeroed decoder is valid. */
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

/* Fills `decoder->event`, which lasts until the next call, or returns -EBADMSG. */
int ocsf_decode(struct ocsf_decoder *decoder, struct text line, struct error *error);
void ocsf_decoder_free(struct ocsf_decoder *decoder);
