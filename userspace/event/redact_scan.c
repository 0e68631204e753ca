#include "event/redact_scan.h"

struct text scan_word_at(const struct scan *scan, const char *at, size_t limit)
{
    size_t size = 0;

    limit = MIN_OF(limit, rest_from(scan, at).size);
    while (size < limit && is_word_byte(at[size]))
        size++;
    return (struct text){at, size};
}

const char *scan_skip_blanks(const struct scan *scan, const char *at)
{
    for (size_t i = 0; i < LOOK_AHEAD; i++) {
        if (is_one_of(peek(scan, at, 0), " \t"))
            at++;
        else if (has_prefix(scan, at, "\\\n"))
            at += 2;
        else
            break;
    }
    return at;
}

const char *scan_skip_lines(const struct scan *scan, const char *at)
{
    for (size_t i = 0; i < LOOK_AHEAD && is_one_of(peek(scan, at, 0), " \t\r\n"); i++)
        at++;
    return at;
}

/* The ways to write a quote in a script, including inside another quote. The longest come first. */
static const char *const quotes[] = {"'\"'\"'", "'\\''", "\\\"", "\\'", "\"", "'"};

const char *scan_quote_at(const struct scan *scan, const char *at)
{
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
        if (has_prefix(scan, at, quotes[i]))
            return quotes[i];
    }
    return NULL;
}

const char *scan_quote_before(const struct scan *scan, const char *at)
{
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
        size_t size = strlen(quotes[i]);

        if ((size_t)(at - scan->start) >= size && has_prefix(scan, at - size, quotes[i]))
            return quotes[i];
    }
    return NULL;
}

const char *scan_skip_quote(const struct scan *scan, const char *at)
{
    return at + strlen(scan_quote_at(scan, at) ?: "");
}

bool scan_is_quoted(const struct scan *scan, struct text word)
{
    return scan_quote_before(scan, word.data) && scan_quote_at(scan, word.data + word.size);
}

bool scan_starts_item(const struct scan *scan, struct text word)
{
    const char *at = word.data - strlen(scan_quote_before(scan, word.data) ?: "");

    for (size_t i = 0; i < LOOK_AHEAD && is_one_of(byte_before(scan, at), " \t\r\n"); i++)
        at--;
    return is_one_of(byte_before(scan, at), "[,");
}

const char *scan_next_item(const struct scan *scan, struct text word)
{
    const char *end = word.data + word.size;
    const char *at = scan_skip_lines(scan, scan_skip_quote(scan, end));

    if (peek(scan, at, 0) == ',' && (scan_is_quoted(scan, word) || scan_starts_item(scan, word)))
        return scan_skip_lines(scan, at + 1);
    if (has_prefix(scan, at, "- ") && memchr(end, '\n', (size_t)(at - end)))
        return scan_skip_blanks(scan, at + 1);
    return NULL;
}
