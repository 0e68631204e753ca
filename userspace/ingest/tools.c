#include "ingest/tools.h"

#include <inttypes.h>

#include "abi/policy.h"
#include "base/clock.h"
#include "base/mem.h"
#include "detect/lists.h"
#include "event/describe.h"
#include "event/lift.h"
#include "event/redact.h"
#include "ingest/hook.h"

#define CALLS_MAX 32
#define DENIALS_MAX 16
#define DENIAL_BYTES_MAX 400
#define WORDS_MAX 1024 /* bytes of a command that are matched */
#define STORED_MAX 4096
#define OPEN_FOR (1800 * NS_PER_SECOND)
#define REQUEST_COST (20 * NS_PER_MS)
#define REQUEST_BURST 200

static const char by_argv[] = "argv-match", by_path[] = "path-match", by_time[] = "time",
                  by_guess[] = "time-ambiguous";

struct call {
    struct buf id, key, words, path, conversation;
    uint64_t began, ended; /* CLOCK_BOOTTIME */
    uint32_t hook_pid;     /* of its before-hook */
    bool matched;
};

struct denial {
    struct buf call, line;
    struct buf lift; /* how the user can allow it */
    bool shown;      /* to the user */
};

struct tools {
    struct call calls[CALLS_MAX];
    struct denial denials[DENIALS_MAX]; /* that the model has not been told of */
    size_t denial_count;
    uint64_t last_end, paid_until;
};

struct tools *tools_new(void)
{
    return xcalloc(1, sizeof(struct tools));
}

static void call_clear(struct call *call)
{
    buf_free(&call->id);
    buf_free(&call->key);
    buf_free(&call->words);
    buf_free(&call->path);
    buf_free(&call->conversation);
    *call = (struct call){0};
}

static void denial_remove(struct tools *tools, size_t index)
{
    buf_free(&tools->denials[index].call);
    buf_free(&tools->denials[index].line);
    buf_free(&tools->denials[index].lift);
    memmove(&tools->denials[index], &tools->denials[index + 1],
            (--tools->denial_count - index) * sizeof(tools->denials[0]));
}

void tools_free(struct tools *tools)
{
    if (!tools)
        return;
    for (size_t i = 0; i < CALLS_MAX; i++)
        call_clear(&tools->calls[i]);
    while (tools->denial_count)
        denial_remove(tools, 0);
    free(tools);
}

struct tool_tag tool_tag_of(const struct event *event)
{
    static const char *const methods[] = {by_argv, by_path, by_time};
    struct tool_tag tag = {event_field_text(event, FIELD_TOOL_CALL_ID),
                           event_field_text(event, FIELD_TOOL_CALL_CONVERSATION), by_guess};

    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (text_equal(event_field_text(event, FIELD_TOOL_CALL_ATTRIBUTION), text_of(methods[i])))
            tag.method = methods[i];
    }
    return tag;
}

/* Claude Code adds this to a command, and in the middle of a pipeline. */
static const char no_input[] = " < /dev/null";

/* Appends the words alone: no quoting, one space between, and no "< /dev/null". */
static void command_words(struct buf *out, struct text command)
{
    const size_t no_input_size = sizeof(no_input) - 1;

    for (size_t i = 0; i < command.size; i++) {
        char byte = command.data[i];

        if (byte == '\'' || byte == '"' || byte == '\\')
            continue;
        if ((unsigned char)byte > ' ')
            buf_putc(out, byte);
        else if (out->size && out->data[out->size - 1] != ' ')
            buf_putc(out, ' ');
        if (byte == 'l' && out->size >= no_input_size &&
            memcmp(out->data + out->size - no_input_size, no_input, no_input_size) == 0)
            out->size -= no_input_size;
    }
    if (out->size && out->data[out->size - 1] == ' ')
        out->size--;
}

