/*
 * Allocation that cannot fail. Every input is bounded, and the kernel goes on denying without user
 * space, so running out of memory ends the process with a message.
 */
#pragma once

#include <stddef.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *pointer, size_t count, size_t size);
/* Returns a copy with a NUL byte after it. */
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL __attribute__((format(printf, 1, 2))) char *xasprintf(const char *format, ...);

/* Makes room for element number `count` of an array that only this function has sized. */
NEVER_NULL void *array_grow(void *items, size_t count, size_t size);

/* Appends a zeroed element to `items`, adds one to `count`, and returns the element's address. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = array_grow((items), (count), sizeof(__typeof__((items)[0]))), &(items)[(count)++])
