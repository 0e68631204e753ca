/* The line that a launcher prints for a denial. */
#include <inttypes.h>

#include "detect/findings.h"
#include "event/describe.h"
#include "event/lift.h"
#include "ingest/state.h"

#define REPEATS_SHOWN 5 /* and after those, the 10th, the 100th... */

bool event_is_violation(const struct event *event)
{
    return event->outcome >= PK_ALERTED && !(event->flags & PK_FLAG_QUIET) && event->rule.size &&
           event->type != EVENT_FINDING;
}

static bool is_shown(uint64_t count)
{
    if (count <= REPEATS_SHOWN)
        return true;
    while (count % 10 == 0)
        count /= 10;
    return count == 1;
}

void notice_shown(struct detect_session *session, const struct event *event)
{
    for (; session; session = session->parent) {
        free(session->last_shown);
        session->last_shown = event_copy(event);
    }
}

const struct event *detect_last_denial(const struct detect_session *session)
{
    return session->last_shown;
}

void notice_denial(struct detect_session *session, const struct event *event, uint64_t count)
{
    const struct detect_host *host = &session->detect->host;
    AUTO_BUF struct buf line = {0};

    if (event->outcome == PK_DENIED && is_shown(count))
        notice_shown(session, event);
    if (session->replaying || event->outcome < PK_WOULD_DENY)
        return;
    if (event->outcome == PK_DENIED)
        tools_note_denial(session, event);
    if (!is_shown(count) || !host->notice)
        return;
    describe_event(&line, event);
    if (count > REPEATS_SHOWN)
        buf_printf(&line, ", %" PRIu64 " times so far", count);
    describe_lift(&line, event, host->state_option);
    for (; session; session = session->parent)
        host->notice(host->context, session->owner, buf_string(&line));
}
