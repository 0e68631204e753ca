#include "policy/pattern.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/paths.h"
#include "policy/variables.h"

#define BRACE_GROUPS_MAX 32

struct reading {
    const struct doc_node *node;
    enum pattern_use use;
    struct patterns *out;
    const struct policy_reader *reader;
};

#define refuse(reading, format, ...)                                                               \
    doc_error((reading)->reader->error, (reading)->node, "pattern '%.200s' " format,               \
              (reading)->node->text, ##__VA_ARGS__)

static int check_escape(const struct reading *reading, char next)
{
    if (next && strchr("*?[]{},$\\ ", next))
        return 0;
    return refuse(reading, "has a backslash, which only escapes one of *?[]{},$\\ or a space; "
                           "separate folders with /");
}

static int check_character(const struct reading *reading, const char *at)
{
    if (*at == '?')
        return refuse(reading, "has a '?', which cannot be enforced; use * or {a,b}, or \\? for "
                               "the character itself");
    if (*at == '[')
        return refuse(reading, "has a '[', which cannot be enforced; use * or {a,b}, or \\[ for "
                               "the character itself");
    if (*at == '$' && (isalpha((unsigned char)at[1]) || at[1] == '{' || at[1] == '('))
        return refuse(reading, "has a variable after its start; use * there, or \\$ for the "
                               "character itself");
    if ((unsigned char)*at < ' ')
        return refuse(reading, "has a line break or another control character; give each pattern "
                               "its own list item");
    return 0;
}

static int check_component(const struct reading *reading, struct text name)
{
    size_t stars = 0, size = 0;
    int r;

    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == '\\')
            r = check_escape(reading, name.data[++i]);
        else if ((r = check_character(reading, &name.data[i])) == 0 && name.data[i] == '*')
            stars++;
        if (r < 0)
            return r;
        size++;
    }
    if (stars > 1 && memmem(name.data, name.size, "**", 2))
        return refuse(reading, "has ** inside a name; it stands alone, as in dir/**/*.key");
    if (stars > 1)
        return refuse(reading, "has two * in one name, which cannot be enforced; keep one, as in "
                               "prefix*suffix");
    if (size - stars > PK_NAME_MAX)
        return refuse(reading, "has a name longer than %d bytes, which no file has", PK_NAME_MAX);
    return 0;
}

static int read_variable(const struct reading *reading, struct text start, struct buf *out)
{
    bool braced = start.size > 2 && start.data[1] == '{' && start.data[start.size - 1] == '}';
    AUTO_FREE char *name = xmemdup(start.data + 1 + braced, start.size - 1 - 2 * (size_t)braced);

    if (strcmp(name, "HOME") == 0)
        buf_putc(out, '~');
    else if (variable_exists(name))
        buf_printf(out, "$%s", name);
    else if (variable_nearest(name))
        return refuse(reading,
                      "starts with a variable that picket does not read; did you mean $%s?",
                      variable_nearest(name));
    else
        return refuse(reading, "starts with a variable that picket does not read; write the path");
    return 0;
}

static int refuse_relative(const struct reading *reading, const char *text)
{
    if (*text == '!')
        return refuse(reading, "starts with '!'; put what a rule leaves out in except.paths");
    if (*text == '~')
        return refuse(reading,
                      "names another user's home; write its path, or ~/ for the session's");
    if (*text == '@')
        return refuse(reading, "is an abstract socket's name, which belongs under 'socket'");
    if (*text == ' ' || (unsigned char)*text >= 0x80)
        return refuse(reading,
                      "does not start with /, ~/ or **/; check for spaces or curly quotes");
    while (starts_with(text, "./"))
        text += 2;
    if (reading->use == PATTERN_PROGRAM)
        return refuse(reading, "is relative; write the program's path, as in /usr/bin/%.100s",
                      text);
    return refuse(
        reading, "is relative; start it with / or ~/, or write \"**/%.100s\" for any folder", text);
}

/* Appends the start, and moves `*at` past it. */
static int read_start(const struct reading *reading, const char **at, struct buf *out)
{
    struct text start = {*at, strcspn(*at, "/")};

    if (**at == '/' || text_equal(start, text_of("**")))
        return 0;
    *at += start.size;
    if (*start.data == '$')
        return read_variable(reading, start, out);
    if (!text_equal(start, text_of("~")))
        return refuse_relative(reading, start.data);
    buf_putc(out, '~');
    return 0;
}

static bool ends_deep(const struct buf *text)
{
    return text->size >= 3 && memcmp(text->data + text->size - 3, "/**", 3) == 0;
}

static bool ends_in_wildcard(const char *pattern)
{
    struct component last = {0};

    for (const char *at = pattern + pattern_start(pattern).size; pattern_next(&at, false, &last);)
        continue;
    return last.kind != COMPONENT_NAME;
}

static int read_path(const struct reading *reading, const char *text, struct buf *out)
{
    bool folder = text[strlen(text) - 1] == '/';
    const char *at = text;
    int r = read_start(reading, &at, out);

    for (struct text name; r == 0 && path_next(&at, &name);) {
        bool deep = text_equal(name, text_of("**"));

        if (text_equal(name, text_of("..")))
            return refuse(reading,
                          "has '..', which no file's own path has; write the path without");
        if (text_equal(name, text_of(".")) || (deep && ends_deep(out)))
            continue;
        if (!deep)
            r = check_component(reading, name);
        buf_putc(out, '/');
        buf_append(out, name.data, name.size);
    }
    if (r < 0)
        return r;
    if (!ends_deep(out) &&
        (folder || !out->size ||
         (reading->use != PATTERN_PROGRAM && !ends_in_wildcard(buf_string(out)))))
        buf_puts(out, "/**");
    if (starts_with(buf_string(out), "/proc/self/") || starts_with(out->data, "/proc/thread-self/"))
        return refuse(reading, "goes through a link that differs for each process; write /proc/*/");
    return 0;
}

