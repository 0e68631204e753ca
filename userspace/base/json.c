#include "base/json.h"

#include "base/digits.h"
#include "base/hex.h"
#include "base/list.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define DIGITS_MAX 20
#define SPACES 0x2020202020202020ULL

typedef signed char bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

static const char hex[] = "0123456789abcdef";

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* is_plain() on sixteen bytes. The bytes are signed, so non-ASCII ones compare below a space. */
static inline bool are_plain(uint64_t first, uint64_t second)
{
    bytes16 bytes = (bytes16)(words2){first, second};
    words2 odd = (words2)((bytes < 0x20) | (bytes == 0x7f) | (bytes == '"') | (bytes == '\\'));

    return !(odd[0] | odd[1]);
}

/* Copies a piece from each end of `size` bytes, and returns whether both pieces are plain. */
static inline bool copy_ends(char *to, const char *from, size_t size, size_t piece)
{
    uint64_t first = SPACES, last = SPACES;

    memcpy(&first, from, piece);
    memcpy(&last, from + size - piece, piece);
    memcpy(to, &first, piece);
    memcpy(to + size - piece, &last, piece);
    return are_plain(first, last);
}

/* Copies the plain start of the bytes and returns its length. It may write as many as `size`. */
static inline size_t copy_plain(char *to, const char *from, size_t size)
{
    size_t at = 0;

    if (size >= 16) {
        while (at + 16 < size && copy_ends(to + at, from + at, 16, 8))
            at += 16;
        if (at + 16 >= size && copy_ends(to + size - 16, from + size - 16, 16, 8))
            return size;
    } else if (size >= 8 ? copy_ends(to, from, size, 8)
                         : size >= 4 && copy_ends(to, from, size, 4)) {
        return size;
    }
    for (; at < size && is_plain((unsigned char)from[at]); at++)
        to[at] = from[at];
    return at;
}

static void put_unit(struct buf *out, uint32_t unit)
{
    char escape[] = {'\\',          'u', hex[unit >> 12], hex[unit >> 8 & 15], hex[unit >> 4 & 15],
                     hex[unit & 15]};

    buf_append(out, escape, sizeof(escape));
}

/* Writes the character at `data`, which is not plain, and returns the bytes that it took. */
__attribute__((noinline)) static size_t put_special(struct buf *out, const char *data, size_t size)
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
        size_t plain = copy_plain(buf_reserve(out, text.size - at), text.data + at, text.size - at);

        out->size += plain;
        at += plain;
        if (at < text.size)
            at += put_special(out, text.data + at, text.size - at);
    }
}

void json_quote(struct buf *out, struct text text)
{
    char *to = buf_reserve(out, text.size + 2);
    size_t plain = copy_plain(to + 1, text.data, text.size);

    to[0] = '"';
    if (plain == text.size) {
        to[1 + plain] = '"';
        out->size += plain + 2;
        return;
    }
    out->size += plain + 1;
    json_escape(out, (struct text){text.data + plain, text.size - plain});
    buf_putc(out, '"');
}

void json_digits(struct buf *out, uint64_t number)
{
    size_t count = 1;
    char *at;

    for (uint64_t power = 10; count < DIGITS_MAX && number >= power; power *= 10)
        count++;
    at = buf_reserve(out, count) + count;
    out->size += count;
    for (; number >= 100; number /= 100)
        memcpy(at -= 2, digit_pair(number % 100), 2);
    if (number >= 10)
        memcpy(at - 2, digit_pair(number), 2);
    else
        at[-1] = (char)('0' + number);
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
