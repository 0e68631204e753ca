#include <fcntl.h>
#include <limits.h>

#include "base/mem.h"
#include "cli/command.h"
#include "cli/explanation.h"
#include "policy/address.h"
#include "policy/compile/dns.h"
#include "policy/eval/dns_client.h"
#include "policy/words.h"

#define USUAL_PORT 443
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

enum target_kind {
    TARGET_FILE,
    TARGET_SOCKET,
    TARGET_CONNECT,
    TARGET_DNS,
    TARGET_OPERATION,
    TARGET_KINDS,
};

struct query {
    struct policy_selection choice;
    const char *targets[TARGET_KINDS];
    const char *access;
    const char *program;
    const char *role;
    const char *mode;
    bool json;

    struct policy_setting setting;
    struct evaluator *evaluator;
    bool audit;
    struct explanation out;
    struct error error;
};

static void query_free(struct query *query)
{
    evaluator_free_p(&query->evaluator);
    policy_setting_free(&query->setting);
    free(query->out.target);
    free(query->out.real);
    free(query->out.program);
    strings_free(&query->out.notes);
}

static void note(struct query *query, const char *text)
{
    strings_add(&query->out.notes, text);
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strcmp(word, words[i]) == 0)
            return i;
    }
    return -1;
}

/* Expands a quoted ~ to the session's home, which differs from the shell's under sudo or --user. */
static char *full_path(const char *path)
{
    const char *home = getenv("HOME");

    if (home && *home == '/' && (starts_with(path, "~/") || strcmp(path, "~") == 0))
        return xasprintf("%s%s", home, path + 1);
    return absolute_path(path);
}

static enum target_kind kind_of(const char *target)
{
    AUTO_FREE char *path = full_path(target);
    struct stat about;

    if (stat(path, &about) == 0)
        return S_ISSOCK(about.st_mode) ? TARGET_SOCKET : TARGET_FILE;
    if (*target == '@')
        return TARGET_SOCKET;
    if (index_of(target, operation_words) >= 0)
        return TARGET_OPERATION;
    if (strchr("/~.", *target) || (strchr(target, '/') && !strstr(target, "://")))
        return strstr(strrchr(path, '/'), ".sock") ? TARGET_SOCKET : TARGET_FILE;
    return strchr(target, ':') || looks_like_address(target) ? TARGET_CONNECT : TARGET_DNS;
}

static int find_program(struct query *query)
{
    const char *name = query->program;
    AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: DEFAULT_PATH);

    if (!name || strchr(name, '/')) {
        query->out.program = name ? full_path(name) : NULL;
        return 0;
    }
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);

        if (access(path, X_OK) == 0) {
            query->out.program = absolute_path(path);
            return 0;
        }
    }
    return error_set(&query->error, ENOENT, "there is no '%s' on PATH; give the program's path",
                     name);
}

static int scan(struct query *query)
{
    const struct policy_setting *setting = &query->setting;
    AUTO_FREE char *folder = realpath(".", NULL);
    const char *search[3] = {folder, setting->context.homes[0], setting->context.homes[1]};
    struct scan_report report;
    int r =
        evaluator_scan(query->evaluator, &setting->identity.user, search, &report, &query->error);

    if (r == 0 && (report.patterns_cut || *report.skipped_mount))
        note(query, "the scan did not reach every guarded file, so some are known by name alone");
    return r;
}

static int explain_path(struct query *query, const char *target)
{
    struct explanation *out = &query->out;
    struct stat about;

    out->target = *target == '@' ? xstrdup(target) : full_path(target);
    if (strlen(out->target) > 4 * PATH_MAX)
        return error_set(&query->error, ENAMETOOLONG, "the path is longer than %d bytes",
                         4 * PATH_MAX);
    out->eval_result = evaluator_check_path(query->evaluator, out->question, out->target);
    if (*target == '@')
        return 0;
    out->real = evaluator_real_path(out->target, out->question.access != PK_ACCESS_DELETE);
    if (lstat(out->real, &about) < 0)
        note(query, errno == EACCES ? "you cannot reach it, so it is judged by name alone"
                                    : "it does not exist, so it is judged by name alone");
    else if (S_ISDIR(about.st_mode) && out->question.access & PK_ACCESS_READ)
        note(query, "listing a folder is always allowed; ask about a file in it");
    if (out->eval_result.by_label)
        note(query, "it is the same file as one that the pattern names");
    if (starts_with(out->real, "/proc/"))
        note(query, "a process's mem and environ are judged as the operation process-memory");
    if (strcmp(out->real, out->target) == 0)
        free(take_ptr(out->real));
    return 0;
}

