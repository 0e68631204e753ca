/* A YAML file as a checked tree, in which every node knows its place. */
#pragma once

#include "yaml/node.h"

#define DOC_BYTES_MAX ((size_t)1 << 20)
#define DOC_DEPTH_MAX 16
/* These two count an alias as all that it stands for. */
#define DOC_NODES_MAX 200000
#define DOC_TEXT_MAX (4 * DOC_BYTES_MAX)

struct document {
    char *name;
    const struct doc_node *root; /* DOC_NULL for a file with nothing in it */
    struct doc_node **nodes;
    size_t node_count;
};

/* Takes the encodings of yaml/encoding.h. `name` is the file name for places and errors. */
int document_parse(const char *name, const char *data, size_t size, struct document **out,
                   struct error *error);
/* Reads a file that is within the limit, or says why not. */
int document_read(const char *path, struct buf *out, struct error *error);
int document_load(const char *path, struct document **out, struct error *error);
void document_free(struct document *document);
DEFINE_CLEANUP(struct document *, document_free)
