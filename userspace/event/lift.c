#include "event/lift.h"

#include <inttypes.h>

#include "base/mem.h"
#include "event/describe.h"
#include "event/names.h"

char *grant_id_format(uint64_t session, unsigned number, char out[GRANT_ID_SIZE])
{
    snprintf(out, GRANT_ID_SIZE, "g-%012" PRIx64 "-%u", session, number);
    return out;
}

bool grant_id_parse(const char *text, uint64_t *session, unsigned *number)
{
    const char *dash = strrchr(text, '-');
    AUTO_FREE char *digits = NULL;
    unsigned long parsed;
    char *end;

    if (!starts_with(text, "g-") || dash < text + 2)
        return false;
    digits = xmemdup(text + 2, (size_t)(dash - text) - 2);
    parsed = strtoul(dash + 1, &end, 10);
    *number = (unsigned)parsed;
    return !*end && parsed && parsed <= UINT16_MAX && session_id_parse(digits, session);
}

char *state_option_for(const char *state, const char *default_state)
{
    AUTO_BUF struct buf option = {0};

    if (state && strcmp(state, default_state) != 0) {
        buf_puts(&option, " --state ");
        describe_argument(&option, text_of(state));
    }
    return xstrdup(buf_string(&option));
}

bool event_is_liftable(const struct event *event)
{
    return event->outcome == PK_DENIED && !(event->flags & (PK_FLAG_NO_GRANTS | PK_FLAG_BOUND)) &&
           type_has(event_subject(event), TRAIT_GRANTABLE);
}

void describe_lift_command(struct buf *out, const struct event *event, const char *state_option)
{
    char id[SESSION_ID_SIZE];

    buf_printf(out, "%spicket allow %s:%" PRIu64 "%s",
               event->flags & PK_FLAG_ROOT_GRANTS ? "sudo " : "",
               session_id_format(event->session->id, id),
               event->type == EVENT_FINDING ? event->related : event->sequence,
               state_option ? state_option : "");
}

void describe_lift(struct buf *out, const struct event *event, const char *state_option)
{
    if (event->outcome != PK_DENIED)
        return;
    if (!event_is_liftable(event)) {
        buf_puts(out, "; this cannot be allowed");
        return;
    }
    buf_puts(out,
             event->flags & PK_FLAG_ROOT_GRANTS ? "; only root can allow it: " : "; to allow it: ");
    describe_lift_command(out, event, state_option);
}
