/*
 * A streaming JSON writer with no state: commas follow from the last byte of `out`. `key` is
 * written as it is, so it must be plain text; it is null in a list and at the top level.
 *
 * Strings take any bytes. A byte that is NUL or not part of valid UTF-8 becomes U+FFFD and two hex
 * digits, as does each byte of a real U+FFFD; json_recover() undoes that. What a terminal would act
 * on is written as a \u escape.
 */
#pragma once

#include "base/text.h"

/* Writes the comma and key of a value, whose text the caller appends. */
static inline void json_key(struct buf *out, const char *key)
{
    size_t size = key ? strlen(key) : 0;
    char *at = buf_reserve(out, size + 4);

    if (out->size && at[-1] != '{' && at[-1] != '[' && at[-1] != ':' && at[-1] != '\n')
        *at++ = ',';
    if (key) {
        *at++ = '"';
        at = mempcpy(at, key, size);
        *at++ = '"';
        *at++ = ':';
    }
    out->size = (size_t)(at - out->data);
}

/* Appends the escaped text, without the quotes around it. */
void json_escape(struct buf *out, struct text text);
void json_quote(struct buf *out, struct text text);
void json_digits(struct buf *out, uint64_t number);
/* Appends the bytes that a string stood for, once a JSON parser has read it. */
void json_recover(struct buf *out, struct text parsed);

static inline void json_begin(struct buf *out, const char *key)
{
    json_key(out, key);
    buf_putc(out, '{');
}

static inline void json_end(struct buf *out)
{
    buf_putc(out, '}');
}

static inline void json_begin_list(struct buf *out, const char *key)
{
    json_key(out, key);
    buf_putc(out, '[');
}

static inline void json_end_list(struct buf *out)
{
    buf_putc(out, ']');
}

/* `value` is JSON already. */
static inline void json_put_raw(struct buf *out, const char *key, const char *value)
{
    json_key(out, key);
    buf_puts(out, value);
}

static inline void json_put_text(struct buf *out, const char *key, struct text text)
{
    json_key(out, key);
    json_quote(out, text);
}

/* Leaves the member out when `text` is empty. */
static inline void json_put_optional(struct buf *out, const char *key, struct text text)
{
    if (text.size)
        json_put_text(out, key, text);
}

/* A null `string` is written as null. */
static inline void json_put_string(struct buf *out, const char *key, const char *string)
{
    if (string)
        json_put_text(out, key, text_of(string));
    else
        json_put_raw(out, key, "null");
}

static inline void json_put_number(struct buf *out, const char *key, uint64_t number)
{
    json_key(out, key);
    if (number < 10)
        buf_putc(out, (char)('0' + number));
    else
        json_digits(out, number);
}

static inline void json_put_bool(struct buf *out, const char *key, bool value)
{
    json_put_raw(out, key, value ? "true" : "false");
}

/* A list of strings, from texts that are each NUL-terminated. */
void json_put_texts(struct buf *out, const char *key, struct text texts);