static int add_pattern(const struct reading *reading, const char *text)
{
    AUTO_BUF struct buf plain = {0};
    size_t size = strlen(text);
    struct pattern *added;
    int r = pattern_charge(reading->reader, reading->node);

    if (r < 0)
        return r;
    if (!size || strcmp(text, "@") == 0)
        return refuse(reading, "names nothing");
    if (text[size - 1] == ' ' && (size < 2 || text[size - 2] != '\\'))
        return refuse(reading, "ends in a space; remove it, or put a backslash before it");
    if (*text == '@' && reading->use == PATTERN_SOCKET) {
        r = check_component(reading, text_of(text + 1));
        buf_puts(&plain, text);
    } else {
        r = read_path(reading, text, &plain);
    }
    if (r < 0)
        return r;
    added = ARRAY_PUSH(reading->out->items, reading->out->count);
    added->text = xstrdup(buf_string(&plain) + starts_with(buf_string(&plain), "/**"));
    added->written = (int)strlen(added->text);
    if (ends_deep(&plain) && text[size - 1] != '*' && added->written > 3)
        added->written -= 3;
    added->place = reading->node->place;
    added->shipped = reading->reader->shipped;
    return 0;
}

/* The first of `stops` that is neither escaped nor inside further braces, or null. */
static const char *find_unescaped(const char *at, const char *stops)
{
    for (int depth = 0; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (!depth && strchr(stops, *at))
            return at;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return NULL;
}

static int expand_braces(const struct reading *reading, const char *text, int groups)
{
    const char *after_variable = starts_with(text, "${") ? strchrnul(text, '/') : text;
    const char *open = find_unescaped(after_variable, "{}");
    const char *close = open && *open == '{' ? find_unescaped(open + 1, "}") : NULL;
    int r = 0;

    if (!open)
        return add_pattern(reading, text);
    if (open > text && open[-1] == '$')
        return check_character(reading, open - 1);
    if (!close)
        return refuse(reading, "has a brace without its pair; put a backslash before a plain one");
    if (find_unescaped(open + 1, ",}") == close)
        return refuse(reading, "has braces with no comma; list the choices as {a,b}, or put a "
                               "backslash before each brace");
    if (groups == BRACE_GROUPS_MAX)
        return refuse(reading, "is past the limit of %d groups of braces", BRACE_GROUPS_MAX);
    for (const char *from = open + 1, *to; r == 0 && from <= close; from = to + 1) {
        to = find_unescaped(from, ",}");
        if (*from == ' ' && to > from + 1)
            return refuse(reading, "has a space after a comma or brace; write {a,b}");
        AUTO_FREE char *choice =
            xasprintf("%.*s%.*s%s", (int)(open - text), text, (int)(to - from), from, close + 1);

        r = expand_braces(reading, choice, groups + 1);
    }
    return r;
}

int pattern_charge(const struct policy_reader *reader, const struct doc_node *node)
{
    if (*reader->budget == 0)
        return doc_error(reader->error, node,
                         "the policy is past the limit of %d patterns, addresses and names",
                         POLICY_PATTERNS_MAX);
    --*reader->budget;
    return 0;
}

static int read_pattern(const struct reading *reading)
{
    const char *text = "";
    int r = doc_string(reading->node, "a pattern", &text, reading->reader->error);

    if (r < 0)
        return r;
    if (strlen(text) > PATTERN_BYTES_MAX)
        return refuse(reading, "is longer than the limit of %d bytes", PATTERN_BYTES_MAX);
    /* `file: /a, /b` is one scalar to YAML. */
    if (strstr(text, ", /") || strstr(text, ", ~/") || strstr(text, " ~/") || strstr(text, " - /"))
        return refuse(reading, "looks like several; write them as a list, as in [/a, /b]");
    return expand_braces(reading, text, 0);
}

int patterns_read(const struct policy_reader *reader, const struct doc_node *list,
                  enum pattern_use use, struct patterns *out)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = read_pattern(&(struct reading){doc_at(list, i), use, out, reader});
    return r;
}

struct text pattern_start(const char *pattern)
{
    return (struct text){pattern, *pattern == '~' || *pattern == '$' ? strcspn(pattern, "/") : 0};
}

bool pattern_next(const char **at, bool abstract, struct component *out)
{
    const char *next = *at + (!abstract && **at == '/');
    int stars = 0;

    if (!*next)
        return false;
    out->size = out->prefix = 0;
    for (; *next && (abstract || *next != '/'); next++) {
        if (*next == '*') {
            stars++;
            out->prefix = out->size;
        } else if (out->size < PK_NAME_MAX) {
            next += *next == '\\' && next[1];
            out->bytes[out->size++] = *next;
        }
    }
    out->bytes[out->size] = '\0';
    out->kind = stars == 0 ? COMPONENT_NAME : stars == 1 ? COMPONENT_WILDCARD : COMPONENT_DEEP;
    *at = next;
    return true;
}
