/* Text files as editors save them. */
#pragma once

#include "yaml/document.h"

/* Appends the text as UTF-8 with no BOM, or says where it holds what YAML cannot. */
int encoding_to_utf8(const char *name, const char *data, size_t size, struct buf *out,
                     struct error *error);
