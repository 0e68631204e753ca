/* A compiled policy, and how it passes between processes. */
#pragma once

#include "abi/policy.h"
#include "base/pack.h"

#define COMPILED_CELLS_MAX (1U << 22) /* besides the header */

struct pattern_tree;

struct compiled_policy {
    union pk_cell *cells; /* equal policies in equal contexts give equal bytes */
    size_t count;
    uint64_t own_file_guard;   /* the guard to label a session's log with, or 0 */
    struct pattern_tree *tree; /* the path patterns as text, for scans */
};

void compiled_policy_free(struct compiled_policy *compiled);

/* Leaves out the text and place of each guard's pattern, which only `policy explain` shows. */
void compiled_policy_pack(struct buf *out, const struct compiled_policy *compiled);
/*
 * Unless it sets in->failed, the result is safe to search, scan and evaluate with, whatever was
 * sent. The caller frees `out` in either case.
 */
void compiled_policy_unpack(struct unpacker *in, struct compiled_policy *out);
