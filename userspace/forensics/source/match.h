/* The filters of `picket events` that look inside an event. */
#pragma once

#include "base/error.h"
#include "event/event.h"

/* The options as they were typed. Null matches everything. */
struct match_options {
    const char *rule, *path, *host, *process;
    const char *outcome, *severity;
};

struct match {
    struct match_options options;
    uint32_t outcomes; /* bits */
    uint8_t severity;
    union pk_address network;
    int prefix; /* bits of `network`, or -1 if --host is a name */
    uint32_t pid;
    struct buf scratch;
};

int match_compile(const struct match_options *options, struct match *out, struct error *error);
bool match_event(struct match *match, const struct event *event);
void match_free(struct match *match);

/* "exec,exit" as bits by enum event_type. OCSF classes, by name or number, are taken too. */
int match_parse_types(const char *text, uint32_t *types, struct error *error);
