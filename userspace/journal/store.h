/* The writer's side of the journal's folder: its permissions, its segments and their recovery. */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "journal/checkpoint.h"
#include "journal/folder.h"
#include "journal/journal.h"

struct stored_segment {
    uint64_t block, size;
    uint64_t changed;
    struct journal_position from;  /* where it begins in the chain */
    struct thinned_header thinned; /* zeros while it is whole */
};

/* The file `clock`. Within one boot, only a step of the wall clock changes `boot_time`. */
struct stored_clock {
    uint64_t boot; /* a hash of its id */
    int64_t boot_time;
};

struct store {
    char *path;
    int folder;
    int fd; /* the last segment, or -1 if the next block starts a new one */
    gid_t group;
    mode_t mode; /* of the folder */
    uint8_t id[JOURNAL_ID_SIZE];
    struct journal_position end;
    uint64_t created; /* of the last segment */
    uint32_t format;  /* of the last segment */
    uint64_t max_bytes, max_age, segment_bytes;
    struct stored_segment *segments;
    size_t segment_count;
    struct stored_clock clock;
    uint64_t torn_bytes;
    uint64_t reserve_bytes, reserved_end; /* see reserve.h; the second is an offset in `fd` */
    int no_room;                          /* -ENOSPC or -EDQUOT while only the reserve is left */
    bool dirty;
    struct table last_sequences; /* by session */
};

/* Makes the folder, or finds its end and cuts a torn tail off. */
int store_open(struct store *store, const char *state, const struct journal_options *options,
               struct error *error);
void store_close(struct store *store);
/*
 * Reopens or recreates the journal's folder inside `state`. It forgets the segments that are gone,
 * adds their events to `gone`, and renames any segment that it did not write.
 */
int store_restore(struct store *store, int state, uint64_t *gone);
/* Opens a file of the folder for writing, with the permissions that readers need. */
int store_open_file(const struct store *store, const char *name, int flags);

/* Whether another process has removed or truncated the segment that is being written. */
bool store_lost_segment(const struct store *store);
/* Writes a whole block and advances `end`. If that fails, nothing of the block remains. */
int store_append(struct store *store, struct text block, uint64_t events,
                 struct journal_position *at);
/* Starts a flush to disk, and does not wait for it. */
void store_flush(struct store *store);

uint64_t store_bytes(const struct store *store);
/* See journal_events_gone(). */
uint64_t store_events_gone(const struct store *store, uint64_t from, bool with_own_segment);
/* Returns how many of the oldest segments have expired. */
size_t store_expired(const struct store *store, uint64_t now);
void store_remove(struct store *store, size_t first, size_t count);

uint64_t store_last_sequence(const struct store *store, uint64_t session);
void store_note_sequence(struct store *store, uint64_t session, uint64_t sequence);
