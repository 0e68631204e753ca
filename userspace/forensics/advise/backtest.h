/* What a candidate policy would have changed in recorded sessions. */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

struct backtest;

/* The policy is borrowed. */
struct backtest *backtest_new(const struct policy *policy);
void backtest_free(struct backtest *backtest);
DEFINE_CLEANUP(struct backtest *, backtest_free)

/* Fails only if the policy cannot be compiled for the event's session. */
int backtest_add(struct backtest *backtest, const struct event *event, struct error *error);
size_t backtest_sessions(const struct backtest *backtest);

void backtest_write_text(const struct backtest *backtest, struct buf *out);
void backtest_write_json(const struct backtest *backtest, struct buf *out);
