/*
 * Finds which sessions of a journal belong to one user: those that run as the user, and all that
 * are nested in them. A part's entry does not name the user, so one part of each session is
 * decoded.
 */
#pragma once

#include "base/table.h"
#include "journal/scanner.h"

/* Set `uid`, and leave the rest zero. */
struct owners {
    uint32_t uid;
    struct table by_session;
    struct decoded scratch;
};

/* Records the owners of the sessions in the scanner's current block. */
void owners_learn(struct owners *owners, struct scanner *scanner);
bool owners_has(const struct owners *owners, const struct part_entry *part);
/* Whether a session above this part's is the user's. */
bool owners_has_ancestor(const struct owners *owners, const struct part_entry *part);
/* Returns false if every part of that session so far was damaged. */
bool owners_knows(const struct owners *owners, const struct part_entry *part);
void owners_free(struct owners *owners);