/* Whether `words` has `wanted` as whole words. With `prefix`, its end may fall inside one. */
static bool words_contain(struct text words, struct text wanted, bool prefix)
{
    /* A process chooses both texts and each try can scan all of them, so the tries are limited. */
    int tries = 32;

    for (size_t at = 0; wanted.size && at < words.size && tries-- > 0; at++) {
        const char *found = memmem(words.data + at, words.size - at, wanted.data, wanted.size);

        if (!found)
            return false;
        at = (size_t)(found - words.data);
        if ((at == 0 || strchr(" ;({", found[-1])) &&
            (prefix || at + wanted.size == words.size || strchr(" ;)}", found[wanted.size])))
            return true;
    }
    return false;
}

static bool runs_at(const struct call *call, uint64_t time)
{
    return call->began <= time && time < call->ended;
}

static struct tool_tag tag(const struct call *call, const char *method)
{
    return call ? (struct tool_tag){buf_text(&call->id), buf_text(&call->conversation), method}
                : (struct tool_tag){0};
}

/* If a call has been matched to its process, no other activity is attributed to it by time. */
static struct tool_tag match_time(const struct tools *tools, uint64_t time)
{
    const struct call *latest = NULL;
    size_t open = 0;

    for (const struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (!runs_at(call, time) || call->matched)
            continue;
        open++;
        if (!latest || call->began > latest->began)
            latest = call;
    }
    return tag(latest, open > 1 ? by_guess : by_time);
}

/*
 * The longer command wins, because `git status -s` also contains `git status`. Equal commands are
 * taken to start in the order of their calls.
 */
static bool fits_better(const struct call *call, const struct call *best)
{
    if (call->words.size != best->words.size)
        return call->words.size > best->words.size;
    return call->matched != best->matched ? best->matched : call->began < best->began;
}

struct tool_tag tools_match_exec(struct tools *tools, const struct pk_record *record,
                                 struct text args, struct tool_tag inherited)
{
    AUTO_BUF struct buf words = {0};
    struct call *best = NULL;

    if (!tools || record->time >= tools->last_end || inherited.method == by_argv)
        return inherited;
    command_words(&words, args);
    for (struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (runs_at(call, record->time) && (!best || fits_better(call, best)) &&
            words_contain(buf_text(&words), buf_text(&call->words), call->words.size == WORDS_MAX))
            best = call;
    }
    if (best) {
        best->matched = true;
        return tag(best, by_argv);
    }
    /* The agent outlives every call, and one call's hook is not part of another call. */
    if (inherited.id.size || record->role == PK_ROLE_AGENT ||
        strstr(buf_string(&words), "picket hook"))
        return inherited;
    return match_time(tools, record->time);
}

/* A before-hook checks the files of its call, so a denial of the hook belongs to that call. */
static struct tool_tag match_hook(const struct tools *tools, const struct pk_record *record)
{
    for (const struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (record->outcome >= PK_WOULD_DENY && runs_at(call, record->time) &&
            call->hook_pid == record->actor.process.pid)
            return tag(call, by_path);
    }
    return (struct tool_tag){0};
}

static struct tool_tag match_event(const struct tools *tools, const struct pk_record *record,
                                   const struct event *event)
{
    if (!tools || record->time >= tools->last_end || event->type == EVENT_EXEC ||
        event->type == EVENT_EXIT)
        return (struct tool_tag){0};
    if (event->process && text_equal(event->process->name, text_of("picket")))
        return match_hook(tools, record);
    for (const struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (event->type == EVENT_FILE && runs_at(call, record->time) && call->path.size &&
            (text_equal(buf_text(&call->path), event->target) ||
             text_equal(buf_text(&call->path), event->second)))
            return tag(call, by_path);
    }
    return match_time(tools, record->time);
}

void tools_tag_event(const struct tools *tools, const struct pk_record *record,
                     const struct tool_tag *own, struct record_event *out)
{
    struct tool_tag found = own->id.size ? *own : match_event(tools, record, &out->event);

    if (!found.id.size)
        return;
    record_event_add(out, field_text(FIELD_TOOL_CALL_ID, found.id));
    record_event_add(out, field_text(FIELD_TOOL_CALL_ATTRIBUTION, text_of(found.method)));
    if (found.conversation.size)
        record_event_add(out, field_text(FIELD_TOOL_CALL_CONVERSATION, found.conversation));
}

