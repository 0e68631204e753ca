/* Gathers a compiled policy's entries by key, and lays them out as a hash table. */
#pragma once

#include "base/error.h"
#include "policy/compile/compiled.h"

struct builder {
    struct pk_header header; /* builder_finish() sets its mask */
    union pk_cell *cells;    /* the caller frees it, unless builder_finish() has taken it */
    size_t count;
    bool full;                 /* an entry did not fit in the largest table */
    struct pk_entry discarded; /* what builder_entry() returns for such entries */
};

void builder_init(struct builder *builder, const uint64_t seed[2]);
/* Returns the entry with `key`, adding a zeroed one if needed. It is valid until the next call. */
struct pk_entry *builder_entry(struct builder *builder, uint64_t key);
/* pk_hash_name() of at most PK_NAME_MAX bytes, under the policy's seed. */
uint64_t builder_hash(const struct builder *builder, const void *name, size_t size);

/* Sets the cells of `out`. Equal entries give equal bytes, in whatever order they came. */
int builder_finish(struct builder *builder, struct compiled_policy *out, struct error *error);
