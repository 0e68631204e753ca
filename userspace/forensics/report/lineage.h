/*
 * The process tree of a record, with a node for each exec. A fork leaves no event, so what it does
 * belongs to the node of the program that it runs. Memory is bounded: of a very long session it
 * keeps the nodes that were heard from lately, and their ancestors.
 */
#pragma once

#include "base/table.h"
#include "event/event.h"

struct node {
    uint64_t image;
    uint64_t parent; /* its image, or 0 for a root */
    uint64_t start;
    uint32_t pid;
    uint32_t number; /* from 0, in order of appearance */
    uint32_t depth;
    bool replaced; /* its parent is the same process, before an exec */
    bool unseen;   /* its exec is not in the record */
    bool shown;    /* the caller's */
    char label[];  /* its command, safe for a terminal, and cut if it is long */
};

/* Zero is a valid empty one. */
struct lineage {
    struct generation {
        struct table nodes;  /* by image */
        struct table images; /* the latest of each process */
    } young, old;
    uint32_t count;
};

/* Gives the event's node, or null if it has none. Nodes last until the next call. */
struct node *lineage_add(struct lineage *lineage, const struct event *event);
struct node *lineage_parent(const struct lineage *lineage, const struct node *node);
void lineage_free(struct lineage *lineage);
