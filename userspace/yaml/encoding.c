#include "yaml/encoding.h"

#include <iconv.h>

#include "base/mem.h"
#include "base/text.h"

#define NO_CONVERTER ((iconv_t) - 1)

static const char *const wide_encodings[] = {"UTF-32BE", "UTF-32LE", "UTF-16BE", "UTF-16LE"};

void encoding_preload(void)
{
    static iconv_t kept_open[ARRAY_SIZE(wide_encodings)] __attribute__((used));

    for (size_t i = 0; i < ARRAY_SIZE(wide_encodings); i++)
        kept_open[i] = iconv_open("UTF-8", wide_encodings[i]);
}

/* YAML 1.2, section 5.2: a file starts with a BOM or an ASCII character. Null means UTF-8. */
static const char *wide_encoding_of(const unsigned char *start, size_t size)
{
    if (size >= 4 && !(start[0] | start[1]) != !(start[2] | start[3]))
        return wide_encodings[start[0] != 0];
    if (size >= 2 && (!start[0] != !start[1] || (start[0] >= 0xfe && start[1] >= 0xfe)))
        return wide_encodings[2 + (start[0] && start[0] != 0xfe)];
    return NULL;
}

static bool is_control(uint32_t c)
{
    /* libyaml breaks lines at U+0085, U+2028 and U+2029, where an editor shows one comment. */
    return (c < 0x20 && c != '\t' && c != '\n' && c != '\r') || (c >= 0x7f && c < 0xa0) ||
           c == 0x2028 || c == 0x2029 || c == 0xfffe || c == 0xffff;
}

/* Appends the characters of `text`, and moves `place` past them. */
static int copy_checked(struct text text, struct place *place, struct buf *out, struct error *error)
{
    uint32_t character = 0;

    for (size_t at = 0, length; at < text.size; at += length) {
        bool after_return = character == '\r';

        if (!(length = utf8_decode(text.data + at, text.size - at, &character)))
            return place_error(error, *place,
                               "byte 0x%02x is not valid UTF-8; save the file as UTF-8",
                               (unsigned char)text.data[at]);
        /* Files that were joined have a BOM on a later line, and DOS ends a file with ^Z. */
        if ((character == 0xfeff && place->column == 1) ||
            (character == 0x1a && at + length == text.size))
            continue;
        if (is_control(character))
            return place_error(error, *place, "the file cannot hold the control character U+%04X",
                               character);
        buf_append(out, text.data + at, length);
        place->line += character == '\r' || (character == '\n' && !after_return);
        place->column = character == '\r' || character == '\n' ? 1 : place->column + 1;
    }
    return 0;
}

int encoding_to_utf8(const char *name, const char *data, size_t size, struct buf *out,
                     struct error *error)
{
    const char *encoding = wide_encoding_of((const unsigned char *)data, size);
    struct place place = {name, 1, 1};
    AUTO_BUF struct buf converted = {0};
    size_t room = 2 * size;
    iconv_t converter;
    char *end;
    int r;

    if (!encoding)
        return copy_checked((struct text){data, size}, &place, out, error);
    if ((converter = iconv_open("UTF-8", encoding)) == NO_CONVERTER)
        return place_error(error, place, "iconv cannot read %s here; save the file as UTF-8",
                           encoding);
    end = buf_reserve(&converted, room);
    iconv(converter, (char **)&data, &size, &end, &room);
    iconv_close(converter);
    r = copy_checked((struct text){converted.data, (size_t)(end - converted.data)}, &place, out,
                     error);
    if (r == 0 && size)
        return place_error(error, place, "byte 0x%02x is not valid %s; save the file as UTF-8",
                           (unsigned char)*data, encoding);
    return r;
}
