#include "policy/parse/dns_table.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/mem.h"
#include "logic/dns.h"
#include "yaml/encoding.h"

#define FIELDS_MAX 64
#define TITLE_LINES_MAX 20
#define SECONDS_MAX 1e10
#define ABSENT FIELDS_MAX

enum column {
    STREAM,
    SECONDS,
    QTYPE,
    QNAME,
    COLUMNS,
};

static const char *const column_names[COLUMNS] = {"stream", "seconds", "qtype", "qname"};

struct layout {
    char separator;
    size_t width;
    size_t place[COLUMNS];
};

struct fields {
    struct text items[FIELDS_MAX + 1]; /* the last stays empty, for columns that are absent */
    size_t count;
    bool blank;
};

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

static bool is_word(struct text text, const char *word)
{
    return text.size == strlen(word) &&
           (!text.size || strncasecmp(text.data, word, text.size) == 0);
}

static struct text trim(struct text text)
{
    static const char no_break_space[] = "\xc2\xa0";

    for (size_t before = 0; before != text.size;) {
        before = text.size;
        if (text.size && text.data[0] == ' ')
            text = (struct text){text.data + 1, text.size - 1};
        if (text.size >= 2 && memcmp(text.data, no_break_space, 2) == 0)
            text = (struct text){text.data + 2, text.size - 2};
        if (text.size && text.data[text.size - 1] == ' ')
            text.size--;
        if (text.size >= 2 && memcmp(text.data + text.size - 2, no_break_space, 2) == 0)
            text.size -= 2;
    }
    return text;
}

static struct text next_line(const char **cursor)
{
    struct text line = {*cursor, strcspn(*cursor, "\r\n")};

    *cursor += line.size;
    *cursor += strspn(*cursor, "\r");
    *cursor += **cursor == '\n';
    return line;
}

static void split(struct text line, char separator, struct fields *out)
{
    const char *at = line.data, *end = line.data + line.size;

    *out = (struct fields){.blank = true};
    while (at <= end && out->count < FIELDS_MAX) {
        /* A name never needs a tab, but may hold a comma or a quote. */
        const char *quote =
            separator != '\t' && at < end && *at == '"' ? memchr(at + 1, '"', end - at - 1) : NULL;
        const char *from = quote ? quote : at;
        const char *stop = memchr(from, separator, end - from);
        struct text field = trim((struct text){at, (stop ? stop : end) - at});

        if (field.size >= 2 && field.data[0] == '"' && field.data[field.size - 1] == '"')
            field = trim((struct text){field.data + 1, field.size - 2});
        out->items[out->count++] = field;
        out->blank &= !field.size;
        if (!stop)
            break;
        at = stop + 1;
    }
}

static bool read_header(struct text line, struct layout *out)
{
    for (const char *separator = "\t,;|"; *separator; separator++) {
        struct layout layout = {*separator, 0, {ABSENT, ABSENT, ABSENT, ABSENT}};
        struct fields fields;

        split(line, *separator, &fields);
        layout.width = fields.count;
        for (size_t i = fields.count; i-- > 0;) {
            for (int column = 0; column < COLUMNS; column++) {
                if (is_word(fields.items[i], column_names[column]))
                    layout.place[column] = i;
            }
        }
        if (layout.place[QNAME] != ABSENT) {
            *out = layout;
            return true;
        }
    }
    return false;
}

/*
 * Returns the number of lines up to and including the header. Without a header, each row has either
 * all the columns or just a name.
 */
static size_t find_layout(const char *text, struct layout *out)
{
    const char *cursor = text;

    for (size_t line = 1; line <= TITLE_LINES_MAX && *cursor; line++) {
        if (read_header(next_line(&cursor), out))
            return line;
    }
    if (strchr(text, '\t'))
        *out = (struct layout){'\t', COLUMNS, {STREAM, SECONDS, QTYPE, QNAME}};
    else
        *out = (struct layout){'\t', 1, {ABSENT, ABSENT, ABSENT, 0}};
    return 0;
}

