/* The encodings that YAML allows: UTF-8, UTF-16 and UTF-32. */
#pragma once

#include "yaml/node.h"

/* Appends the text as UTF-8 with no BOM. If it holds what YAML cannot, the error has the place. */
int encoding_to_utf8(const char *name, const char *data, size_t size, struct buf *out,
                     struct error *error);
/* Loads iconv's modules for good, in a process that will later be unable to open files. */
void encoding_preload(void);
