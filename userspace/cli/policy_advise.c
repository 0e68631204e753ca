/* picket policy test and policy learn, which evaluate a policy without the kernel. */
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/command.h"
#include "cli/policy_setting.h"
#include "forensics/advise/backtest.h"
#include "forensics/advise/learn_write.h"
#include "forensics/source/source.h"
#include "policy/compile/compile.h"
#include "policy/eval/dns_client.h"
#include "policy/parse/dns_table.h"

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

/* Orders rows by stream, and within a stream as in the file. */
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

/* Prints a verdict for each query of a table. `path` may be "-". */
static int test_dns(const struct policy *policy, const char *path, struct error *error)
{
    /* A fixed seed, so that the same file always gets the same verdicts. */
    const struct policy_context context = {
        .seed = {1, 2}, .uid = getuid(), .homes = {getenv("HOME")}, .environment = environ};
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    CLEANUP(dns_table_free) struct dns_table table = {0};
    CLEANUP(dns_client_free_p) struct dns_client *client = NULL;
    int result;

    if ((result = policy_compile(policy, &context, &compiled, error)) < 0 ||
        (result = read_table(path, &table, error)) < 0 ||
        (result = dns_client_new(&compiled, false, &client, error)) < 0)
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

static int test_record(const struct policy *policy, const struct source_options *options, bool json,
                       struct error *error)
{
    CLEANUP(backtest_free_p) struct backtest *backtest = backtest_new(policy);
    CLEANUP(source_close_p) struct source *source = NULL;
    AUTO_BUF struct buf text = {0};
    const struct event *event;
    int result = source_open(options, &source, error);

    while (result >= 0 && (result = source_next(source, &event, error)) > 0)
        result = backtest_add(backtest, event, error);
    if (result < 0)
        return result;
    if (!backtest_sessions(backtest))
        return error_set(error, ENOENT, "%s holds no session to try the policy on",
                         source_notes(source)->name);
    (json ? backtest_write_json : backtest_write_text)(backtest, &text);
    result = write_all(STDOUT_FILENO, text.data, text.size);
    return result < 0 ? error_errno(error, result, "cannot write the result") : 0;
}

static int run_test(const struct command *command, int argc, char **argv)
{
    const char *file = NULL, *profile = NULL, *queries = NULL;
    struct source_options source = {0};
    bool json = false;
    const struct cli_option options[] = {
        {"policy", "FILE", "the policy to try; it may also be the operand", &file},
        {"profile", "NAME", "a shipped profile to try instead", &profile},
        {"dns", "FILE", "replay this table of DNS queries, or - for standard input", &queries},
        SOURCE_OPTIONS(source),
        SOURCE_TIME_OPTIONS(source),
        {"json", NULL, "print JSON", NULL, &json},
        {0},
    };
    int operand = cli_parse(command, options, false, argc, argv);
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    struct error error;
    int result;

    if (operand < argc && !file)
        file = argv[operand++];
    if (operand < argc || (file && profile) || (!file && !profile && !queries))
        return cli_misuse(command, "give one policy");
    if (queries && (json || source.session || source.logs.count || source.bundle || source.kafka))
        return cli_misuse(command, "--dns reads no record, and prints no JSON");
    result = policy_load_as(NULL, file, profile, &policy, &error);
    if (result >= 0)
        result = queries ? test_dns(policy, queries, &error)
                         : test_record(policy, &source, json, &error);
    return result < 0 ? cli_fail(&error, EXIT_PICKET_FAILED) : 0;
}

COMMAND(policy_test, "policy test", "POLICY [--session ID | --dns FILE]",
        "Try a policy on recorded sessions, or on DNS queries", run_test);

static int read_session(struct learn *learn, const struct source_options *options,
                        struct error *error)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    const struct event *event;
    int r = source_open(options, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0)
        r = learn_add(learn, event, error);
    return r;
}

static int write_policy(struct source_options source, const char *allow, const char *extends,
                        struct error *error)
{
    AUTO_FREE char *sessions = source.session ? xstrdup(source.session) : NULL;
    CLEANUP(strings_free) struct strings warnings = {0};
    CLEANUP(learn_free_p) struct learn *learn = NULL;
    AUTO_BUF struct buf text = {0};
    char *rest = sessions;
    int r = learn_new(allow, &learn, error);

    /* The record is read once for each session of the list. */
    for (bool more = true; r == 0 && more; more = rest) {
        source.session = strsep(&rest, ",");
        r = read_session(learn, &source, error);
    }
    if (r < 0 || (r = learn_write(learn, extends, &text, &warnings, error)) < 0)
        return r;
    if ((r = write_all(STDOUT_FILENO, text.data, text.size)) < 0)
        return error_errno(error, r, "cannot write the policy");
    for (size_t i = 0; i < warnings.count; i++)
        say("%s", warnings.items[i]);
    return 0;
}

static int run_learn(const struct command *command, int argc, char **argv)
{
    struct source_options source = {0};
    const char *allow = NULL, *extends = NULL;
    const struct cli_option options[] = {
        SOURCE_PLACE_OPTIONS(source),
        {"session", "ID,...",
         "these sessions and those below them; 'last' is the latest (default all)",
         &source.session},
        {"allow", "RULE,...", "also learn what these rules denied", &allow},
        {"extends", "NAME", "a profile or file to build on (default the sessions' profile)",
         &extends},
        {0},
    };
    struct error error;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands; choose sessions with --session");
    if (write_policy(source, allow, extends, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return 0;
}

COMMAND(policy_learn, "policy learn", "[OPTIONS] > POLICY",
        "Write a least-privilege policy from recorded sessions", run_learn);
