/* A table of queries is read, or refused with a cause. */
#include "policy/eval/dns_client.h"
#include "policy/parse/dns_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(dns_table_free) struct dns_table table = {0};
    AUTO_BUF struct buf query = {0};
    struct error error = {0};

    if (dns_table_parse("t", (const char *)data, size, &table, &error) < 0) {
        if (!starts_with(error.message, "t:"))
            abort();
        return 0;
    }
    for (size_t i = 0; i < table.count; i++) {
        if (dns_query_build(table.rows[i].name, table.rows[i].type, &query, NULL) < 0)
            abort();
    }
    return 0;
}
