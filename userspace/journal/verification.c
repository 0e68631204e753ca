#include "journal/verification.h"

#include <inttypes.h>

#include "base/mem.h"
#include "event/names.h"

void verification_free(struct verification *verification)
{
    for (size_t i = 0; i < PROBLEMS_KEPT; i++)
        free(verification->problems[i]);
    for (size_t i = 0; i < verification->note_count; i++)
        free(verification->notes[i]);
    free(verification->notes);
    table_free_values(&verification->numbers);
    *verification = (struct verification){0};
}

static __attribute__((format(printf, 1, 0))) char *sentence(const char *format, va_list arguments)
{
    struct buf text = {0};

    buf_vprintf(&text, format, arguments);
    return buf_string(&text);
}

void verification_fail(struct verification *verification, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (verification->problem_count < PROBLEMS_KEPT)
        verification->problems[verification->problem_count] = sentence(format, arguments);
    verification->problem_count++;
    va_end(arguments);
}

void verification_note(struct verification *verification, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (verification->note_count < PROBLEMS_KEPT)
        *ARRAY_PUSH(verification->notes, verification->note_count) = sentence(format, arguments);
    va_end(arguments);
}

static int note_late_start(struct verification *verification, const struct event *event,
                           uint64_t first, struct error *error)
{
    /* The journal numbers its own events, and a copy may begin at any of them. */
    bool journals_own =
        event->session->host && (event->type == EVENT_CHECKPOINT || event->type == EVENT_LOSS);
    char id[SESSION_ID_SIZE];

    session_id_format(event->session->id, id);
    if (verification->from_start && !journals_own)
        return error_set(error, EBADMSG, "the first %" PRIu64 " events of %s are missing",
                         first - 1, id);
    if (!event->session->host)
        verification_note(verification, "the first %" PRIu64 " events of %s are not here",
                          first - 1, id);
    return 0;
}

uint64_t event_first_number(const struct event *event)
{
    return (event->type == EVENT_LOSS ? event_field_number(event, FIELD_GAP_FIRST) : 0)
               ?: event->sequence;
}

static int check_number(struct verification *verification, const struct event *event,
                        struct error *error)
{
    uint64_t *last = table_get(&verification->numbers, event->session->id);
    uint64_t first = event_first_number(event);
    char id[SESSION_ID_SIZE];
    uint64_t before;

    if (!last) {
        table_put(&verification->numbers, event->session->id,
                  xmemdup(&event->sequence, sizeof(uint64_t)));
        return first > 1 ? note_late_start(verification, event, first, error) : 0;
    }
    before = *last;
    *last = MAX_OF(before, event->sequence);
    if (first == before + 1)
        return 0;
    session_id_format(event->session->id, id);
    if (first <= before)
        return error_set(error, EBADMSG, "event %" PRIu64 " of %s comes after event %" PRIu64,
                         first, id, before);
    return error_set(error, EBADMSG, "events %" PRIu64 " to %" PRIu64 " of %s are missing",
                     before + 1, first - 1, id);
}

int verify_signature(struct verification *verification, const struct event *event,
                     struct checkpoint *checkpoint, struct error *error)
{
    if (!checkpoint_from_event(event, checkpoint) || !checkpoint_is_signed(checkpoint))
        return error_set(error, EBADMSG, "a checkpoint's signature is wrong");
    if (verification->key_known && memcmp(verification->key, checkpoint->key, PUBLIC_KEY_SIZE) != 0)
        return error_set(error, EBADMSG, "a checkpoint was signed with another key than %s",
                         verification->key_given ? "the one given" : "those before it");
    verification->checkpoints++;
    return 1;
}

int verify_event(struct verification *verification, const struct event *event,
                 struct checkpoint *checkpoint, struct error *error)
{
    int signature = 0, r = check_number(verification, event, error);

    verification->events++;
    if (event->type == EVENT_LOSS)
        verification->lost += event->count;
    if (event->type == EVENT_CHECKPOINT)
        signature = verify_signature(verification, event, checkpoint, error);
    return r < 0 ? r : signature;
}
