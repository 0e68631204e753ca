/* The agent's side of a tool call: its hook's JSON in, and the JSON that the agent reads back. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define HOOK_PAYLOAD_MAX (16 << 20)

enum hook_phase {
    HOOK_BEFORE = 1,
    HOOK_AFTER,
    HOOK_TURN_END, /* closes the calls that got no after-hook, as when the user refused one */
};

/* A request to the collector is a list of these texts. */
enum hook_item {
    HOOK_PHASE, /* one byte */
    HOOK_AGENT,
    HOOK_ID,  /* the agent's, if it gives one */
    HOOK_KEY, /* pairs the two hooks of a call */
    HOOK_TOOL,
    HOOK_COMMAND,
    HOOK_PATH,
    HOOK_ITEMS,
};

extern const size_t hook_item_max[HOOK_ITEMS];

struct hook {
    struct buf request;
    const char *reply_event; /* the name to reply under, or null if the agent takes no reply */
};

/* Leaves the request empty for a hook event that says nothing about tool calls. */
int hook_parse(struct text payload, struct hook *out, struct error *error);
/* Appends the JSON that passes `context`, the collector's reply, on to the model. */
void hook_reply(const struct hook *hook, struct text context, struct buf *out);
