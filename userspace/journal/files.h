/* The signing key and the files beside the segments, which are put back if they are removed. */
#pragma once

#include "journal/store.h"

struct journal_files {
    char *given; /* the state folder as the caller names it, perhaps "." */
    char *state; /* the same with links resolved, for readers and messages */
    int key_fd, head_fd;
    struct evp_pkey_st *key;
    uint64_t removed; /* events whose segments are gone, and that are not yet announced */
    struct journal_incident *incidents;
    size_t incident_count;
};

/* Takes the lock, loads the key, opens the store, and notes a change of key as an incident. */
int files_open(struct journal_files *files, struct store *store,
               const struct journal_options *options, struct error *error);
void files_close(struct journal_files *files);
/*
 * Puts back a key, a folder or a head that was removed under the writer. If it had to reopen the
 * folder, it returns true and sets `gone` to the number of events that were removed.
 */
bool files_restore(struct journal_files *files, struct store *store, uint64_t *gone);

/* Takes ownership of `message`. */
void files_note_incident(struct journal_files *files, const char *status, char *message);
bool files_next_incident(struct journal_files *files, struct journal_incident *out);
