/*
 * A compiled policy's nodes as user space keeps them: with their names, so that a scan can look for
 * them, and with the patterns that they came from. The compiler builds the kernel's table from
 * this.
 */
#pragma once

#include "logic/match.h"
#include "policy/compile/builder.h"
#include "policy/pattern.h"

#define TREE_NODES_MAX 250000 /* for path patterns */

struct tree_guard {
    uint64_t key;
    struct pk_guard guard;
    char *pattern; /* the first pattern that put the guard here, or null for an operation */
    struct place place;
};

struct tree_node {
    uint64_t key;
    struct tree_node *parent;
    enum component_kind kind;
    char *name;
    uint32_t flags; /* enum pk_node_flag */
    uint8_t stage;
    bool anywhere; /* it is a leading `**`, or below one */

    struct tree_node **names; /* its children without a wildcard */
    size_t name_count;
    struct tree_node **wildcards;
    size_t wildcard_count;
    uint64_t edges; /* as pk_node.edges */
    struct tree_node *deep;
    uint16_t *shapes; /* two bytes each, as struct pk_shape or struct pk_range_shape */
    size_t shape_count;
    struct tree_guard *guards;
    size_t guard_count;
    uint64_t program_meaning; /* equal for two nodes that the same rules except */

    /* These describe the node together with all the nodes below it. */
    bool searched;          /* leads to a pattern whose folders a scan lists */
    uint8_t denied;         /* enum pk_access */
    uint8_t denied_entries; /* the same, for entries directly in a folder that matches it */
    struct {
        uint64_t guard;
        unsigned rank;
    } below[3];        /* for PK_KEY_BELOW, by bit of enum pk_access */
    uint64_t guarding; /* a bit for each rule that has path exceptions; rules may share one */
    uint64_t excepting;
};

struct pattern_tree {
    struct table nodes;  /* by key */
    bool has_own_search; /* a user's deny pattern starts with `**` */
};

static inline struct tree_node *tree_find(const struct pattern_tree *tree, uint64_t key)
{
    return table_get(&tree->nodes, key);
}

/* These two make the node if it is new. The first is for a node without a parent. */
struct tree_node *tree_top(struct pattern_tree *tree, uint64_t key);
struct tree_node *tree_child(struct pattern_tree *tree, const struct builder *builder,
                             struct tree_node *parent, const struct component *component);
/* Makes `node` the child of `parent`. Its kind must be set. */
void tree_link(struct tree_node *parent, struct tree_node *node);
void tree_add_shape(struct tree_node *node, uint8_t first, uint8_t second);
/* Writes every node, with its shapes and guards. */
void tree_emit(struct pattern_tree *tree, struct builder *builder);
void tree_free(struct pattern_tree *tree);
DEFINE_CLEANUP(struct pattern_tree *, tree_free)

/* These advance the kernel's matcher by one name, or by each name in a path. */
void match_name(struct pk_match *match, struct text name);
void match_path(struct pk_match *match, const char *path);
