#include "yaml/node.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/mem.h"

#define WORD_MAX 128

void place_format(struct error *error, struct place place, const char *format, ...)
{
    AUTO_BUF struct buf cause = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&cause, format, arguments);
    va_end(arguments);
    error_format(error, 0, "%s:%d:%d: %s", place.source, place.line, place.column,
                 buf_string(&cause));
}

/* The edit distance between two words. Swapping two neighbours counts as one edit. */
static size_t distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t rows[3][WORD_MAX + 1] = {0};

    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *far = rows[(i + 1) % 3];

        for (size_t k = 0; k <= b_size; k++) {
            if (!i || !k) {
                row[k] = i + k;
                continue;
            }
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[k - 1]);

            row[k] = MIN_OF(MIN_OF(above[k], row[k - 1]) + 1, above[k - 1] + !same);
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                row[k] = MIN_OF(row[k], far[k - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

const char *nearest_word(const char *word, const char *const *words)
{
    size_t size = strlen(word);
    size_t least = size < 4 ? 2 : 3 + size / 8;
    const char *nearest = NULL;

    for (; size <= WORD_MAX && *words; words++) {
        size_t edits = distance(word, size, *words, strnlen(*words, WORD_MAX));

        if (edits < least) {
            least = edits;
            nearest = *words;
        }
    }
    return nearest;
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(word, words[i]) == 0)
            return i;
    }
    return -1;
}

static char *suggest(const char *word, const char *const *words)
{
    const char *nearest = nearest_word(word, words);
    struct buf text = {0};

    if (strstr(word, "\xc2\xa0"))
        return xstrdup("it holds a no-break space (U+00A0)");
    if (nearest)
        return xasprintf("did you mean '%s'?", nearest);
    buf_puts(&text, "use ");
    for (size_t i = 0; words[i]; i++)
        buf_printf(&text, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return buf_string(&text);
}

const struct doc_node *doc_get(const struct doc_node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == DOC_MAP && i < map->count; i++) {
        if (strcasecmp(map->items[i].key->text, key) == 0)
            return map->items[i].value;
    }
    return NULL;
}

int doc_check_map(const struct doc_node *node, const char *what, const char *const *keys,
                  struct error *error)
{
    if (!node || node->kind == DOC_NULL)
        return 0;
    if (node->kind != DOC_MAP)
        return doc_error(error, node, "%s must be a map, written as 'key: value'", what);
    for (size_t i = 0; keys && i < node->count; i++) {
        const struct doc_node *key = node->items[i].key;

        if (index_of(key->text, keys) < 0) {
            AUTO_FREE char *hint = suggest(key->text, keys);

            return doc_error(error, key, "unknown key '%.64s' in %s; %s", key->text, what, hint);
        }
    }
    return 0;
}

int doc_string(const struct doc_node *node, const char *what, const char **out, struct error *error)
{
    if (!node)
        return 0;
    if (node->kind == DOC_LIST || node->kind == DOC_MAP)
        return doc_error(error, node,
                         "%s takes text, not a %s; put quotes around a value with brackets or ': '",
                         what, node->kind == DOC_LIST ? "list" : "map");
    if (node->kind == DOC_NULL && *node->text)
        return doc_error(error, node,
                         "%s has no value: YAML reads a bare %s as nothing; write \"%s\"", what,
                         node->text, node->text);
    if (!*node->text)
        return doc_error(error, node, "%s has no value", what);
    *out = node->text;
    return 0;
}

int doc_choice(const struct doc_node *node, const char *what, const char *const *words, int *out,
               struct error *error)
{
    AUTO_FREE char *hint = NULL;
    const char *word = NULL;
    int r = doc_string(node, what, &word, error);

    if (r < 0 || !word)
        return r;
    if ((r = index_of(word, words)) >= 0) {
        *out = r;
        return 0;
    }
    hint = suggest(word, words);
    return doc_error(error, node, "%s cannot be '%.64s'; %s", what, word, hint);
}

int doc_bool(const struct doc_node *node, const char *what, bool *out, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    const char *word = NULL;
    int r = doc_string(node, what, &word, error);

    if (r < 0 || !word)
        return r;
    if ((r = index_of(word, words)) < 0)
        return doc_error(error, node, "%s cannot be '%.64s'; use true or false", what, word);
    *out = r % 2;
    return 0;
}

int doc_number(const struct doc_node *node, const char *what, uint64_t least, uint64_t most,
               uint64_t *out, struct error *error)
{
    const char *word = NULL;
    int r = doc_string(node, what, &word, error);
    uint64_t value;
    char *end;

    if (r < 0 || !word)
        return r;
    errno = 0;
    value = strtoull(word, &end, 10);
    if (!isdigit((unsigned char)*word) || *end || errno || value < least || value > most)
        return doc_error(error, node,
                         "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%.64s'",
                         what, least, most, word);
    *out = value;
    return 0;
}

size_t doc_length(const struct doc_node *node)
{
    if (!node || node->kind == DOC_NULL)
        return 0;
    return node->kind == DOC_LIST ? node->count : 1;
}

const struct doc_node *doc_at(const struct doc_node *node, size_t index)
{
    return node->kind == DOC_LIST ? node->items[index].value : node;
}
