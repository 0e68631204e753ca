/*
 * A YAML file as a checked tree in which every node knows its place. Keys and keywords match in
 * any letter case. Errors read "FILE:LINE:COLUMN: cause".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

#define DOC_BYTES_MAX ((size_t)1 << 20)
#define DOC_DEPTH_MAX 16
/* These two count an alias as all that it stands for. */
#define DOC_NODES_MAX 200000
#define DOC_TEXT_MAX (4 * DOC_BYTES_MAX)

struct place {
    const char *source; /* borrowed from the document */
    int line;           /* from 1 */
    int column;         /* likewise */
};

enum doc_kind {
    DOC_NULL,
    DOC_SCALAR,
    DOC_LIST,
    DOC_MAP,
};

struct doc_item {
    const struct doc_node *key; /* a scalar; null in a list */
    const struct doc_node *value;
};

struct doc_node {
    enum doc_kind kind;
    struct place place;
    char *text; /* of a scalar or a null; it holds no NUL */
    struct doc_item *items;
    size_t count;
};

struct document {
    char *name;
    const struct doc_node *root; /* DOC_NULL for a file with nothing in it */
    struct doc_node **nodes;
    size_t node_count;
};

/* Takes UTF-8 or UTF-16, with or without a BOM. `name` is for messages. */
int document_parse(const char *name, const char *data, size_t size, struct document **out,
                   struct error *error);
/* Reads a file that is within the limit, or says why not. */
int document_read(const char *path, struct buf *out, struct error *error);
int document_load(const char *path, struct document **out, struct error *error);
void document_free(struct document *document);
DEFINE_CLEANUP(struct document *, document_free)

__attribute__((format(printf, 3, 4))) void place_format(struct error *error, struct place place,
                                                        const char *format, ...);
/* Both set the message and give -EINVAL. */
#define place_error(error, place, ...) (place_format((error), (place), __VA_ARGS__), -EINVAL)
#define doc_error(error, node, ...) place_error((error), (node)->place, __VA_ARGS__)

/* The value of a key, or null. `map` may be null. */
const struct doc_node *doc_get(const struct doc_node *map, const char *key);

/*
 * The readers below name the value in messages by `what`. Given a null pointer for the node, they
 * succeed and leave `*out` alone, so that they can take doc_get()'s result. Lists of words end with
 * a null pointer.
 */

/* A map with no key outside `keys`; the error names the nearest. Null `keys` takes any. */
int doc_check_map(const struct doc_node *node, const char *what, const char *const *keys,
                  struct error *error);
/* Text that is not empty. */
int doc_string(const struct doc_node *node, const char *what, const char **out,
               struct error *error);
int doc_bool(const struct doc_node *node, const char *what, bool *out, struct error *error);
int doc_number(const struct doc_node *node, const char *what, uint64_t least, uint64_t most,
               uint64_t *out, struct error *error);
/* Gives the word's index. */
int doc_choice(const struct doc_node *node, const char *what, const char *const *words, int *out,
               struct error *error);

/* A node as a list: a lone scalar or map is a list of one, and a null is empty. */
size_t doc_length(const struct doc_node *node);
const struct doc_node *doc_at(const struct doc_node *node, size_t index);

/* The word that `word` is most likely a slip for, or null. */
const char *nearest_word(const char *word, const char *const *words);
