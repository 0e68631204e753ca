#pragma once

#include "base/error.h"
#include "base/text.h"

/* Replaces `out` with a query for a dotted name, which may hold escapes as in RFC 1035. */
int dns_query_build(struct text name, uint16_t type, struct buf *out, struct error *error);