static int explain_file(struct query *query, const char *target)
{
    query->out.access = query->access ? query->access : "read";
    query->out.question.access = (__u8)(1 << index_of(query->out.access, access_words));
    if (query->out.question.access == PK_ACCESS_EXEC)
        query->out.question.access |= PK_ACCESS_READ;
    return explain_path(query, target);
}

static int explain_socket(struct query *query, const char *target)
{
    int r;

    query->out.access = "connect to";
    query->out.question.access = PK_ACCESS_CONNECT;
    r = explain_path(query, target);
    if (query->out.eval_result.verdict.rule_flags & PK_RULE_OWN_SERVERS)
        note(query, "a server that the session itself started is not covered");
    return r;
}

/* Returns whether egress.allow lists the name on that port. */
static int look_up(struct query *query, const char *name, uint16_t port)
{
    const struct policy_setting *setting = &query->setting;
    struct explanation *out = &query->out;
    struct dns_explanation found;
    const struct rule *rule;
    int r = dns_explain(&setting->compiled, query->audit, name, port, &found, &query->error);

    if (r < 0)
        return r;
    note(query, found.reason);
    /* The DNS logic picks the operation; the rule's exceptions then apply as to any other. */
    if ((rule = policy_rule(setting->policy, found.rule)))
        out->eval_result =
            evaluator_check_operation(query->evaluator, out->question.subject,
                                      (enum pk_operation)__builtin_ctz(rule->operations));
    return found.egress_listed;
}

static int explain_dns(struct query *query, const char *target)
{
    query->out.access = "look up";
    query->out.target = xstrdup(target);
    query->out.question.access = PK_ACCESS_PERFORM;
    return look_up(query, target, 0);
}

static bool is_resolver(const struct query *query, const union pk_address *address)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct pk_session session = {0};

    dns_find_resolvers(query->setting.context.seed, root, &session);
    return dns_has_resolver(&session, address);
}

static int explain_connect(struct query *query, const char *target)
{
    struct explanation *out = &query->out;
    const char *colon = strrchr(target, ':');
    bool by_name = colon && !looks_like_address(target) && !strstr(target, "://");
    AUTO_FREE char *name = by_name ? xmemdup(target, (size_t)(colon - target)) : NULL;
    bool local = name && strcasecmp(name, "localhost") == 0;
    /* The name is not resolved, so an address reserved for documentation stands in for it. */
    AUTO_FREE char *endpoint =
        by_name ? xasprintf("%s%s", local ? "127.0.0.1" : "192.0.2.1", colon) : xstrdup(target);
    struct range to;
    unsigned known;
    int named = 0;

    out->access = "connect to";
    out->target = xstrdup(target);
    out->question.access = PK_ACCESS_CONNECT | PK_ACCESS_PERFORM;
    if (endpoint_parse(endpoint, &to, &query->error) < 0) {
        error_prefix(&query->error, "bad address '%s'", target);
        return -EINVAL;
    }
    if (!to.port) {
        to.port = USUAL_PORT;
        note(query, "no port was given, so this is for 443");
    }
    if (by_name && !local) {
        if ((named = look_up(query, name, to.port)) < 0)
            return named;
        if (out->eval_result.verdict.outcome >= PK_WOULD_DENY)
            return 0;
        note(query, named ? "egress.allow lists it; rules for its address still apply"
                          : "the name was not looked up, so rules for its address may apply too");
    }
    known = named ? ADDRESS_NAMED : 0;
    if (!by_name && is_resolver(query, &to.address))
        known |= ADDRESS_RESOLVER;
    out->eval_result = evaluator_check_address(query->evaluator, out->question.subject, &to.address,
                                               to.port, known);
    if (to.port == PK_DNS_PORT && out->eval_result.verdict.outcome < PK_WOULD_DENY)
        note(query, "what is sent to port 53 is judged as DNS");
    else if (!by_name && out->eval_result.verdict.rank &&
             query->setting.policy->egress_names.count &&
             out->eval_result.verdict.rule == find_rule(query->setting.policy, "net.egress")->key)
        note(query, "it passes once it was the answer for a name in egress.allow");
    return 0;
}

