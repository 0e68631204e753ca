#include "forensics/report/replay.h"

#include <ctype.h>
#include <inttypes.h>

#include "abi/policy.h"
#include "base/clock.h"
#include "base/json.h"
#include "event/describe.h"
#include "exporters/format/ocsf.h"
#include "forensics/report/display.h"
#include "forensics/report/lineage.h"
#include "forensics/report/report.h"

#define DAY (86400 * NS_PER_SECOND)
#define PAUSE_MAX (5 * NS_PER_SECOND)
#define SPEED_MIN 0.001
#define DEPTH_SHOWN 24
#define MARGIN 22 /* columns before the tree */
#define COMMAND_BYTES_SHOWN 400

struct replay {
    const struct replay_options *options;
    FILE *stream;
    struct buf out;
    struct coverage coverage;
    struct lineage lineage;
    uint64_t from, to;
    double speed;
    uint64_t played; /* the time of the last event that was shown */
    uint64_t due;    /* when it was to be shown, on the monotonic clock */
    uint64_t hidden, outside;
};

static void replay_free(struct replay *replay)
{
    buf_free(&replay->out);
    coverage_free(&replay->coverage);
    lineage_free(&replay->lineage);
}

/* Besides the usual forms: +90s from the start, and a time of day as a replay prints it. */
static bool parse_moment(const char *text, uint64_t start, uint64_t *time)
{
    size_t hour = strspn(text, "0123456789");
    AUTO_FREE char *dated = NULL;

    if (*text == '+') {
        if (!isdigit((unsigned char)text[1]) || !isalpha((unsigned char)text[strlen(text) - 1]) ||
            strchr(text, ':') || !time_parse(text + 1, INT64_MAX, time))
            return false;
        *time = start + (INT64_MAX - *time);
        return true;
    }
    if (text[hour] != ':' || text[strspn(text, "0123456789:.")])
        return time_parse(text, clock_ns(CLOCK_REALTIME), time);
    dated = xasprintf("%.11s%sZ", FORMAT_TIME(start), text);
    if (!time_parse(dated, 0, time))
        return false;
    if (*time + DAY / 2 < start)
        *time += DAY;
    return true;
}

static int set_window(struct replay *replay, uint64_t start, struct error *error)
{
    const char *const texts[] = {replay->options->from, replay->options->to};
    uint64_t *const times[] = {&replay->from, &replay->to};

    replay->to = UINT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (texts[i] && !parse_moment(texts[i], start, times[i]))
            return error_set(error, EINVAL,
                             "'%s' is not a time: write 14:00:05 as the replay shows it, +90s from "
                             "the start, 2026-03-01T14:00:00Z, or 15m for that long ago",
                             texts[i]);
    }
    /* A replay shows milliseconds, and --to includes the one that it names. */
    if (replay->to < UINT64_MAX - NS_PER_MS)
        replay->to += NS_PER_MS - 1 - replay->to % NS_PER_MS;
    return 0;
}

static int set_speed(struct replay *replay, struct error *error)
{
    const char *text = replay->options->speed;
    char *end;

    if (!text)
        return 0;
    replay->speed = strtod(text, &end);
    if (!(replay->speed >= SPEED_MIN) || (*end && strcasecmp(end, "x") != 0))
        return error_set(error, EINVAL,
                         "'%s' is not a speed: write 1 for real time, 10 or 0.5; the least is %g",
                         text, SPEED_MIN);
    return 0;
}

int replay_check(const struct replay_options *options, struct error *error)
{
    struct replay replay = {.options = options};
    int r = set_speed(&replay, error);

    return r < 0 ? r : set_window(&replay, 0, error);
}

static void flush(struct replay *replay)
{
    fwrite(buf_string(&replay->out), 1, replay->out.size, replay->stream);
    replay->out.size = 0;
}

/* Each deadline follows from the previous one, so time spent on printing does not add up. */
static void wait_for(struct replay *replay, uint64_t time)
{
    uint64_t interval = replay->played && time > replay->played ? time - replay->played : 0;
    double pause = (double)interval / replay->speed;

    if (!replay->due)
        replay->due = clock_ns(CLOCK_MONOTONIC);
    if (pause > PAUSE_MAX && !replay->options->json)
        buf_printf(&replay->out, "%*s(%s later)\n", MARGIN, "", FORMAT_DURATION(interval));
    replay->due += pause > PAUSE_MAX ? PAUSE_MAX : (uint64_t)pause;
    if (replay->due <= clock_ns(CLOCK_MONOTONIC))
        return;
    flush(replay);
    fflush(replay->stream);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){(time_t)(replay->due / NS_PER_SECOND),
                                       (long)(replay->due % NS_PER_SECOND)},
                    NULL);
}

static bool is_routine(const struct event *event)
{
    if (event->type == EVENT_FINDING)
        return event->update || !is_joined_finding(event);
    if (event->type == EVENT_EXIT)
        return event->status == 0;
    if (event->flags & PK_FLAG_QUIET)
        return event->outcome != PK_WOULD_DENY;
    return event->type == EVENT_FILE && event->op == PK_FILE_OPEN && !event->rule.size &&
           !(event->access & PK_ACCESS_WRITE);
}

static void put_indent(struct buf *out, uint32_t depth)
{
    for (uint32_t i = 0; i < MIN_OF(depth, DEPTH_SHOWN); i++)
        buf_puts(out, "| ");
    if (depth > DEPTH_SHOWN)
        buf_printf(out, "(depth %" PRIu32 ") ", depth);
}

