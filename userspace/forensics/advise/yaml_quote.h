/* Recorded text inside a policy that picket writes. */
#pragma once

#include "base/mem.h"
#include "base/text.h"

/* Whether it is valid UTF-8 that a terminal shows as it is. A pattern can hold nothing else. */
static inline bool yaml_can_hold(const char *text)
{
    AUTO_BUF struct buf shown = {0};

    text_escape(&shown, text, strlen(text));
    return strcmp(buf_string(&shown), text) == 0;
}

/* `text` is valid UTF-8. With `pattern`, it is a path that must match only itself. */
static inline void yaml_quote(struct buf *out, const char *text, bool pattern)
{
    buf_putc(out, '"');
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        uint32_t character = '?';

        size = MAX_OF(utf8_decode(text, left, &character), 1);
        if (pattern && (strchr("*?[]{},$\\", *text) || (*text == ' ' && left == 1)))
            buf_puts(out, "\\\\");
        if (*text == '"' || *text == '\\')
            buf_putc(out, '\\');
        buf_printf(out, character < ' ' || character > '~' ? "\\U%08x" : "%c", character);
    }
    buf_putc(out, '"');
}
