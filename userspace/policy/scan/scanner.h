/* A running scan's state, and how it works out and reports the label of each file that it finds. */
#pragma once

#include "policy/compile/tree.h"
#include "policy/scan/path_handle.h"
#include "policy/scan/scan.h"

struct scanner {
    const struct scan_request *request;
    const struct pattern_tree *tree;
    struct scan_report *report;
    struct error *error;
    struct mounts mounts;
    struct path_handle root;
    struct pk_match match;
    struct table visited;  /* folders, each with the nodes that it was reached with */
    struct table programs; /* inodes, each with the meaning of a program node that it has */
    bool searching;        /* only patterns that start with `**` are being followed */
    size_t finds_left;
    size_t listing_finds_left; /* below the outermost folder that is being listed */
    size_t entries_left;
};

/* The state of the patterns at one path. */
struct visit {
    const char *path;
    struct pk_set nodes;
    struct pk_set native; /* the nodes of its real path, where it is `linked` */
    bool linked;          /* the way here went through a symbolic link */
    bool inherits;        /* the kernel gets the same nodes from the folder above */
    bool listed;          /* the way here came from a folder's listing */
    unsigned depth;
};

/* Node number `index` of a set of nodes, or null past the last. */
static inline const struct tree_node *node_at(const struct scanner *scanner,
                                              const struct pk_set *set, __u32 index)
{
    return index < set->count ? tree_find(scanner->tree, set->keys[index]) : NULL;
}

/* Whether the node's pattern is among those that the scan now follows. */
static inline bool leads(const struct scanner *scanner, const struct tree_node *node)
{
    return node->anywhere == scanner->searching && node->key != pk_anywhere_key();
}

struct pk_set scan_step(struct scanner *scanner, const struct pk_set *nodes, const char *name);
struct pk_set scan_nodes_of(struct scanner *scanner, const char *path);
/* Whether exceptions in the set lift all the guards of a `**` node, for all that is below. */
bool scan_is_lifted(const struct scanner *scanner, const struct pk_set *nodes,
                    const struct tree_node *node);
/* Whether something at or below this name has a guard from the patterns being followed. */
bool scan_leads_to_guard(const struct scanner *scanner, const struct pk_set *nodes);

/* These return the result of the caller's callback. */
int scan_report_file(struct scanner *scanner, const struct path_handle *file,
                     const struct visit *visit);
int scan_report_folder(struct scanner *scanner, const struct path_handle *folder,
                       const struct visit *visit);
/* Reports the folder that holds, or would hold, the target of a link that has these nodes. */
int scan_report_holder(struct scanner *scanner, const struct path_handle *folder,
                       const struct pk_set *nodes);
