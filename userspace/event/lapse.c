#include "event/lapse.h"

#include "base/mem.h"

enum {
    SEVERITY_HIGH = 4,
};

bool event_is_lapse(const struct event *event)
{
    static const char *const statuses[] = {"opaque",       "outside_server", "scan_failed",
                                           "runs_skipped", "tasks_lost",     "attempts_unrecorded"};

    if (event->type != EVENT_STATUS)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
        if (text_equal(event_field_text(event, FIELD_STATUS), text_of(statuses[i])))
            return true;
    }
    return event->severity >= SEVERITY_HIGH && !event->rule.size;
}
