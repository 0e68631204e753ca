/*
 * A bundle is a run of the journal's blocks with only the payloads of one session, its descendants
 * and the checkpoints. It keeps every block's header, so the host's signature stays valid.
 */
#pragma once

#include "journal/scanner.h"

struct bundle_plan {
    uint64_t session;
    struct journal_position start;
    uint64_t end_block;
    uint64_t events;
    bool is_signed; /* a checkpoint follows the session's last event */
    bool started, ended;
};

/* Finds the blocks of `session` by their headers. */
int bundle_plan(struct scanner *scanner, uint64_t session, struct bundle_plan *plan,
                struct error *error);
/* Returns -EBADMSG if any of those blocks is damaged. */
int bundle_write(struct scanner *scanner, const struct bundle_plan *plan, FILE *out,
                 struct error *error);
