#include "forensics/report/phrase.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "event/describe.h"
#include "event/names.h"

void phrase_number(struct buf *out, uint64_t number)
{
    if (number < 1000) {
        buf_printf(out, "%" PRIu64, number);
        return;
    }
    phrase_number(out, number / 1000);
    buf_printf(out, ",%03" PRIu64, number % 1000);
}

void phrase_count(struct buf *out, uint64_t number, const char *noun)
{
    phrase_number(out, number);
    buf_printf(out, " %s%s", noun, number == 1 ? "" : "s");
}

void phrase_moment(struct buf *out, uint64_t time)
{
    char text[TIME_TEXT_SIZE];

    time_format(time, text);
    buf_printf(out, "%.10s %.8s UTC", text, text + 11);
}

void phrase_clock(struct buf *out, uint64_t time, bool day)
{
    char text[TIME_TEXT_SIZE];

    time_format(time, text);
    buf_printf(out, "%.*s%s%.8s", day ? 5 : 0, text + 5, day ? " " : "", text + 11);
}

void phrase_span(struct buf *out, uint64_t nanoseconds)
{
    uint64_t seconds = nanoseconds / NS_PER_SECOND;

    if (seconds < 2)
        buf_printf(out, "%" PRIu64 " ms", (uint64_t)(nanoseconds / NS_PER_MS));
    else if (seconds < 120)
        buf_printf(out, "%" PRIu64 " s", seconds);
    else if (seconds < 3600)
        buf_printf(out, "%" PRIu64 " min", seconds / 60);
    else
        buf_printf(out, "%" PRIu64 " h %" PRIu64 " min", seconds / 3600, seconds / 60 % 60);
}

void phrase_event_id(struct buf *out, uint64_t session, uint64_t sequence)
{
    char id[SESSION_ID_SIZE];

    buf_printf(out, "%s:%" PRIu64, session_id_format(session, id), sequence);
}

void phrase_tool_call(struct buf *out, const char *before, const struct event *event)
{
    struct text method = event_field_text(event, "tool_call.attribution");

    if (!method.size)
        return;
    buf_printf(out, "%stool call ", before);
    phrase_text(out, event_field_text(event, "tool_call.id"));
    buf_puts(out, " (");
    phrase_text(out, method);
    buf_putc(out, ')');
}

void phrase_launch(struct buf *out, const struct event *start)
{
    const struct event_process process = {
        .args = event_field_text(start, "command"),
        .flags = event_field_number(start, "command_cut") ? PROCESS_ARGS_CUT : 0,
    };

    describe_command(out, &process);
}

void phrase_clip(struct buf *out, size_t start, size_t most)
{
    if (out->size - start <= most)
        return;
    out->size = start + most;
    while (out->size > start && (out->data[out->size] & 0xc0) == 0x80)
        out->size--;
    buf_puts(out, "[...]");
}

void phrase_paragraph(struct buf *out, const char *lead, const char *sentence)
{
    AUTO_BUF struct buf safe = {0};
    size_t indent = strlen(lead), column = indent;

    phrase_text(&safe, text_of(sentence));
    buf_puts(out, lead);
    for (char *rest = buf_string(&safe), *word; (word = strsep(&rest, " "));) {
        if (column > indent && column + 1 + strlen(word) > PHRASE_WIDTH) {
            buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        buf_printf(out, "%s%s", column > indent ? " " : "", word);
        column += strlen(word) + (column > indent);
    }
    buf_putc(out, '\n');
}

void phrase_json_list(struct buf *out, const char *key, const struct strings *strings)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < strings->count; i++)
        json_put_string(out, NULL, strings->items[i]);
    json_end_list(out);
}
