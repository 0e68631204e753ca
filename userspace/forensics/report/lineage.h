/*
 * The process tree of a record, with a node for each exec. A fork has no event, so its actions
 * belong to the node of the program that it runs. Memory is bounded: in a very long session only
 * the recently active nodes and their ancestors are kept.
 */
#pragma once

#include "base/table.h"
#include "event/event.h"

struct node {
    uint64_t exec_id;
    uint64_t parent; /* the parent's exec id, or 0 for a root */
    uint64_t start;
    uint32_t pid;
    uint32_t number; /* from 0, in order of appearance */
    uint32_t depth;
    bool replaced; /* its parent is the same process, before an exec */
    bool unseen;   /* its exec is not in the record */
    bool shown;    /* for the caller's use */
    char label[];  /* its command, safe for a terminal, and cut if it is long */
};

/* Zero is a valid empty one. */
struct lineage {
    struct generation {
        struct table nodes;    /* by exec id */
        struct table exec_ids; /* the latest exec id of each process */
    } young, old;
    uint32_t count;
};

/* Returns the event's node, or null if it has none. Nodes last until the next call. */
struct node *lineage_add(struct lineage *lineage, const struct event *event);
struct node *lineage_parent(const struct lineage *lineage, const struct node *node);
void lineage_free(struct lineage *lineage);
