#include "yaml/encoding.h"

#include "base/mem.h"
#include "base/text.h"

struct encoding {
    size_t unit; /* bytes */
    bool big_endian;
};

/* As YAML 1.2 section 5.2: a file starts with a BOM or an ASCII character. */
static struct encoding detect(const unsigned char *bytes, size_t size)
{
    if (size >= 4 && !bytes[0] && !bytes[1] && bytes[3])
        return (struct encoding){4, true};
    if (size >= 4 && bytes[0] && !bytes[2] && !bytes[3])
        return (struct encoding){4, false};
    if (size >= 2 && bytes[1] && (!bytes[0] || (bytes[0] == 0xfe && bytes[1] == 0xff)))
        return (struct encoding){2, true};
    if (size >= 2 && bytes[0] && (!bytes[1] || (bytes[0] == 0xff && bytes[1] == 0xfe)))
        return (struct encoding){2, false};
    return (struct encoding){1, false};
}

static uint32_t read_unit(struct encoding encoding, const char *data)
{
    uint32_t value = 0;

    for (size_t i = 0; i < encoding.unit; i++)
        value = value << 8 | (unsigned char)data[encoding.big_endian ? i : encoding.unit - 1 - i];
    return value;
}

/* The length of the character at `data`, or 0 if there is none. */
static size_t decode(struct encoding encoding, const char *data, size_t size, uint32_t *character)
{
    uint32_t low;

    if (encoding.unit == 1)
        return utf8_decode(data, size, character);
    if (size < encoding.unit)
        return 0;
    *character = read_unit(encoding, data);
    if (*character < 0xd800 || *character > 0xdfff)
        return *character <= 0x10ffff ? encoding.unit : 0;
    if (encoding.unit != 2 || *character >= 0xdc00 || size < 4)
        return 0;
    low = read_unit(encoding, data + 2) - 0xdc00;
    *character = 0x10000 + ((*character - 0xd800) << 10) + low;
    return low < 0x400 ? 4 : 0;
}

static void put_utf8(struct buf *out, uint32_t character)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    buf_putc(out, (char)(lead[more] | character >> 6 * more));
    while (more--)
        buf_putc(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

static bool is_control(uint32_t c)
{
    /* libyaml breaks lines at U+0085, U+2028 and U+2029, where an editor shows one comment. */
    return (c < 0x20 && c != '\t' && c != '\n' && c != '\r') || (c >= 0x7f && c < 0xa0) ||
           c == 0x2028 || c == 0x2029 || c == 0xfffe || c == 0xffff;
}

int encoding_to_utf8(const char *name, const char *data, size_t size, struct buf *out,
                     struct error *error)
{
    struct encoding encoding = detect((const unsigned char *)data, size);
    struct place place = {name, 1, 1};
    uint32_t previous = 0;

    for (size_t at = 0, length; at < size; at += length) {
        uint32_t character = 0;

        length = decode(encoding, data + at, size - at, &character);
        if (!length)
            return place_error(error, place,
                               "byte 0x%02x is not valid UTF-%zu; save the file as UTF-8",
                               (unsigned char)data[at], encoding.unit * 8);
        /* Files that were joined have a BOM on a later line, and DOS ends a file with ^Z. */
        if ((character == 0xfeff && place.column == 1) ||
            (character == 0x1a && at + length == size))
            continue;
        if (is_control(character))
            return place_error(error, place, "the file cannot hold the control character U+%04X",
                               character);
        put_utf8(out, character);
        place.line += character == '\r' || (character == '\n' && previous != '\r');
        place.column = character == '\r' || character == '\n' ? 1 : place.column + 1;
        previous = character;
    }
    return 0;
}
