/* A growable byte buffer. A zeroed one is valid and empty. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"

struct buf {
    char *data;
    size_t size;
    size_t capacity;
};

#define AUTO_BUF CLEANUP(buf_free)

void buf_free(struct buf *buf);
void buf_grow(struct buf *buf, size_t more);
__attribute__((format(printf, 2, 3))) void buf_printf(struct buf *buf, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buf_vprintf(struct buf *buf, const char *format,
                                                       va_list arguments);

/* Returns room for `more` bytes and a NUL. The caller adds what it wrote to `size`. */
static inline char *buf_reserve(struct buf *buf, size_t more)
{
    if (!buf->data || buf->capacity - buf->size <= more)
        buf_grow(buf, more);
    return buf->data + buf->size;
}

static inline void buf_append(struct buf *buf, const void *data, size_t size)
{
    if (!size)
        return;
    memcpy(buf_reserve(buf, size), data, size);
    buf->size += size;
}

static inline void buf_puts(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

static inline void buf_putc(struct buf *buf, char byte)
{
    buf_append(buf, &byte, 1);
}

/* The contents as a C string, valid until the next change. */
static inline char *buf_string(struct buf *buf)
{
    *buf_reserve(buf, 0) = '\0';
    return buf->data;
}
