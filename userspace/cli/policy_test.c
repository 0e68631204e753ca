/* picket policy test: tries a policy without the kernel. */
#include "cli/policy_test.h"

#include "cli/command.h"

static int test_dns(const char *file, const char *profile, const char *queries, struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(image_free) struct image image = {0};
    /* A fixed seed, so that the same file always gets the same verdicts. */
    struct policy_context context = {.seed = {1, 2}, .uid = getuid(), .environment = environ};
    int result = file ? policy_load_file(file, &policy, error)
                      : policy_load_profile(profile ? profile : "default", &policy, error);

    context.homes[0] = getenv("HOME");
    if (result < 0 || (result = policy_compile(policy, &context, &image, error)) < 0)
        return result;
    return policy_test_dns(policy, &image, queries, error);
}

static int run_test(const struct command *command, int argc, char **argv)
{
    const char *file = NULL, *profile = NULL, *queries = NULL;
    const struct cli_option options[] = {
        {"policy", "FILE", "the policy to try; it may also be the operand", &file, NULL},
        {"profile", "NAME", "a shipped profile to try instead", &profile, NULL},
        {"dns", "FILE", "replay this table of DNS queries, or - for standard input", &queries,
         NULL},
        {0},
    };
    int operand = cli_parse(command, options, false, argc, argv);
    struct error error;

    if (operand < argc && !file)
        file = argv[operand++];
    if (operand < argc || (file && profile))
        return cli_misuse(command, "give one policy");
    if (!queries)
        return cli_misuse(command, "--dns is needed");
    if (test_dns(file, profile, queries, &error) < 0) {
        say("%s", error.message);
        return EXIT_PICKET_FAILED;
    }
    return 0;
}

COMMAND(policy_test, "policy test", "[POLICY] --dns FILE", "try a policy on DNS queries", run_test);
