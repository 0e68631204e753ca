/* Tests a pattern by matching a sample path that is made up from it. */
#pragma once

#include "logic/match.h"
#include "policy/pattern.h"

/*
 * Sets match->nodes as for a path that the pattern matches, with each wildcard standing for a name
 * that no other pattern spells. `start` replaces its `~` or variable. With `inside`, a closing `**`
 * stands for two such names, and otherwise for none.
 */
void sample_match(struct pk_match *match, const char *start, const char *pattern, bool inside);

/* Refuses a pattern or range that overlaps more rules than the kernel can evaluate at once. */
int sample_check_overlap(const struct policy *policy, const struct policy_context *context,
                         const union pk_cell *cells, struct error *error);
