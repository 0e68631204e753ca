/* From libyaml's events to a tree. libyaml itself has no limits, and accepts a key twice. */
#include "yaml/document.h"

#include <ctype.h>
#include <fcntl.h>
#include <yaml.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/text.h"
#include "yaml/encoding.h"

/* The size of a node with its aliases expanded. */
struct extent {
    size_t nodes;
    size_t text;
};

struct anchor {
    const struct doc_node *node;
    struct extent extent;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct buf text;
    struct document *document;
    struct table anchors;
    struct extent extent;
    struct error *error;
};

static void reader_free(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    buf_free(&reader->text);
    table_free_values(&reader->anchors);
    document_free(reader->document);
}

static struct place place_of(const struct reader *reader, yaml_mark_t mark)
{
    return (struct place){reader->document->name, (int)mark.line + 1, (int)mark.column + 1};
}

/* A mark counts characters, not bytes. */
static const char *text_at(struct reader *reader, yaml_mark_t mark)
{
    const char *at = buf_string(&reader->text);

    for (size_t left = mark.index; left && *at; left--) {
        for (at++; (*at & 0xc0) == 0x80;)
            at++;
    }
    return at;
}

static const char *syntax_hint(struct reader *reader)
{
    const char *at = text_at(reader, reader->parser.problem_mark);
    const char *start = text_at(reader, reader->parser.context_mark);

    if (*at == '\t')
        return "; indent with spaces, not tabs";
    if (*start == '*')
        return "; put quotes around a value that starts with *";
    if (*at == '@')
        return "; put quotes around a value that starts with @";
    if (starts_with(at, "```"))
        return "; remove the Markdown fence lines";
    if (strstr(reader->text.data, "\xc2\xa0"))
        return "; the file has no-break spaces (U+00A0), which YAML does not take as spaces";
    if (*at == ':' || *at == '[' || *at == '{')
        return "; check the indentation, and put quotes around a value with brackets or colons";
    return "";
}

static int advance(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    char context[128] = "";

    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return 0;
    if (parser->context)
        snprintf(context, sizeof(context), " (%s, from line %zu)", parser->context,
                 parser->context_mark.line + 1);
    return place_error(reader->error, place_of(reader, parser->problem_mark), "bad YAML: %s%s%s",
                       parser->problem ? parser->problem : "out of memory", context,
                       syntax_hint(reader));
}

static int add_extent(struct reader *reader, struct extent extent)
{
    reader->extent.nodes += extent.nodes;
    reader->extent.text += extent.text;
    if (reader->extent.nodes <= DOC_NODES_MAX && reader->extent.text <= DOC_TEXT_MAX)
        return 0;
    return place_error(reader->error, place_of(reader, reader->event.start_mark),
                       "with its aliases written out, the file is past the limit of %d values or "
                       "%zu MiB",
                       DOC_NODES_MAX, DOC_TEXT_MAX >> 20);
}

static struct doc_node *new_node(struct reader *reader, enum doc_kind kind)
{
    struct document *document = reader->document;
    struct doc_node *node = xcalloc(1, sizeof(*node));

    *node = (struct doc_node){.kind = kind, .place = place_of(reader, reader->event.start_mark)};
    *ARRAY_PUSH(document->nodes, document->node_count) = node;
    return node;
}

static uint64_t anchor_key(const void *name)
{
    return table_key(0, name, strlen(name));
}

static int read_alias(struct reader *reader, const struct doc_node **out)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct anchor *anchor = table_get(&reader->anchors, anchor_key(name));

    if (!anchor)
        return place_error(reader->error, place_of(reader, reader->event.start_mark),
                           "there is no anchor '&%.64s' before this; put quotes around a value "
                           "that starts with *",
                           name);
    *out = anchor->node;
    return add_extent(reader, anchor->extent);
}

static int read_scalar(struct reader *reader, struct doc_node *node)
{
    const char *value = (const char *)reader->event.data.scalar.value;
    size_t size = reader->event.data.scalar.length;

    node->text = xmemdup(value, size);
    if (strlen(node->text) != size)
        return doc_error(reader->error, node, "a value cannot hold a NUL character");
    if (reader->event.data.scalar.plain_implicit &&
        (!size || !strcmp(node->text, "~") || !strcasecmp(node->text, "null")))
        node->kind = DOC_NULL;
    return add_extent(reader, (struct extent){0, size});
}

static int read_node(struct reader *reader, int depth, const struct doc_node **out);

static int read_list(struct reader *reader, int depth, struct doc_node *list)
{
    int r;

    while ((r = advance(reader)) == 0 && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        r = read_node(reader, depth + 1, &ARRAY_PUSH(list->items, list->count)->value);
        if (r < 0)
            break;
    }
    return r;
}

