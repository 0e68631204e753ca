#include "base/json.h"

#include "base/hex.h"
#include "base/list.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

static const char hex[] = "0123456789abcdef";

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* is_plain() on eight bytes: each term sets the top bit of a byte that fails one of its tests. */
static bool is_plain_word(uint64_t word)
{
    return !((word | (word + EACH_BYTE(1)) | (word - EACH_BYTE(0x20)) |
              ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
              ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
             EACH_BYTE(0x80));
}

static size_t plain_length(const char *data, size_t size)
{
    size_t at = 0;

    for (uint64_t word; at + sizeof(word) <= size; at += sizeof(word)) {
        memcpy(&word, data + at, sizeof(word));
        if (!is_plain_word(word))
            break;
    }
    while (at < size && is_plain((unsigned char)data[at]))
        at++;
    return at;
}

static void put_unit(struct buf *out, uint32_t unit)
{
    char escape[] = {'\\',          'u', hex[unit >> 12], hex[unit >> 8 & 15], hex[unit >> 4 & 15],
                     hex[unit & 15]};

    buf_append(out, escape, sizeof(escape));
}

/* Writes the character at `data`, which is not plain, and gives the bytes that it took. */
static size_t put_special(struct buf *out, const char *data, size_t size)
{
    uint32_t c = 0;
    size_t length = utf8_decode(data, size, &c);

    if (!length || c == 0 || c == 0xfffd) {
        buf_puts(out, "\\ufffd");
        buf_putc(out, hex[(unsigned char)*data >> 4]);
        buf_putc(out, hex[*data & 15]);
        return 1;
    }
    if (c == '"' || c == '\\') {
        buf_puts(out, c == '"' ? "\\\"" : "\\\\");
    } else if (c == '\n' || c == '\t') {
        buf_puts(out, c == '\n' ? "\\n" : "\\t");
    } else if (!character_is_unsafe(c)) {
        buf_append(out, data, length);
    } else if (c < 0x10000) {
        put_unit(out, c);
    } else {
        put_unit(out, 0xd800 + ((c - 0x10000) >> 10));
        put_unit(out, 0xdc00 + (c & 0x3ff));
    }
    return length;
}

void json_escape(struct buf *out, struct text text)
{
    for (size_t at = 0; at < text.size;) {
        size_t plain = plain_length(text.data + at, text.size - at);

        buf_append(out, text.data + at, plain);
        at += plain;
        if (at < text.size)
            at += put_special(out, text.data + at, text.size - at);
    }
}

void json_digits(struct buf *out, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);

    do {
        digits[--at] = (char)('0' + number % 10);
    } while (number /= 10);
    buf_append(out, digits + at, sizeof(digits) - at);
}

void json_recover(struct buf *out, struct text parsed)
{
    const char *mark;

    while (parsed.size >= 5 && (mark = memmem(parsed.data, parsed.size - 2, REPLACEMENT, 3))) {
        char byte;
        bool whole = hex_parse((struct text){mark + 3, 2}, &byte, 1);
        size_t taken = (size_t)(mark - parsed.data) + (whole ? 5 : 3);

        buf_append(out, parsed.data, whole ? taken - 5 : taken);
        if (whole)
            buf_putc(out, byte);
        parsed = (struct text){parsed.data + taken, parsed.size - taken};
    }
    buf_append(out, parsed.data, parsed.size);
}

void json_put_texts(struct buf *out, const char *key, struct text texts)
{
    json_begin_list(out, key);
    for (struct text item; list_next(&texts, &item);)
        json_put_text(out, NULL, item);
    json_end_list(out);
}
