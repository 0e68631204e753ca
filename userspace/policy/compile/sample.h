/* Questions about a pattern that are answered by matching a path made up from it. */
#pragma once

#include "logic/match.h"
#include "policy/pattern.h"

/*
 * Sets match->nodes as for a path that the pattern matches, with each wildcard standing for a name
 * that no other pattern spells. `start` replaces its `~` or variable. With `inside`, a closing `**`
 * stands for two such names, and otherwise for none.
 */
void sample_match(struct pk_match *match, const char *start, const char *pattern, bool inside);

/* Refuses a pattern or range whose matches would be too many for the kernel to weigh. */
int sample_check_overlap(const struct policy *policy, const struct policy_context *context,
                         pk_image image, struct error *error);