/* Cuts the text to `limit` bytes, without splitting a UTF-8 character. */
static void shorten(struct buf *text, size_t limit)
{
    if (text->size <= limit)
        return;
    while (limit && (text->data[limit] & 0xc0) == 0x80)
        limit--;
    text->size = limit;
    buf_puts(text, "...");
}

bool tools_note_denial(struct tools *tools, const struct event *event, const char *state_option)
{
    struct text call = event_field_text(event, FIELD_TOOL_CALL_ID);
    struct denial denial = {0};

    describe_action(&denial.line, event);
    shorten(&denial.line, DENIAL_BYTES_MAX);
    buf_printf(&denial.line, " (rule %.*s)", (int)MIN_OF(event->rule.size, 128), event->rule.data);
    for (size_t i = 0; i < tools->denial_count; i++) {
        if (text_equal(buf_text(&tools->denials[i].line), buf_text(&denial.line)) &&
            text_equal(buf_text(&tools->denials[i].call), call)) {
            buf_free(&denial.line);
            return false;
        }
    }
    if (tools->denial_count == DENIALS_MAX)
        denial_remove(tools, 0);
    describe_lift(&denial.lift, event, state_option);
    buf_append(&denial.call, call.data, call.size);
    tools->denials[tools->denial_count++] = denial;
    return true;
}

static bool is_running(const struct tools *tools, struct text id, uint64_t now)
{
    for (const struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (runs_at(call, now) && text_equal(buf_text(&call->id), id))
            return true;
    }
    return false;
}

static void put_denial(struct denial *denial, struct buf *reply)
{
    if (!reply->size)
        buf_puts(reply, HOOK_HEADING);
    buf_printf(reply, "- %s%s\n", buf_string(&denial->line), buf_string(&denial->lift));
    denial->shown = true;
}

/* If a denial's call is still running, it is kept for the reply to that call's after-hook. */
static void tell_denials(struct tools *tools, uint64_t now, struct buf *reply)
{
    for (size_t i = 0; i < tools->denial_count;) {
        if (is_running(tools, buf_text(&tools->denials[i].call), now)) {
            i++;
            continue;
        }
        put_denial(&tools->denials[i], reply);
        denial_remove(tools, i);
    }
    if (reply->size)
        buf_puts(reply, HOOK_ADVICE);
}

/* A reply at the end of a turn reaches only the user, so the denials are kept for the model. */
static void show_denials(struct tools *tools, struct buf *reply)
{
    for (size_t i = 0; i < tools->denial_count; i++) {
        if (!tools->denials[i].shown)
            put_denial(&tools->denials[i], reply);
    }
}

/* Uses a free slot, or else that of the oldest finished call, or else that of the oldest call. */
static struct call *open_call(struct tools *tools, const struct text *items,
                              const struct tool_request *request)
{
    struct call *call = tools->calls;

    for (struct call *other = tools->calls; other < tools->calls + CALLS_MAX; other++) {
        if (other->ended < call->ended)
            call = other;
    }
    call_clear(call);
    call->began = request->now;
    call->ended = request->now + OPEN_FOR;
    if (items[HOOK_ID].size)
        buf_append(&call->id, items[HOOK_ID].data, items[HOOK_ID].size);
    else
        buf_printf(&call->id, "call-%" PRIu64, request->next_sequence);
    buf_append(&call->key, items[HOOK_KEY].data, items[HOOK_KEY].size);
    buf_append(&call->path, items[HOOK_PATH].data, items[HOOK_PATH].size);
    buf_append(&call->conversation, items[HOOK_CONVERSATION].data, items[HOOK_CONVERSATION].size);
    command_words(&call->words, items[HOOK_COMMAND]);
    call->words.size = MIN_OF(call->words.size, WORDS_MAX);
    return call;
}

