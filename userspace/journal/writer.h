/* The inside of the journal's writer. */
#pragma once

#include "journal/gaps.h"
#include "journal/watch.h"

struct journal {
    char *given; /* the state folder as the caller names it, perhaps "." */
    char *state; /* the same with no links, for readers and messages */
    struct store store;
    struct gaps gaps;
    struct block_builder open, own; /* the callers' events; losses and checkpoints */
    struct block_builder shed;      /* routine events that a full disk has no room for */
    uint64_t gaps_due, gaps_pause;  /* losses alone spend the reserve ever more seldom */
    struct buf block;
    int key_fd, head_fd;
    struct evp_pkey_st *key;
    struct event_session *host;
    uint64_t sequence;
    uint64_t first;         /* the oldest block that retention has left */
    uint64_t signed_blocks; /* with the last checkpoint's own */
    uint64_t checkpoint_every, checkpoint_due;
    bool session_ended;
    void (*lost)(void *context, uint64_t session, uint64_t count);
    void *context;
    int failure;
    uint64_t removed; /* events whose segments are gone, and that are yet to be announced */
    struct journal_watch **watches;
    size_t watch_count;
    struct journal_incident *incidents;
    size_t incident_count;
};
