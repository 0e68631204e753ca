/* From a kernel record to an event. */
#include "event/lift.h"
#include "ingest/state.h"

#define DNS_LABEL_MAX 63
#define FIELDS_MAX 5

static const enum event_type event_types[] = {
    [PK_EXEC] = EVENT_EXEC,       [PK_EXIT] = EVENT_EXIT,           [PK_FILE] = EVENT_FILE,
    [PK_CONNECT] = EVENT_CONNECT, [PK_LISTEN] = EVENT_LISTEN,       [PK_UNIX] = EVENT_UNIX,
    [PK_DNS] = EVENT_DNS,         [PK_OPERATION] = EVENT_OPERATION, [PK_TASK_LIMIT] = EVENT_STATUS,
    [PK_PROXY] = EVENT_PROXY,     [PK_ATTEMPT] = EVENT_ATTEMPT,
};

bool record_valid(const struct pk_record *record)
{
    size_t size = sizeof(*record);

    if (record->type >= ARRAY_SIZE(event_types) || !event_types[record->type] ||
        record->outcome > PK_DENIED || record->layer >= PK_LAYERS_MAX)
        return false;
    for (size_t i = 0; i < PK_TEXTS; i++) {
        if (record->text_size[i] > MAX_OF(PK_ARGS_MAX, PK_PATH_MAX))
            return false;
        size += record->text_size[i];
    }
    /* The kernel may round a record up to a whole word. */
    return record->size >= size && record->size - size < sizeof(uint64_t);
}

/* A path that lacks its start gets no leading '/', so that nothing takes it for a whole one. */
static void unreverse(struct text raw, bool cut, struct buf *out)
{
    size_t end = raw.size - (raw.size && raw.data[raw.size - 1] == '/');
    char *to = buf_reserve(out, raw.size + 1);

    if (!cut)
        *to++ = '/';
    while (end) {
        const char *slash = memrchr(raw.data, '/', end);
        size_t start = slash ? (size_t)(slash - raw.data) + 1 : 0;

        to = mempcpy(to, raw.data + start, end - start);
        if (start)
            *to++ = '/';
        end = start - (start > 0);
    }
    out->size = (size_t)(to - out->data);
}

/* A label that runs past the end, as in a malformed query, is shown as far as it goes. */
static void dot_name(struct text wire, struct buf *out)
{
    const unsigned char *bytes = (const unsigned char *)wire.data;

    for (size_t at = 0; at < wire.size && bytes[at] && bytes[at] <= DNS_LABEL_MAX;) {
        size_t end = MIN_OF(at + 1 + bytes[at], wire.size);

        if (at)
            buf_putc(out, '.');
        for (at++; at < end; at++) {
            if (bytes[at] <= ' ' || bytes[at] > '~' || bytes[at] == '.' || bytes[at] == '\\')
                buf_printf(out, "\\%03u", bytes[at]);
            else
                buf_putc(out, (char)bytes[at]);
        }
    }
    if (wire.size && !bytes[0])
        buf_putc(out, '.');
}

struct text record_text(const struct pk_record *record, unsigned index, struct buf *scratch)
{
    struct text raw = {(const char *)(record + 1), record->text_size[index]};

    for (unsigned i = 0; i < index; i++)
        raw.data += record->text_size[i];
    scratch->size = 0;
    if (record->text_flags[index] & PK_TEXT_REVERSED)
        unreverse(raw, record->text_flags[index] & PK_TEXT_CUT, scratch);
    else if (record->type == PK_DNS)
        dot_name(raw, scratch);
    else
        return raw;
    return buf_text(scratch);
}

static void set_task_limit(struct event *event)
{
    const struct rule_facts *facts = &catalog(CATALOG_TASKS)->facts;

    event->outcome = MAX_OF(event->outcome, PK_ALERTED);
    event->rule = facts->id;
    event->attacks = facts->attacks;
    event->severity = facts->severity;
    event->message = facts->title;
}

static void set_detail(const struct pk_record *record, struct event *event)
{
    switch (record->type) {
    case PK_EXIT:
        event->status = record->detail.exit.status;
        break;
    case PK_FILE:
        event->op = record->detail.file.op;
        event->access = record->detail.file.access;
        event->mode = record->detail.file.mode;
        break;
    case PK_CONNECT:
    case PK_LISTEN:
    case PK_DNS:
        event->address = record->detail.net.address;
        event->port = record->detail.net.port;
        event->protocol = record->detail.net.protocol;
        event->query_type = record->detail.net.query_type;
        break;
    case PK_OPERATION:
        event->op = record->detail.operation.op;
        event->target_pid = record->detail.operation.pid;
        event->status = record->detail.operation.argument;
        break;
    case PK_TASK_LIMIT:
        set_task_limit(event);
        break;
    default:
        break;
    }
}

/* As record_text() of the first text. Files come in runs from one folder, which is turned once. */
static struct text target_of(struct detect *detect, const struct pk_record *record)
{
    const char *name = (const char *)(record + 1);
    const char *slash =
        record->text_flags[0] == PK_TEXT_REVERSED ? memchr(name, '/', record->text_size[0]) : NULL;
    size_t name_size = slash ? (size_t)(slash - name) : 0;
    struct last_folder *last = &detect->folder;
    struct text folder;

