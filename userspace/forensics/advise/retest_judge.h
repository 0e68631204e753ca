/* Puts a recorded event before a candidate policy, with the kernel's own matcher and verdict. */
#pragma once

#include "base/table.h"
#include "event/event.h"
#include "policy/eval/dns_client.h"
#include "policy/eval/judge.h"

/* Why an event could not be judged. */
enum doubt {
    DOUBT_NONE,
    DOUBT_CUT_PATH,
    DOUBT_PROGRAM,
    DOUBT_OWN_SERVER,
    DOUBT_OTHER_NAME,
    DOUBT_COUNT,
};

struct rejudged {
    bool denied;
    const struct rule *rule; /* the candidate's, or null */
    enum doubt doubt;
};

/* What the kernel would keep for one session. */
struct rejudge_session {
    const struct image *image;
    struct judge *judge;
    struct pk_dns_state *dns;
    struct table visited;
    bool exposed;
};

struct rejudge {
    const struct policy *policy;
    struct table settings; /* by user and home */
    struct dns_client *dns;
};

/* `home` may be null. */
int rejudge_open_session(struct rejudge *rejudge, uint32_t uid, const char *home,
                         struct rejudge_session *out, struct error *error);
void rejudge_close_session(struct rejudge_session *session);
void rejudge_free(struct rejudge *rejudge);

/* The verdict in enforce mode. A session's events must come in order. */
struct rejudged rejudge_event(struct rejudge *rejudge, struct rejudge_session *session,
                              const struct event *event);

/* The absolute path that program exceptions match, or null if it is unknown. The caller frees it.
 */
char *program_path(const struct event_process *process);
/* Whether the egress rules have a say in this connect. */
bool connect_leaves_host(const struct event *event);
