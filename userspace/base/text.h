/* Bytes that came from a watched process, and how they are shown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buf.h"

/* Borrowed bytes: any value, no terminator. */
struct text {
    const char *data;
    size_t size;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* The length of the well-formed UTF-8 character at `data`, or 0 if there is none. */
size_t utf8_decode(const char *data, size_t size, uint32_t *character);
/* Whether a terminal would act on it, or it would reorder or hide the text around it. */
bool character_is_unsafe(uint32_t c);

/*
 * Appends text that is safe on a terminal: controls, invalid UTF-8, and characters that reorder or
 * hide text become \xNN. Escaping twice changes nothing.
 */
void text_escape(struct buf *out, const char *data, size_t size);
/* Appends it as one word of a shell command. */
void text_quote_for_shell(struct buf *out, struct text word);