    if (!slash || name_size + 1 == record->text_size[0])
        return record_text(record, 0, &detect->scratch[0]);
    folder = (struct text){slash + 1, record->text_size[0] - name_size - 1};
    if (!text_equal(folder, buf_text(&last->reversed))) {
        last->reversed.size = last->path.size = 0;
        buf_append(&last->reversed, folder.data, folder.size);
        unreverse(folder, false, &last->path);
        buf_putc(&last->path, '/');
        last->size = last->path.size;
    }
    last->path.size = last->size;
    buf_append(&last->path, name, name_size);
    return buf_text(&last->path);
}

static void set_targets(struct detect *detect, const struct pk_record *record, struct event *event)
{
    event->target = target_of(detect, record);
    event->target_cut = record->text_flags[0] & PK_TEXT_CUT;
    if (record->text_size[1]) {
        event->second = record_text(record, 1, &detect->scratch[1]);
        event->second_cut = record->text_flags[1] & PK_TEXT_CUT;
    }
}

static void set_process(struct detect *detect, const struct program *program,
                        const struct pk_process *process, struct event_process *out)
{
    *out = *program->process;
    out->pid = process->pid;
    out->start = process->start;
    if (out->uid != process->uid)
        out->euid = process->uid;
    out->uid = process->uid;
    out->user = lookup_user(&detect->lookups, process->uid);
}

static size_t set_fields(const struct pk_record *record, const struct event *event,
                         struct tool_tag tool, struct event_field fields[FIELDS_MAX])
{
    size_t count = 0;

    if (tool.id.size) {
        fields[count++] = field_text("tool_call.id", tool.id);
        fields[count++] = field_text("tool_call.attribution", text_of(tool.method));
    }
    if (tool.conversation)
        fields[count++] = field_text("tool_call.conversation", text_of(tool.conversation));
    if (record->type == PK_DNS && event->second.size) {
        fields[count++] = field_number("tunnel.queries", record->detail.net.leaked_queries);
        fields[count++] = field_number("tunnel.bytes", record->detail.net.leaked_bytes);
    }
    return count;
}

static void set_actor(struct detect_session *session, const struct pk_actor *actor,
                      const struct program *program)
{
    struct detect *detect = session->detect;
    struct last_actor *last = &detect->last;

    last->valid = false;
    last->actor = *actor;
    last->program = program;
    if (actor->process.pid) {
        set_process(detect, program, &actor->process, &last->process);
        last->process.euid = actor->euid;
        last->process.login_uid = actor->login_uid;
        last->process.name =
            (struct text){last->actor.name, strnlen(actor->name, sizeof(actor->name))};
    }
    if (actor->parent.pid)
        set_process(detect, programs_get(session, &actor->parent), &actor->parent, &last->parent);
}

static void deliver_by_last_actor(struct detect_session *session, const struct pk_record *record)
{
    struct detect *detect = session->detect;
    const struct last_actor *last = &detect->last;
    const struct program *program = last->program;
    struct event_field fields[FIELDS_MAX];
    char grant[GRANT_ID_SIZE];
    struct event event = {
        .type = event_types[record->type],
        .session = &session->shared,
        .sequence = record->sequence,
        .time = record->time + detect->wall_offset,
        .outcome = record->outcome,
        .role = record->role,
        .flags = record->flags,
        .process = last->actor.process.pid ? &last->process : NULL,
        .parent = last->actor.parent.pid ? &last->parent : NULL,
        .fields = fields,
    };

    if (record->type != PK_EXEC && record->type != PK_EXIT)
        set_targets(detect, record, &event);
    ruleset_apply(session, record, &event);
    set_detail(record, &event);
    event.field_count = set_fields(
        record, &event,
        program->tool.id.size ? program->tool : tools_match_event(session, record, &event), fields);
    if (record->flags & PK_FLAG_CLAIMED)
        event.field_count += claims_describe(detect, record, &event, fields + event.field_count);
    if (record->flags & PK_FLAG_GRANTED) {
        grant_id_format(session_outermost(&session->shared), record->grant, grant);
        fields[event.field_count++] = field_text("grant.id", text_of(grant));
    }
    session_hand_on(session, &event);
}

void record_deliver(struct detect_session *session, const struct pk_record *record)
{
    struct last_actor *last = &session->detect->last;
    struct program *program;

    if (record->type != PK_EXEC) {
        if (!last->valid || memcmp(&last->actor, &record->actor, sizeof(last->actor)) != 0) {
            programs_make_room(session);
            set_actor(session, &record->actor, programs_get(session, &record->actor.process));
        }
        deliver_by_last_actor(session, record);
        last->valid = true;
        return;
    }
    programs_make_room(session);
    program = program_from_exec(session, record);
    set_actor(session, &record->actor, program);
    deliver_by_last_actor(session, record);
    /* A refused exec leaves the process as it was. */
    if (record->outcome == PK_DENIED && !(record->flags & PK_FLAG_KILLED))
        program_free(program);
    else
        programs_keep(session, record->actor.process.image, program);
}