static uint64_t folded_key(const char *text)
{
    AUTO_FREE char *folded = xstrdup(text);

    for (char *at = folded; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return anchor_key(folded);
}

/* `<<: *anchor` brings in the keys that the map does not set itself. */
static int merge(struct reader *reader, struct doc_node *map, const struct doc_node *from,
                 struct table *seen)
{
    for (size_t i = 0; i < doc_length(from); i++) {
        const struct doc_node *other = doc_at(from, i);

        if (other->kind != DOC_MAP)
            return doc_error(reader->error, other, "'<<' takes a map, or a list of maps");
        for (size_t k = 0; k < other->count; k++) {
            const struct doc_node *key = other->items[k].key;

            if (!table_put(seen, folded_key(key->text), (void *)key))
                *ARRAY_PUSH(map->items, map->count) = other->items[k];
        }
    }
    return 0;
}

static int read_key(struct reader *reader, int depth, struct table *seen,
                    const struct doc_node **key)
{
    struct place place = place_of(reader, reader->event.start_mark);
    const struct doc_node *first;
    int r = read_node(reader, depth + 1, key);

    if (r < 0)
        return r;
    if ((*key)->kind != DOC_SCALAR)
        return place_error(reader->error, place,
                           "a key must be a word; put quotes around a value with brackets");
    first = table_put(seen, folded_key((*key)->text), (void *)*key);
    if (first)
        return place_error(reader->error, place, "duplicate key '%.64s'; the first is on line %d",
                           (*key)->text, first->place.line);
    return 0;
}

static int read_map(struct reader *reader, int depth, struct doc_node *map)
{
    CLEANUP(table_free) struct table seen = {0};
    const struct doc_node *merged = NULL;
    int r;

    while ((r = advance(reader)) == 0 && reader->event.type != YAML_MAPPING_END_EVENT) {
        struct doc_item item = {0};

        if ((r = read_key(reader, depth, &seen, &item.key)) < 0 || (r = advance(reader)) < 0 ||
            (r = read_node(reader, depth + 1, &item.value)) < 0)
            return r;
        if (strcmp(item.key->text, "<<") == 0)
            merged = item.value;
        else
            *ARRAY_PUSH(map->items, map->count) = item;
    }
    return r < 0 ? r : merge(reader, map, merged, &seen);
}

/* The anchor and the tag are the first members of every event that starts a node. */
static int read_node(struct reader *reader, int depth, const struct doc_node **out)
{
    const char *anchor_name = (const char *)reader->event.data.scalar.anchor;
    const char *tag = (const char *)reader->event.data.scalar.tag;
    yaml_event_type_t type = reader->event.type;
    struct extent before = reader->extent;
    AUTO_FREE char *name = NULL;
    struct doc_node *node;
    int r;

    if (type == YAML_ALIAS_EVENT)
        return read_alias(reader, out);
    *out = node = new_node(reader, type == YAML_SCALAR_EVENT           ? DOC_SCALAR
                                   : type == YAML_SEQUENCE_START_EVENT ? DOC_LIST
                                                                       : DOC_MAP);
    if (depth > DOC_DEPTH_MAX)
        return doc_error(reader->error, node, "nesting is past the limit of %d", DOC_DEPTH_MAX);
    if (tag && strcmp(tag, YAML_STR_TAG) != 0)
        return doc_error(reader->error, node,
                         "YAML tags such as '%.64s' are not supported; put quotes around a value "
                         "that starts with !",
                         tag);
    if ((r = add_extent(reader, (struct extent){1, 0})) < 0)
        return r;
    name = anchor_name ? xstrdup(anchor_name) : NULL;
    if (node->kind == DOC_SCALAR)
        r = read_scalar(reader, node);
    else
        r = node->kind == DOC_LIST ? read_list(reader, depth, node) : read_map(reader, depth, node);
    /* An anchor exists only once its node is complete, so no node can hold itself. */
    if (r == 0 && name) {
        struct anchor anchor = {
            node, {reader->extent.nodes - before.nodes, reader->extent.text - before.text}};

        free(table_put(&reader->anchors, anchor_key(name), xmemdup(&anchor, sizeof(anchor))));
    }
    return r;
}

static int read_stream(struct reader *reader)
{
    struct document *document = reader->document;
    struct doc_node *nothing = new_node(reader, DOC_NULL);
    int r;

    nothing->text = xstrdup("");
    document->root = nothing;
    while ((r = advance(reader)) == 0 && reader->event.type != YAML_STREAM_END_EVENT) {
        const struct doc_node *root = NULL;

        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if ((r = advance(reader)) < 0 || (r = read_node(reader, 1, &root)) < 0)
            return r;
        if (root->kind == DOC_NULL)
            continue;
        if (document->root != nothing)
            return doc_error(reader->error, root,
                             "a second YAML document starts here; a file holds one");
        document->root = root;
    }
    return r;
}

int document_parse(const char *name, const char *data, size_t size, struct document **out,
                   struct error *error)
{
    CLEANUP(reader_free) struct reader reader = {.error = error};
    int r;

    if (size > DOC_BYTES_MAX)
        return error_set(error, EFBIG, "%s: larger than the limit of 1 MiB", name);
    if ((r = encoding_to_utf8(name, data, size, &reader.text, error)) < 0)
        return r;
    if (!yaml_parser_initialize(&reader.parser))
        return error_errno(error, ENOMEM, "%s", name);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (unsigned char *)buf_string(&reader.text),
                                 reader.text.size);
    reader.document = xcalloc(1, sizeof(*reader.document));
    reader.document->name = xstrdup(name);
    if ((r = read_stream(&reader)) < 0)
        return r;
    *out = take_ptr(reader.document);
    return 0;
}

int document_read(const char *path, struct buf *out, struct error *error)
{
    int r = read_file(AT_FDCWD, path, DOC_BYTES_MAX, out);

    if (r == -EFBIG)
        return error_set(error, r, "%s: larger than the limit of 1 MiB", path);
    return r < 0 ? error_errno(error, r, "cannot read %s", path) : 0;
}

int document_load(const char *path, struct document **out, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int r = document_read(path, &text, error);

    return r < 0 ? r : document_parse(path, text.data, text.size, out, error);
}

void document_free(struct document *document)
{
    if (!document)
        return;
    for (size_t i = 0; i < document->node_count; i++) {
        free(document->nodes[i]->text);
        free(document->nodes[i]->items);
        free(document->nodes[i]);
    }
    free(document->nodes);
    free(document->name);
    free(document);
}
