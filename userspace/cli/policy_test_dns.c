/* picket policy test --dns: replays queries through the kernel's DNS logic. */
#include "cli/policy_test.h"

#include "base/io.h"
#include "base/mem.h"
#include "policy/eval/dns_client.h"
#include "policy/parse/dns_table.h"

#include <fcntl.h>

static int read_table(const char *path, struct dns_table *table, struct error *error)
{
    AUTO_BUF struct buf data = {0};
    int result = strcmp(path, "-") == 0 ? read_fd(STDIN_FILENO, DNS_TABLE_SIZE_MAX, &data)
                                        : read_file(AT_FDCWD, path, DNS_TABLE_SIZE_MAX, &data);

    if (result == -EFBIG)
        return error_set(error, result, "%s is larger than %lu MiB; split it between streams", path,
                         DNS_TABLE_SIZE_MAX >> 20);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    return dns_table_parse(path, buf_string(&data), data.size, table, error);
}

/* By stream, and within one as in the file. */
static int compare_rows(const void *a, const void *b, void *rows)
{
    size_t first = *(const size_t *)a, second = *(const size_t *)b;
    struct text x = ((const struct dns_row *)rows)[first].stream;
    struct text y = ((const struct dns_row *)rows)[second].stream;

    if (x.size != y.size)
        return x.size < y.size ? -1 : 1;
    if (!text_equal(x, y))
        return memcmp(x.data, y.data, x.size);
    return first < second ? -1 : first > second;
}

/* Sets, for each row, the rule that denies it or 0. Streams may be interleaved. */
static void replay(struct dns_client *client, const struct dns_table *table, uint64_t *denials)
{
    AUTO_FREE size_t *order = xcalloc(table->count + 1, sizeof(*order));
    AUTO_BUF struct buf query = {0};

    for (size_t i = 0; i < table->count; i++)
        order[i] = i;
    qsort_r(order, table->count, sizeof(*order), compare_rows, table->rows);
    for (size_t i = 0; i < table->count; i++) {
        const struct dns_row *row = &table->rows[order[i]];

        if (i && !text_equal(row->stream, table->rows[order[i - 1]].stream))
            dns_client_restart(client);
        dns_query_build(row->name, row->type, &query, NULL);
        struct pk_verdict verdict = dns_client_send(client, query.data, query.size, row->time);

        denials[order[i]] = verdict.outcome == PK_DENIED ? verdict.rule | 1 : 0;
    }
}

int policy_test_dns(const struct policy *policy, const struct image *image, const char *path,
                    struct error *error)
{
    CLEANUP(dns_table_free) struct dns_table table = {0};
    CLEANUP(dns_client_free_p) struct dns_client *client = NULL;
    int result;

    if ((result = read_table(path, &table, error)) < 0 ||
        (result = dns_client_new(image, false, &client, error)) < 0)
        return result;
    AUTO_FREE uint64_t *denials = xcalloc(table.count + 1, sizeof(*denials));

    if (!table.count)
        say("%s holds no queries", path);
    replay(client, &table, denials);
    for (size_t i = 0; i < table.count; i++) {
        const struct rule *rule = policy_rule(policy, denials[i]);

        if (denials[i])
            printf("deny\t%s\n", rule ? rule->id : "-");
        else
            puts("allow");
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_errno(error, errno, "cannot write the verdicts");
    return 0;
}
