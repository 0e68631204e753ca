/*
 * A sequence of numbers and byte strings, for messages between processes of one build. It has no
 * tags and no version, so it is never stored.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/strings.h"
#include "base/text.h"

void pack_number(struct buf *out, uint64_t number);
void pack_bytes(struct buf *out, const void *data, size_t size);
/* `string` may be null. */
void pack_string(struct buf *out, const char *string);
void pack_strings(struct buf *out, const struct strings *strings);

/*
 * Reads what another process packed, which may be garbage. After the first fault `failed` stays
 * set and every call returns zero, null or nothing, so a reader checks once, at the end.
 */
struct unpacker {
    struct text rest;
    bool failed;
};

/* A number above `max` is a fault. */
uint64_t unpack_number(struct unpacker *in, uint64_t max);
/* The length of a list. It is a fault if the rest is too short for that many items. */
size_t unpack_count(struct unpacker *in, size_t max);
/* The result borrows from the message. */
struct text unpack_bytes(struct unpacker *in);
/* Copies bytes that must have exactly this size, or zeroes `out`. */
void unpack_into(struct unpacker *in, void *out, size_t size);
/* Returns a string that borrows from the message, or null if null was packed. */
const char *unpack_string(struct unpacker *in);
/* Returns a copy for free(), or null if null was packed. More than `max` bytes are a fault. */
char *unpack_optional(struct unpacker *in, size_t max);
/* Returns a copy for free(). Null in the message is a fault, and the result is never null. */
char *unpack_copy(struct unpacker *in);
/* Appends copies to `out`. */
void unpack_strings(struct unpacker *in, struct strings *out);
/* Whether all of the message was read, without a fault. */
bool unpack_done(const struct unpacker *in);