/* An empty field is zero. */
static bool read_number(struct text field, char separator, double most, double *out)
{
    char digits[40] = {0}, *comma, *end;

    *out = 0;
    if (!field.size)
        return true;
    if (field.size >= sizeof(digits))
        return false;
    memcpy(digits, field.data, field.size);
    if (separator != ',' && (comma = strchr(digits, ',')))
        *comma = '.';
    *out = strtod(digits, &end);
    return !*end && *out >= 0 && *out <= most;
}

static bool read_type(struct text field, uint16_t *out)
{
    static const struct {
        const char *name;
        uint16_t number;
    } types[] = {{"", 1},     {"A", 1},     {"NS", 2},     {"CNAME", 5}, {"SOA", 6},   {"NULL", 10},
                 {"PTR", 12}, {"MX", 15},   {"TXT", 16},   {"KEY", 25},  {"AAAA", 28}, {"SRV", 33},
                 {"DS", 43},  {"SVCB", 64}, {"HTTPS", 65}, {"ANY", 255}, {"CAA", 257}};
    double number;

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (is_word(field, types[i].name)) {
            *out = types[i].number;
            return true;
        }
    }
    if (!read_number(field, '\t', UINT16_MAX, &number))
        return false;
    *out = (uint16_t)number;
    return *out == number;
}

static int read_row(const struct layout *layout, struct fields *fields, struct dns_row *row,
                    struct buf *query, struct error *error)
{
    struct text seconds = fields->items[layout->place[SECONDS]];
    struct text type = fields->items[layout->place[QTYPE]];
    double time;

    while (fields->count > layout->width && !fields->items[fields->count - 1].size)
        fields->count--;
    if (fields->count > layout->width || fields->count <= layout->place[QNAME])
        return error_set(error, EINVAL,
                         "expected %zu fields and found %zu; the columns are stream, seconds, "
                         "qtype and qname, with tabs between them",
                         layout->width, fields->count);
    if (!read_number(seconds, layout->separator, SECONDS_MAX, &time))
        return error_set(error, EINVAL, "seconds is \"%.*s\", not a number from 0 to 1e10",
                         (int)MIN_OF(seconds.size, 40), seconds.data);
    if (!read_type(type, &row->type))
        return error_set(error, EINVAL, "qtype is \"%.*s\", not a number from 0 to 65535",
                         (int)MIN_OF(type.size, 40), type.data);
    row->time = (uint64_t)(time * NS_PER_SECOND);
    row->stream = fields->items[layout->place[STREAM]];
    row->name = fields->items[layout->place[QNAME]];
    if (!row->name.size)
        return error_set(error, EINVAL, "qname is empty; write the root as \".\"");
    if (memchr(row->name.data, ' ', row->name.size))
        return error_set(error, EINVAL,
                         "qname holds a space; write one as \\032, and put tabs between columns");
    if (layout->width == 1 && strcspn(row->name.data, ",;|") < row->name.size)
        return error_set(error, EINVAL, "columns need tabs between them, or a header with qname");
    return dns_query_build(row->name, row->type, query, error);
}

static bool is_comment(const struct fields *fields)
{
    return fields->count == 1 && fields->items[0].data[0] == '#';
}

int dns_table_parse(const char *file, const char *data, size_t size, struct dns_table *out,
                    struct error *error)
{
    AUTO_BUF struct buf query = {0};
    struct layout layout;
    int result = encoding_to_utf8(file, data, size, &out->text, error);

    if (result < 0)
        return result;
    const char *cursor = buf_string(&out->text);
    size_t title_lines = find_layout(cursor, &layout);

    for (size_t number = 1; *cursor; number++) {
        struct text line = next_line(&cursor);
        struct fields fields;

        split(line, layout.separator, &fields);
        if (number <= title_lines || fields.blank || is_comment(&fields))
            continue;
        /* Files that were joined repeat their header. */
        if (is_word(fields.items[layout.place[QNAME]], "qname") && read_header(line, &layout))
            continue;
        result = read_row(&layout, &fields, ARRAY_PUSH(out->rows, out->count), &query, error);
        if (result < 0) {
            error_prefix(error, "%s:%zu", file, number);
            return result;
        }
    }
    return 0;
}

void dns_table_free(struct dns_table *table)
{
    buf_free(&table->text);
    free(table->rows);
}
