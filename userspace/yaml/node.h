/*
 * The nodes of a YAML document, and typed values from them. Keys and keywords match in any letter
 * case. Errors read "FILE:LINE:COLUMN: cause".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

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

__attribute__((format(printf, 3, 4))) void place_format(struct error *error, struct place place,
                                                        const char *format, ...);
/* Both set the message and return -EINVAL. */
#define place_error(error, place, ...) (place_format((error), (place), __VA_ARGS__), -EINVAL)
#define doc_error(error, node, ...) place_error((error), (node)->place, __VA_ARGS__)

/* The value of a key, or null. `map` may be null. */
const struct doc_node *doc_get(const struct doc_node *map, const char *key);

/*
 * The readers below name the value in messages by `what`. Given a null pointer for the node, they
 * succeed and leave `*out` alone, so that they can take doc_get()'s result. Lists of words end with
 * a null pointer.
 */

/* Checks that the node is a map with no key outside `keys`. Null `keys` allows any. */
int doc_check_map(const struct doc_node *node, const char *what, const char *const *keys,
                  struct error *error);
/* Accepts only text that is not empty. */
int doc_string(const struct doc_node *node, const char *what, const char **out,
               struct error *error);
int doc_bool(const struct doc_node *node, const char *what, bool *out, struct error *error);
int doc_number(const struct doc_node *node, const char *what, uint64_t least, uint64_t most,
               uint64_t *out, struct error *error);
/* Stores the word's index. */
int doc_choice(const struct doc_node *node, const char *what, const char *const *words, int *out,
               struct error *error);

/* A node as a list: a lone scalar or map is a list of one, and a null is empty. */
size_t doc_length(const struct doc_node *node);
const struct doc_node *doc_at(const struct doc_node *node, size_t index);

/* Returns the word that `word` is most likely a typo for, or null. */
const char *nearest_word(const char *word, const char *const *words);
