/* Queries made from text, and a table of them to replay: columns stream, seconds, qtype and qname.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define DNS_TABLE_SIZE_MAX (256UL << 20)

struct dns_row {
    struct text stream;
    struct text name; /* which dns_query_build() accepts */
    uint64_t time;    /* nanoseconds */
    uint16_t type;
};

struct dns_table {
    struct buf text; /* which the rows borrow from */
    struct dns_row *rows;
    size_t count;
};

/* Errors read "FILE:LINE: cause". The caller frees `out` in any case. */
int dns_table_parse(const char *file, const char *data, size_t size, struct dns_table *out,
                    struct error *error);
void dns_table_free(struct dns_table *table);

/* Replaces `out` with a query for a dotted name, which may hold escapes as in RFC 1035. */
int dns_query_build(struct text name, uint16_t type, struct buf *out, struct error *error);
