/* picket policy test: tries a policy without the kernel. */
#include "cli/policy_test.h"

#include "base/io.h"
#include "cli/command.h"
#include "forensics/advise/retest.h"
#include "forensics/source/source.h"

static int test_dns(const struct policy *policy, const char *queries, struct error *error)
{
    CLEANUP(image_free) struct image image = {0};
    /* A fixed seed, so that the same file always gets the same verdicts. */
    struct policy_context context = {.seed = {1, 2}, .uid = getuid(), .environment = environ};
    int result;

    context.homes[0] = getenv("HOME");
    if ((result = policy_compile(policy, &context, &image, error)) < 0)
        return result;
    return policy_test_dns(policy, &image, queries, error);
}

static int test_record(const struct policy *policy, const struct source_options *options, bool json,
                       struct error *error)
{
    CLEANUP(retest_free_p) struct retest *retest = retest_new(policy);
    CLEANUP(source_close_p) struct source *source = NULL;
    AUTO_BUF struct buf text = {0};
    const struct event *event;
    int result = source_open(options, &source, error);

    while (result >= 0 && (result = source_next(source, &event, error)) > 0)
        result = retest_add(retest, event, error);
    if (result < 0)
        return result;
    if (!retest_sessions(retest))
        return error_set(error, ENOENT, "%s holds no session to try the policy on",
                         source_notes(source)->name);
    (json ? retest_write_json : retest_write_text)(retest, &text);
    result = write_all(STDOUT_FILENO, text.data, text.size);
    return result < 0 ? error_errno(error, result, "cannot write the result") : 0;
}

static int run_test(const struct command *command, int argc, char **argv)
{
    const char *file = NULL, *profile = NULL, *queries = NULL;
    struct source_options source = {0};
    bool json = false;
    const struct cli_option options[] = {
        {"policy", "FILE", "the policy to try; it may also be the operand", &file, NULL},
        {"profile", "NAME", "a shipped profile to try instead", &profile, NULL},
        {"dns", "FILE", "replay this table of DNS queries, or - for standard input", &queries,
         NULL},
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
    result = file ? policy_load_file(file, &policy, &error)
                  : policy_load_profile(profile ? profile : "default", &policy, &error);
    if (result >= 0)
        result = queries ? test_dns(policy, queries, &error)
                         : test_record(policy, &source, json, &error);
    if (result >= 0)
        return 0;
    say("%s", error.message);
    return EXIT_PICKET_FAILED;
}

COMMAND(policy_test, "policy test", "POLICY [--session ID | --dns FILE]",
        "Try a policy on recorded sessions, or on DNS queries", run_test);
