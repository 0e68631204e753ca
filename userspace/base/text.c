#include "base/text.h"

size_t utf8_decode(const char *data, size_t size, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;
    size_t length;
    uint32_t value;

    if (size == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *character = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length > size)
        return 0;
    value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

bool character_is_unsafe(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || (c >= 0x200b && c <= 0x200f) ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || c == 0xfeff ||
           (c >= 0xe0000 && c <= 0xe007f);
}

void text_escape(struct buf *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = utf8_decode(data + at, size - at, &character);

        if (length && !character_is_unsafe(character)) {
            buf_append(out, data + at, length);
            at += length;
        } else {
            buf_printf(out, "\\x%02x", (unsigned char)data[at++]);
        }
    }
}

void text_quote_for_shell(struct buf *out, struct text word)
{
    buf_putc(out, '\'');
    for (size_t i = 0; i < word.size; i++) {
        if (word.data[i] == '\'')
            buf_puts(out, "'\\'");
        buf_putc(out, word.data[i]);
    }
    buf_putc(out, '\'');
}
