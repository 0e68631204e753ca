#include "policy/parse/reader.h"

#include <ctype.h>

bool is_empty_list(const struct doc_node *node)
{
    return node && node->kind == DOC_LIST && node->count == 0;
}

int read_patterns(const struct policy_reader *reader, const struct doc_node *list,
                  enum pattern_use use, struct patterns *out)
{
    size_t first = out->count;
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = pattern_read(doc_at(list, i), use, out, reader->budget, reader->error);
    for (size_t i = first; i < out->count; i++)
        out->items[i].shipped = reader->shipped;
    return r;
}

int read_identifier(const struct policy_reader *reader, const struct doc_node *node,
                    const char *what, const char **out)
{
    int r = doc_string(node, what, out, reader->error);

    if (r < 0 || !node)
        return r;
    for (const char *at = *out; *at; at++) {
        if ((!isalnum((unsigned char)*at) && !strchr("._-", *at)) ||
            at - *out == POLICY_IDENTIFIER_MAX)
            return doc_error(reader->error, node,
                             "%s '%.100s' must be at most %d letters, digits, dots, '-' and '_'",
                             what, *out, POLICY_IDENTIFIER_MAX);
    }
    return 0;
}

int check_short_list(const struct policy_reader *reader, const struct doc_node *list,
                     const char *what)
{
    if (doc_length(list) <= POLICY_SHORT_LIST_MAX)
        return 0;
    return doc_error(reader->error, list, "%s is past the limit of %d entries", what,
                     POLICY_SHORT_LIST_MAX);
}

int read_strings(const struct policy_reader *reader, const struct doc_node *map, const char *key,
                 struct strings *out)
{
    const struct doc_node *list = doc_get(map, key);
    int r = check_short_list(reader, list, key);

    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const char *text = "";

        if ((r = doc_string(doc_at(list, i), key, &text, reader->error)) == 0)
            strings_add(out, text);
    }
    return r;
}
