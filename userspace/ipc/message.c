#include "ipc/message.h"

#include "base/mem.h"

static const char magic[4] = {'p', 'k', 't', '\n'};

struct header {
    char magic[4];
    uint16_t version;
    uint16_t type;
    uint32_t size; /* of the body */
};
_Static_assert(sizeof(struct header) == MESSAGE_HEADER_SIZE, "the header has no padding");

struct field {
    uint32_t tag;
    uint32_t size;
};

void message_begin(struct buf *out, enum message_type type)
{
    struct header header = {.version = PROTOCOL_VERSION, .type = (uint16_t)type};

    memcpy(header.magic, magic, sizeof(magic));
    out->size = 0;
    buf_append(out, &header, sizeof(header));
}

static void update_size(struct buf *out)
{
    uint32_t size = (uint32_t)(out->size - sizeof(struct header));

    memcpy(out->data + offsetof(struct header, size), &size, sizeof(size));
}

void message_put(struct buf *out, enum message_tag tag, const void *data, size_t size)
{
    struct field field = {tag, (uint32_t)size};

    buf_append(out, &field, sizeof(field));
    buf_append(out, data, size);
    buf_putc(out, '\0');
    update_size(out);
}

void message_put_all(struct buf *out, const struct message *message)
{
    buf_append(out, message->body.data, message->body.size);
    update_size(out);
}

struct message message_view(const struct buf *whole)
{
    struct header header;

    memcpy(&header, whole->data, sizeof(header));
    return (struct message){header.type, {whole->data + sizeof(header), header.size}};
}

void message_put_string(struct buf *out, enum message_tag tag, const char *string)
{
    if (string)
        message_put(out, tag, string, strlen(string));
}

void message_put_strings(struct buf *out, enum message_tag tag, const struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        message_put_string(out, tag, strings->items[i]);
}

void message_put_number(struct buf *out, enum message_tag tag, uint64_t number)
{
    message_put(out, tag, &number, sizeof(number));
}

void message_printf(struct buf *out, enum message_tag tag, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    message_put(out, tag, text.data, text.size);
}

ssize_t message_length(struct text bytes, struct error *error)
{
    struct header header;

    if (bytes.size && memcmp(bytes.data, magic, MIN_OF(bytes.size, sizeof(magic))) != 0)
        return error_set(error, EPROTO, "this is not picket's control protocol");
    if (bytes.size < sizeof(header))
        return 0;
    memcpy(&header, bytes.data, sizeof(header));
    if (header.version != PROTOCOL_VERSION)
        return error_set(error, EPROTO,
                         "the message is of protocol version %u, and this picket speaks %u; "
                         "use the same build on both sides",
                         header.version, PROTOCOL_VERSION);
    if (header.size > MESSAGE_MAX)
        return error_set(error, EMSGSIZE, "a message of %u bytes is over the limit of %u",
                         header.size, MESSAGE_MAX);
    return (ssize_t)(sizeof(header) + header.size);
}

static bool take_field(struct text body, size_t *position, uint32_t *tag, struct text *out)
{
    struct field field;
    size_t start = *position + sizeof(field);

    if (start > body.size)
        return false;
    memcpy(&field, body.data + *position, sizeof(field));
    if (field.size >= body.size - start || body.data[start + field.size] != '\0')
        return false;
    *tag = field.tag;
    *out = (struct text){body.data + start, field.size};
    *position = start + field.size + 1;
    return true;
}

ssize_t message_parse(struct text bytes, struct message *out, struct error *error)
{
    ssize_t length = message_length(bytes, error);
    struct header header;
    struct text value;
    uint32_t tag;

    if (length <= 0 || (size_t)length > bytes.size)
        return MIN_OF(length, 0);
    memcpy(&header, bytes.data, sizeof(header));
    *out = (struct message){header.type, {bytes.data + sizeof(header), header.size}};
    for (size_t position = 0; position < header.size;) {
        if (!take_field(out->body, &position, &tag, &value))
            return error_set(error, EPROTO, "the message has a malformed field at byte %zu",
                             sizeof(header) + position);
    }
    return length;
}

bool message_next(const struct message *message, enum message_tag tag, size_t *position,
                  struct text *out)
{
    uint32_t found;

    while (take_field(message->body, position, &found, out)) {
        if (found == tag)
            return true;
    }
    *out = (struct text){0};
    return false;
}

struct text message_text(const struct message *message, enum message_tag tag)
{
    size_t position = 0;
    struct text value;

    message_next(message, tag, &position, &value);
    return value;
}

const char *message_string(const struct message *message, enum message_tag tag)
{
    return message_text(message, tag).data;
}

uint64_t message_number(const struct message *message, enum message_tag tag, uint64_t absent)
{
    struct text value = message_text(message, tag);
    uint64_t number = absent;

    if (value.size == sizeof(number))
        memcpy(&number, value.data, sizeof(number));
    return number;
}

void message_strings(const struct message *message, enum message_tag tag, struct strings *out)
{
    struct text value;

    for (size_t position = 0; message_next(message, tag, &position, &value);)
        *ARRAY_PUSH(out->items, out->count) = xstrdup(value.data);
}
