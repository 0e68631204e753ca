/* The requests of `picket allow`, and of `picket run --allow`. */
#pragma once

#include "daemon/sessions/request.h"

int request_allow(struct request *request);
int request_grants(struct request *request);
int request_revoke(struct request *request);

/* Grants that are not in force yet. */
struct drafts {
    struct grant *items;
    size_t count;
};

void drafts_free(struct drafts *drafts);
/* Reads the grants of a start request, once its policies are compiled. It may return WAITING. */
int allow_draft_start(struct request *request, struct session *session, struct drafts *out);
/* Puts them in force, after the start event. If it cannot, the reply says so. */
void allow_finish_start(struct request *request, struct session *session, struct drafts *drafts);
