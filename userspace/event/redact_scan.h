/* The redactor's place in a command line, and the words, quotes and list items around it. */
#pragma once

#include "base/mem.h"
#include "base/text.h"

enum {
    LOOK_AHEAD = 256,
};

struct scan {
    struct buf *out;
    const char *at, *end;
    const char *start, *copied;
    const char *argument; /* where the current argument starts */
    bool script;          /* that argument is known to be a script */
    bool script_next, remote;
    bool setting;     /* after "set" or "config", a name and its value are separate words */
    uint32_t options; /* the secret options of the programs in this command */
};

/* Returns the byte `ahead` bytes after `at`, or NUL past the end. */
static inline char peek(const struct scan *scan, const char *at, size_t ahead)
{
    return (char)((size_t)(scan->end - at) > ahead ? at[ahead] : '\0');
}

static inline char byte_before(const struct scan *scan, const char *at)
{
    return (char)(at > scan->start ? at[-1] : '\0');
}

static inline bool is_one_of(char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static inline bool is_word_byte(char byte)
{
    static const bool word_bytes[256] = {
        ['a' ... 'z'] = true, ['A' ... 'Z'] = true, ['0' ... '9'] = true,
        ['_'] = true,         ['-'] = true,         ['.'] = true,
    };

    return word_bytes[(unsigned char)byte];
}

static inline struct text rest_from(const struct scan *scan, const char *at)
{
    return (struct text){at, (size_t)(scan->end - at)};
}

static inline bool has_prefix(const struct scan *scan, const char *at, const char *prefix)
{
    return rest_from(scan, at).size >= strlen(prefix) && !memcmp(at, prefix, strlen(prefix));
}

struct text scan_word_at(const struct scan *scan, const char *at, size_t limit);
const char *scan_skip_blanks(const struct scan *scan, const char *at);
const char *scan_skip_lines(const struct scan *scan, const char *at);

/* These return the quote that starts or ends at `at`, or null. */
const char *scan_quote_at(const struct scan *scan, const char *at);
const char *scan_quote_before(const struct scan *scan, const char *at);
const char *scan_skip_quote(const struct scan *scan, const char *at);
bool scan_is_quoted(const struct scan *scan, struct text word);

/* Whether `word`, with or without a quote before it, starts an item of a list in brackets. */
bool scan_starts_item(const struct scan *scan, struct text word);
/* If `word` is an item of a JSON, Python or YAML list, returns where the next starts; else null. */
const char *scan_next_item(const struct scan *scan, struct text word);
