#include "policy/parse/dns_query.h"

#include <ctype.h>

#include "logic/dns.h"

/* Returns the byte for the escape at name.data[*at], or -1. Moves `*at` to the escape's end. */
static int unescape(struct text name, size_t *at)
{
    const unsigned char *rest = (const unsigned char *)name.data + *at + 1;
    size_t left = name.size - *at - 1;
    int value = 0;

    if (left && !isdigit(rest[0])) {
        *at += 1;
        return rest[0];
    }
    for (size_t i = 0; i < 3; i++) {
        if (i >= left || !isdigit(rest[i]))
            return -1;
        value = value * 10 + rest[i] - '0';
    }
    *at += 3;
    return value <= UINT8_MAX ? value : -1;
}

static int append_name(struct text name, struct buf *out, struct error *error)
{
    size_t start = out->size, label = start;

    buf_putc(out, 0);
    if (text_equal(name, text_of(".")))
        return 0;
    for (size_t at = 0; at < name.size; at++) {
        int byte = (unsigned char)name.data[at];

        if (byte == '.') {
            if (!out->data[label])
                return error_set(error, EINVAL, "the name has an empty label");
            label = out->size;
            buf_putc(out, 0);
            continue;
        }
        if (byte == '\\' && (byte = unescape(name, &at)) < 0)
            return error_set(error, EINVAL, "the name has an escape that is not \\000 to \\255");
        if (out->data[label]++ == PK_DNS_LABEL_MAX)
            return error_set(error, EINVAL, "the name has a label of more than 63 bytes");
        buf_putc(out, (char)byte);
        if (out->size - start >= PK_NAME_MAX)
            return error_set(error, EINVAL, "the name is longer than 253 bytes");
    }
    if (out->data[label])
        buf_putc(out, 0);
    return 0;
}

int dns_query_build(struct text name, uint16_t type, struct buf *out, struct error *error)
{
    static const uint8_t header[PK_DNS_HEADER_SIZE] = {[2] = 1, [5] = 1};
    const uint8_t tail[] = {type >> 8, type & 0xff, 0, PK_DNS_CLASS_IN};
    int result;

    out->size = 0;
    buf_append(out, header, sizeof(header));
    if ((result = append_name(name, out, error)) < 0)
        return result;
    buf_append(out, tail, sizeof(tail));
    return 0;
}
