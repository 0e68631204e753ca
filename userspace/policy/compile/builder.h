/* Gathers a compiled policy's entries by key, and lays them out as a hash table. */
#pragma once

#include <stdint.h>

#include "abi/policy.h"
#include "base/error.h"
#include "base/table.h"

struct builder {
    struct pk_header header; /* builder_finish() sets its mask */
    struct table entries;
};

void builder_init(struct builder *builder, const uint64_t seed[2]);
void builder_free(struct builder *builder);

/* Returns the entry with `key`, adding a zeroed one if needed. Its address never changes. */
struct pk_entry *builder_entry(struct builder *builder, uint64_t key);
/* Returns the entry with `key`, or null if there is none. */
struct pk_entry *builder_find(const struct builder *builder, uint64_t key);
/* pk_hash_name() of at most PK_NAME_MAX bytes, under the policy's seed. */
uint64_t builder_hash(const struct builder *builder, const void *name, size_t size);

/* The caller frees `*cells`. Equal entries give equal bytes, in whatever order they came. */
int builder_finish(const struct builder *builder, union pk_cell **cells, size_t *count,
                   struct error *error);
