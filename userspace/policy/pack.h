/* How a policy, and what it is loaded from, pass between processes. */
#pragma once

#include "base/pack.h"
#include "policy/policy.h"

void policy_pack(struct buf *out, const struct policy *policy);
/*
 * Returns null and sets in->failed unless the policy is within the limits of policy.h, with every
 * enum in range and every required string present.
 */
struct policy *policy_unpack(struct unpacker *in);
/*
 * Whether the policy names the first of `sent` as its own file, and holds only files from `sent`.
 * Users share loaded policies by their sources, so a worker that could claim other sources could
 * replace a shipped profile, or another user's policy.
 */
bool policy_is_from(const struct policy *policy, const struct policy_sources *sent);

void policy_sources_pack(struct buf *out, const struct policy_sources *sources);
/* The caller frees `out`, also if this sets in->failed. */
void policy_sources_unpack(struct unpacker *in, struct policy_sources *out);
