/* What a candidate policy would have changed in recorded sessions. */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

struct retest;

/* The policy is borrowed. */
struct retest *retest_new(const struct policy *policy);
void retest_free(struct retest *retest);
DEFINE_CLEANUP(struct retest *, retest_free)

/* Fails only if the policy cannot be compiled for the event's session. */
int retest_add(struct retest *retest, const struct event *event, struct error *error);
size_t retest_sessions(const struct retest *retest);

void retest_write_text(const struct retest *retest, struct buf *out);
void retest_write_json(const struct retest *retest, struct buf *out);
