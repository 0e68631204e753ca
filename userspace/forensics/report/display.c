#include "forensics/report/display.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"

char *format_count(char out[FORMAT_SIZE], uint64_t number, const char *noun)
{
    size_t size = number < 1000 ? 0 : strlen(format_count(out, number / 1000, NULL));

    snprintf(out + size, FORMAT_SIZE - size, size ? ",%03u%s%s%s" : "%u%s%s%s",
             (unsigned)(number % 1000), noun ? " " : "", noun ?: "",
             noun && number != 1 ? "s" : "");
    return out;
}

char *format_date(char out[FORMAT_SIZE], uint64_t time)
{
    snprintf(out, FORMAT_SIZE, "%.10s %s UTC", FORMAT_TIME(time), FORMAT_CLOCK(time, false));
    return out;
}

char *format_clock(char out[FORMAT_SIZE], uint64_t time, bool day)
{
    const char *text = FORMAT_TIME(time);

    snprintf(out, FORMAT_SIZE, "%.*s%s%.8s", day ? 5 : 0, text + 5, day ? " " : "", text + 11);
    return out;
}

char *format_duration(char out[FORMAT_SIZE], uint64_t nanoseconds)
{
    uint64_t seconds = nanoseconds / NS_PER_SECOND;

    if (seconds < 2)
        snprintf(out, FORMAT_SIZE, "%" PRIu64 " ms", (uint64_t)(nanoseconds / NS_PER_MS));
    else if (seconds < 120)
        snprintf(out, FORMAT_SIZE, "%" PRIu64 " s", seconds);
    else if (seconds < 3600)
        snprintf(out, FORMAT_SIZE, "%" PRIu64 " min", seconds / 60);
    else
        snprintf(out, FORMAT_SIZE, "%" PRIu64 " h %" PRIu64 " min", seconds / 3600,
                 seconds / 60 % 60);
    return out;
}

char *format_event_id(char out[FORMAT_SIZE], uint64_t session, uint64_t sequence)
{
    snprintf(out, FORMAT_SIZE, "%s:%" PRIu64, FORMAT_SESSION(session), sequence);
    return out;
}

void display_optional(struct buf *out, const char *before, struct text text)
{
    buf_puts(out, text.size ? before : "");
    display_text(out, text);
}

void display_heading(struct buf *out, const char *heading, size_t count)
{
    buf_printf(out, "\n%s: %s\n", heading, count ? FORMAT_NUMBER(count) : "none recorded");
}

void display_tool_call(struct buf *out, const char *before, const struct event *event)
{
    struct text method = event_field_text(event, FIELD_TOOL_CALL_ATTRIBUTION);

    if (!method.size)
        return;
    buf_printf(out, "%stool call ", before);
    display_text(out, event_field_text(event, FIELD_TOOL_CALL_ID));
    display_optional(out, " (", method);
    buf_putc(out, ')');
}

void display_truncate(struct buf *out, size_t start, size_t most)
{
    if (out->size - start <= most)
        return;
    out->size = start + most;
    while (out->size > start && (out->data[out->size] & 0xc0) == 0x80)
        out->size--;
    buf_puts(out, "[...]");
}

void display_paragraph(struct buf *out, const char *lead, const char *sentence)
{
    AUTO_BUF struct buf safe = {0};
    size_t indent = strlen(lead), column = indent;

    display_text(&safe, text_of(sentence));
    buf_puts(out, lead);
    for (char *rest = buf_string(&safe), *word; (word = strsep(&rest, " "));) {
        if (column > indent && column + 1 + strlen(word) > DISPLAY_WIDTH) {
            buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        buf_printf(out, "%s%s", column > indent ? " " : "", word);
        column += strlen(word) + (column > indent);
    }
    buf_putc(out, '\n');
}

void display_paragraphs(struct buf *out, const char *lead, const struct strings *sentences)
{
    for (size_t i = 0; i < sentences->count; i++)
        display_paragraph(out, lead, sentences->items[i]);
}

void display_json_text(struct buf *out, const char *key, struct text text)
{
    if (text.size)
        json_put_text(out, key, text);
    else
        json_put_string(out, key, NULL);
}

void display_json_list(struct buf *out, const char *key, const struct strings *strings)
{
    json_begin_list(out, key);
    for (size_t i = 0; i < strings->count; i++)
        json_put_string(out, NULL, strings->items[i]);
    json_end_list(out);
}

void sentences_add(struct strings *sentences, const char *format, ...)
{
    AUTO_BUF struct buf sentence = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&sentence, format, arguments);
    va_end(arguments);
    strings_add(sentences, buf_string(&sentence));
}