/* Prints the ancestors not yet shown: those from before --from, or with no recorded exec. */
static void put_context(struct replay *replay, struct node *node, unsigned levels)
{
    if (!node || node->shown || !levels)
        return;
    put_context(replay, lineage_parent(&replay->lineage, node), levels - 1);
    buf_printf(&replay->out, "%-*s", MARGIN, node->unseen ? "(exec not recorded)" : "(earlier)");
    put_indent(&replay->out, node->depth);
    buf_printf(&replay->out, "[%" PRIu32 "] %s\n", node->pid, node->label);
    node->shown = true;
}

static char margin_mark(const struct event *event)
{
    if (event->type == EVENT_LOSS)
        return '?';
    if (event->type != EVENT_FINDING && event->outcome >= PK_WOULD_DENY)
        return event->outcome == PK_DENIED ? 'X' : '!';
    if (event->flags & PK_FLAG_SECRET && event->outcome != PK_EXCEPTED)
        return '!';
    return event->type == EVENT_FINDING || event->outcome == PK_ALERTED ? '!' : ' ';
}

static void put_line(struct replay *replay, const struct event *event, struct node *node)
{
    bool opens = node && event->type == EVENT_EXEC && event->process->exec_id == node->exec_id;
    struct buf *out = &replay->out;
    size_t start;

    if (!replay->played || event->time / DAY > replay->played / DAY)
        buf_printf(out, "Session %s, %.10s, UTC\n", FORMAT_SESSION(replay->coverage.session),
                   FORMAT_TIME(event->time));
    put_context(replay, opens ? lineage_parent(&replay->lineage, node) : node, DEPTH_SHOWN);
    buf_printf(out, "%.12s %6" PRIu64 " %c ", FORMAT_TIME(event->time) + 11, event->sequence,
               margin_mark(event));
    put_indent(out, node ? node->depth + !opens : 0);
    start = out->size;
    if (opens && !event->rule.size) {
        buf_printf(out, "[%" PRIu32 "] %s", node->pid, node->replaced ? "becomes " : "");
        describe_command(out, event->process);
    } else {
        describe_event(out, event);
    }
    if (event_subject(event) == EVENT_EXEC && !replay->options->all)
        display_truncate(out, start, COMMAND_BYTES_SHOWN);
    if (opens || event->outcome >= PK_ALERTED)
        display_tool_call(out, "  <- ", event);
    if (event->session->id != replay->coverage.session)
        buf_printf(out, "  (in %s)", FORMAT_SESSION(event->session->id));
    buf_putc(out, '\n');
    if (opens)
        node->shown = true;
}

static void put_json(struct replay *replay, const struct event *event, const struct node *node)
{
    json_begin(&replay->out, NULL);
    if (node)
        json_put_number(&replay->out, "depth", node->depth);
    json_key(&replay->out, "event");
    ocsf_encode(&replay->out, event);
    buf_puts(&replay->out, "}\n");
}

static void play_event(struct replay *replay, const struct event *event)
{
    struct node *node = lineage_add(&replay->lineage, event);

    coverage_add(&replay->coverage, event);
    if (event->time < replay->from || event->time > replay->to) {
        replay->outside++;
        return;
    }
    if (!replay->options->all && !replay->options->json && is_routine(event)) {
        replay->hidden++;
        return;
    }
    if (replay->speed > 0)
        wait_for(replay, event->time);
    if (replay->options->json)
        put_json(replay, event, node);
    else
        put_line(replay, event, node);
    replay->played = MAX_OF(replay->played, MAX_OF(event->time, 1U));
    flush(replay);
}

static void put_closing(struct replay *replay)
{
    const struct coverage *coverage = &replay->coverage;
    struct buf *out = &replay->out;

    if (replay->options->json) {
        for (size_t i = 0; i < coverage->faults.count; i++)
            say("the record is partial: %s", coverage->faults.items[i]);
        return;
    }
    if (replay->outside == coverage->events)
        buf_printf(out, "Nothing happened at that time. The session ran from %s to %s.\n",
                   FORMAT_DATE(coverage->first_time), FORMAT_DATE(coverage->last_time));
    if (replay->hidden)
        buf_printf(out,
                   "\nNot shown: %s, such as ordinary reads and clean exits (--all shows them).\n",
                   FORMAT_COUNT(replay->hidden, "routine event"));
    if (coverage->faults.count)
        buf_puts(out, "\nRECORD: PARTIAL\n");
    display_paragraphs(out, "  ! ", &coverage->faults);
    flush(replay);
}

int replay_play(struct source *source, const struct replay_options *options, FILE *out,
                struct error *error)
{
    CLEANUP(replay_free)
    struct replay replay = {
        .options = options, .stream = out, .coverage.session = source_session(source)};
    const struct event *event;
    int r = set_speed(&replay, error);

    while (r >= 0 && !ferror(out) && (r = source_next(source, &event, error)) > 0) {
        if (!replay.coverage.events && (r = set_window(&replay, event->time, error)) < 0)
            return r;
        if (replay.to < replay.from)
            return error_set(error, EINVAL, "--to is before --from");
        play_event(&replay, event);
    }
    if (r < 0)
        return r;
    coverage_finish(&replay.coverage, source_notes(source));
    put_closing(&replay);
    return 0;
}
