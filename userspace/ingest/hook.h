/*
 * Parses the JSON that an agent passes to `picket hook`, and writes the JSON of the reply. This
 * runs in the hook's own process. The collector gets only a list of bounded texts, enum hook_item.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define HOOK_PAYLOAD_MAX (16 << 20)

/* The first and last lines of what the model is told. */
#define HOOK_HEADING "picket, the security monitor of this host, denied:\n"
#define HOOK_ADVICE                                                                                \
    "This is the host's policy, not a passing error: a retry will be denied too. Do not try to "   \
    "reach the same thing another way. Go on without it, or tell the user. Only the user can run " \
    "`picket allow`, in a terminal outside this session."

enum hook_phase {
    HOOK_BEFORE = 1,
    HOOK_AFTER,
    HOOK_TURN_END, /* closes the calls that got no after-hook, as when the user refused one */
    HOOK_REFUSED,  /* closes a call that the before-hook refuses */
    HOOK_SETTINGS, /* Claude Code is about to reload a file; this is never sent */
};

/* A request to the collector is a list of these texts. */
enum hook_item {
    HOOK_PHASE, /* one byte */
    HOOK_AGENT,
    HOOK_ID,  /* the agent's id for the call, if it has one */
    HOOK_KEY, /* pairs the two hooks of a call */
    HOOK_TOOL,
    HOOK_COMMAND,
    HOOK_PATH,
    HOOK_CONVERSATION,
    HOOK_SUBAGENT,
    HOOK_ITEMS,
};

extern const size_t hook_item_max[HOOK_ITEMS];

enum hook_use {
    HOOK_READS = 1,
    HOOK_SEARCHES, /* a file, a folder or a pattern */
    HOOK_WRITES,
    HOOK_EDITS,
    HOOK_DELETES,
};

struct hook {
    struct buf request;
    struct buf files; /* a list: each item is an enum hook_use byte, then the path as spelled */
    char *cwd;
    const char *agent;
    const char *event;
    enum hook_phase phase;
};

/*
 * If the hook event is not about a tool call, the request is left empty. `profile` names the agent.
 * If it is null, the agent is guessed from the payload.
 */
int hook_parse(struct text payload, const char *profile, struct hook *out, struct error *error);
void hook_free(struct hook *hook);
/*
 * Appends the JSON that passes `context` to the model, and all but its last line to the user. In a
 * before-hook, that JSON also refuses the call.
 */
void hook_reply(const struct hook *hook, struct text context, struct buf *out);
