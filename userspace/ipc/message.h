/* A message is a header and tagged fields. Each field ends with a NUL that its size leaves out. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "ipc/protocol.h"

#define MESSAGE_HEADER_SIZE 12

/* Empties `out` and starts a message there. It is whole after each of the calls below. */
void message_begin(struct buf *out, enum message_type type);
void message_put(struct buf *out, enum message_tag tag, const void *data, size_t size);
/* Puts nothing for null. */
void message_put_string(struct buf *out, enum message_tag tag, const char *string);
void message_put_strings(struct buf *out, enum message_tag tag, const struct strings *strings);
void message_put_number(struct buf *out, enum message_tag tag, uint64_t number);
__attribute__((format(printf, 3, 4))) void message_printf(struct buf *out, enum message_tag tag,
                                                          const char *format, ...);

struct message {
    unsigned type;
    struct text body; /* borrowed */
};

/* Returns the length of the message that starts `bytes`, or 0 until its header is whole. */
ssize_t message_length(struct text bytes, struct error *error);
/* Returns the first message's length, 0 if some of it is still to come, or a negative errno. */
ssize_t message_parse(struct text bytes, struct message *out, struct error *error);

/* Appends the fields of another message. */
void message_put_all(struct buf *out, const struct message *message);
/* Views a message that this process built, with no check. */
struct message message_view(const struct buf *whole);

/* The next field with this tag from `*position`, which starts at 0. */
bool message_next(const struct message *message, enum message_tag tag, size_t *position,
                  struct text *out);
/* These return the first field with the tag, or else null data, null, and `absent`. */
struct text message_text(const struct message *message, enum message_tag tag);
const char *message_string(const struct message *message, enum message_tag tag);
uint64_t message_number(const struct message *message, enum message_tag tag, uint64_t absent);
/* Appends a copy of each field with the tag. */
void message_strings(const struct message *message, enum message_tag tag, struct strings *out);