static struct call *close_call(struct tools *tools, const struct text *items,
                               const struct tool_request *request)
{
    struct call *oldest = NULL;

    for (struct call *call = tools->calls; call < tools->calls + CALLS_MAX; call++) {
        if (runs_at(call, request->now) && text_equal(buf_text(&call->key), items[HOOK_KEY]) &&
            (!oldest || call->began < oldest->began))
            oldest = call;
    }
    if (!oldest)
        oldest = open_call(tools, items, request);
    oldest->ended = request->now;
    return oldest;
}

static void emit_call(const struct call *call, const struct text *items,
                      const struct tool_request *request)
{
    enum hook_phase phase = (enum hook_phase)items[HOOK_PHASE].data[0];
    AUTO_BUF struct buf input = {0};
    struct event_field fields[6] = {
        field_text(FIELD_TOOL_CALL_ID, buf_text(&call->id)),
        field_text(FIELD_TOOL_CALL_PHASE, text_of(phase == HOOK_BEFORE ? "before" : "after")),
        field_text(FIELD_TOOL_CALL_AGENT, items[HOOK_AGENT]),
        field_number(FIELD_TOOL_CALL_HOOK_PID, request->pid),
    };
    size_t count = 4;

    if (items[HOOK_CONVERSATION].size)
        fields[count++] = field_text(FIELD_TOOL_CALL_CONVERSATION, items[HOOK_CONVERSATION]);
    if (items[HOOK_SUBAGENT].size)
        fields[count++] = field_text(FIELD_TOOL_CALL_SUBAGENT, items[HOOK_SUBAGENT]);
    redact_script(&input, items[items[HOOK_COMMAND].size ? HOOK_COMMAND : HOOK_PATH]);
    request->source->emit(request->source->context,
                          &(struct event){
                              .type = EVENT_TOOL_CALL,
                              .op = phase == HOOK_BEFORE ? HOOK_BEFORE : HOOK_AFTER,
                              .target = items[HOOK_TOOL],
                              .second = {input.data, MIN_OF(input.size, STORED_MAX)},
                              .second_cut = input.size > STORED_MAX,
                              .fields = fields,
                              .field_count = count,
                          });
}

static bool split_request(struct text request, struct text items[HOOK_ITEMS])
{
    for (size_t i = 0; i < HOOK_ITEMS; i++) {
        if (!list_next(&request, &items[i]) || items[i].size > hook_item_max[i])
            return false;
    }
    return !request.size && items[HOOK_PHASE].size && items[HOOK_PHASE].data[0] >= HOOK_BEFORE &&
           items[HOOK_PHASE].data[0] <= HOOK_REFUSED;
}

int tools_serve(struct tools *tools, const struct tool_request *request, struct buf *reply)
{
    uint64_t now = request->now;
    struct text items[HOOK_ITEMS];
    struct call *call;

    if (!split_request(request->bytes, items))
        return -EINVAL;
    if (tools->paid_until >= now + REQUEST_BURST * REQUEST_COST)
        return -EAGAIN;
    tools->paid_until = MAX_OF(tools->paid_until, now) + REQUEST_COST;
    switch (items[HOOK_PHASE].data[0]) {
    case HOOK_BEFORE:
        call = open_call(tools, items, request);
        call->hook_pid = request->pid;
        emit_call(call, items, request);
        break;
    case HOOK_AFTER:
    case HOOK_REFUSED:
        emit_call(close_call(tools, items, request), items, request);
        tell_denials(tools, now, reply);
        break;
    default:
        for (size_t i = 0; i < CALLS_MAX; i++)
            tools->calls[i].ended = MIN_OF(tools->calls[i].ended, now);
        show_denials(tools, reply);
    }
    tools->last_end = 0;
    for (size_t i = 0; i < CALLS_MAX; i++)
        tools->last_end = MAX_OF(tools->last_end, tools->calls[i].ended);
    return 0;
}
