#include "daemon/control/denial.h"

#include "event/describe.h"
#include "journal/reader.h"

#define FIND_MS 60000

struct denial denial_of(const struct event *event)
{
    struct denial denial = {*event, event->process ? event->process->path : text_of(""), ""};
    AUTO_BUF struct buf action = {0};

    describe_action(&action, event);
    snprintf(denial.action, sizeof(denial.action), "'%.250s'", buf_string(&action));
    return denial;
}

static int send_denial(const struct event *event)
{
    struct denial denial = denial_of(event);
    AUTO_BUF struct buf out = {0};

    pack_number(&out, event_subject(event));
    pack_number(&out, event->outcome);
    pack_number(&out, event->flags);
    pack_number(&out, event->access);
    pack_number(&out, event->op);
    pack_number(&out, event->target_pid);
    pack_number(&out, event->port);
    pack_number(&out, event->target_cut);
    pack_number(&out, event->second_cut);
    pack_bytes(&out, &event->address, sizeof(event->address));
    pack_bytes(&out, event->target.data, event->target.size);
    pack_bytes(&out, event->second.data, event->second.size);
    pack_bytes(&out, event->rule.data, event->rule.size);
    pack_bytes(&out, denial.program.data, denial.program.size);
    pack_string(&out, denial.action);
    return waiter_answer(&out);
}

static void unpack_denial(struct unpacker *in, struct denial *out)
{
    struct event *event = &out->event;

    *out = (struct denial){0};
    event->type = (enum event_type)unpack_number(in, EVENT_TYPE_COUNT - 1);
    event->outcome = (uint8_t)unpack_number(in, UINT8_MAX);
    event->flags = (uint16_t)unpack_number(in, UINT16_MAX);
    event->access = (uint8_t)unpack_number(in, UINT8_MAX);
    event->op = (uint32_t)unpack_number(in, UINT32_MAX);
    event->target_pid = (uint32_t)unpack_number(in, UINT32_MAX);
    event->port = (uint16_t)unpack_number(in, UINT16_MAX);
    event->target_cut = unpack_number(in, true);
    event->second_cut = unpack_number(in, true);
    unpack_into(in, &event->address, sizeof(event->address));
    event->target = unpack_bytes(in);
    event->second = unpack_bytes(in);
    event->rule = unpack_bytes(in);
    out->program = unpack_bytes(in);
    snprintf(out->action, sizeof(out->action), "%s", unpack_string(in) ?: "");
}

static int find_in_worker(struct unpacker *request, const int *fds, size_t count,
                          struct error *error)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    struct journal_filter filter = {.session = unpack_number(request, UINT64_MAX)};
    uint64_t sequence = unpack_number(request, UINT64_MAX);
    int r = journal_reader_open(unpack_string(request), &filter, &reader, error);
    char name[SESSION_ID_SIZE];
    const struct event *event;

    (void)fds, (void)count;
    if (r < 0)
        return r;
    while ((r = journal_read(reader, &event, error)) > 0 || r == -EBADMSG) {
        if (r > 0 && event->session->id == filter.session && event->sequence >= sequence)
            break;
    }
    if (r > 0 && event->sequence == sequence)
        return send_denial(event);
    return r < 0 ? r
                 : error_set(error, ENOENT, "there is no event %s:%ju",
                             session_id_format(filter.session, name), (uintmax_t)sequence);
}

WORKER_JOB(find_job, .name = "finds an event", .allowed = CONFINE_READS, .deadline_ms = FIND_MS,
           .run = find_in_worker);

int denial_find(const struct session *session, uint64_t sequence, struct waiter *waiter,
                struct denial *out, struct error *error)
{
    static const struct user root;
    const struct event *last = ingest_last_denial(session->ingest);
    AUTO_BUF struct buf request = {0};
    struct worker_call call = {.job = &find_job, .user = &root, .request = &request};
    struct unpacker answer;
    int r;

    if (last && last->session->id == session->id && last->sequence == sequence) {
        *out = denial_of(last);
        return 0;
    }
    pack_number(&request, session->id);
    pack_number(&request, sequence);
    pack_string(&request, collector.state.path);
    r = waiter_call(waiter, table_key(0, request.data, request.size), call, &answer, error);
    if (r < 0)
        return r;
    unpack_denial(&answer, out);
    return waiter_check_answer(&answer, &find_job, error);
}