static int explain_operation(struct query *query, const char *target)
{
    struct explanation *out = &query->out;
    const char *nearest = nearest_word(target, operation_words);
    int index = index_of(target, operation_words);

    if (index < 0)
        return error_set(&query->error, EINVAL, "there is no operation '%s'; %s '%s'", target,
                         nearest ? "the nearest is" : "one is", nearest ? nearest : "bpf");
    out->access = "perform";
    out->target = xstrdup(target);
    out->question.access = PK_ACCESS_PERFORM;
    out->eval_result =
        evaluator_check_operation(query->evaluator, out->question.subject, index + 1);
    return 0;
}

static const struct {
    const char *name;
    int (*explain)(struct query *query, const char *target);
} kinds[TARGET_KINDS] = {
    [TARGET_FILE] = {"file", explain_file},
    [TARGET_SOCKET] = {"socket", explain_socket},
    [TARGET_CONNECT] = {"connect", explain_connect},
    [TARGET_DNS] = {"dns", explain_dns},
    [TARGET_OPERATION] = {"operation", explain_operation},
};

static int answer(struct query *query, enum target_kind kind, const char *target)
{
    bool agent = query->role && strcmp(query->role, "agent") == 0;
    struct explanation *out = &query->out;
    int r = find_program(query);

    query->audit = query->mode ? strcmp(query->mode, "audit") == 0 : query->setting.policy->audit;
    query->evaluator = evaluator_new(&query->setting.compiled, query->audit);
    if (r == 0 && (kind <= TARGET_SOCKET || out->program))
        r = scan(query);
    if (r < 0)
        return r;
    out->kind = kinds[kind].name;
    out->question.subject =
        evaluator_subject(query->evaluator, out->program, agent ? PK_ROLE_AGENT : PK_ROLE_TOOL);
    return kinds[kind].explain(query, target);
}

static int run(const struct command *command, int argc, char **argv)
{
    CLEANUP(query_free) struct query in = {0};
    const struct cli_option options[] = {
        {"file", "PATH", "ask about a file", &in.targets[TARGET_FILE]},
        {"access", "read|write|delete|exec", "to that file (default: read)", &in.access},
        {"socket", "PATH", "ask about a unix socket, or @NAME", &in.targets[TARGET_SOCKET]},
        {"connect", "HOST:PORT", "ask about a destination", &in.targets[TARGET_CONNECT]},
        {"dns", "NAME", "ask about a look-up", &in.targets[TARGET_DNS]},
        {"operation", "NAME", "ask about an operation, such as bpf", &in.targets[TARGET_OPERATION]},
        {"policy", "FILE", "under this policy", &in.choice.file},
        {"profile", "NAME", "or this profile (default: default)", &in.choice.profile},
        {"mode", "enforce|audit", "in place of the policy's", &in.mode},
        {"program", "PATH", "as this program", &in.program},
        {"role", "agent|tool", "in this role (default: tool)", &in.role},
        {"agent", "NAME", "in a session of this profile's agent", &in.choice.agent},
        {"user", "NAME", "as this user (default: you)", &in.choice.user},
        {"state", "DIR", "the state folder that is guarded", &in.choice.state},
        {"json", NULL, "print one JSON object", .flag = &in.json},
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);
    enum target_kind kind = TARGET_FILE;
    const char *target = argv[first];
    int count = argc - first;

    for (int i = 0; i < TARGET_KINDS; i++) {
        if (in.targets[i]) {
            target = in.targets[kind = i];
            count++;
        }
    }
    if (count != 1 || !*target)
        return cli_misuse(command, "ask about one file, socket, address, name or operation");
    if (in.access && kind != TARGET_FILE)
        return cli_misuse(command, "--access goes with a file");
    if (policy_setting_load(&in.choice, &in.setting, &in.error) < 0 ||
        answer(&in, first < argc && !in.access ? kind_of(target) : kind, target) < 0)
        return cli_fail(&in.error, EXIT_PICKET_FAILED);
    explanation_print(&in.out, &in.setting, in.json);
    return 0;
}

COMMAND(policy_explain, "policy explain", "[OPTION...] PATH|HOST:PORT|NAME",
        "Say what a policy does about one access, and by which rule", run);
