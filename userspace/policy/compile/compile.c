#include "policy/compile/compile.h"

#include "base/mem.h"
#include "base/paths.h"
#include "policy/address.h"
#include "policy/compile/dns.h"
#include "policy/compile/sample.h"
#include "policy/compile/tree.h"
#include "policy/launchers.h"
#include "policy/variables.h"

/* What pk_node.shapes can count. */
#define RANGE_SHAPES_MAX UINT8_MAX

struct compiler {
    const struct policy_context *context;
    const struct policy *agent; /* the policy that describes the session's agent, if any does */
    struct builder builder;
    struct pattern_tree *tree;
    unsigned excepting_rules;
    struct error *error;

    /* What the nodes now being added are for. */
    const struct rule *rule;
    struct pk_guard guard;
    uint64_t rule_bit;
    uint8_t stage;
    struct pattern pattern; /* borrowed; its text is null for an operation */
};

/* Marks the last node of the pattern or range that is being added. */
typedef int node_marker(struct compiler *compiler, struct tree_node *node);

static void compiler_free(struct compiler *compiler)
{
    free(compiler->builder.cells);
    tree_free(compiler->tree);
}

static void mark_ancestors(struct tree_node *node, uint32_t flags)
{
    for (; node; node = node->parent)
        node->flags |= flags;
}

/* Whether a scan should look inside the folders that the current pattern covers. */
static bool is_worth_listing(const struct compiler *compiler)
{
    const char *text = compiler->pattern.text;

    if (!text || compiler->guard.action < PK_ACTION_ALERT ||
        starts_with(text, VARIABLE_OWN_FILES) || starts_with(text, VARIABLE_OWN_STATE))
        return false;
    /* Packaged systemd units are hundreds of files, and each launch would label them all. */
    return !compiler->rule->shipped || compiler->rule->access != PK_ACCESS_WRITE ||
           !starts_with(text, "/usr/");
}

/*
 * Keeps the strictest guard below the node. A tie goes by key, so the order of rules is irrelevant.
 */
static void keep_strictest_below(struct tree_node *node, uint64_t key, const struct pk_guard *guard)
{
    unsigned rank = !(guard->flags & PK_RULE_PROGRAMS) << 12 | !guard->except_roles << 11 |
                    !!(guard->flags & PK_RULE_NO_GRANTS) << 10 |
                    !!(guard->flags & PK_RULE_ROOT_GRANTS) << 9 |
                    !(guard->flags & PK_RULE_QUIET) << 8 | guard->severity;

    for (size_t bit = 0; bit < ARRAY_SIZE(node->below); bit++) {
        unsigned held = node->below[bit].rank;

        if (guard->access & 1U << bit &&
            (rank > held || (rank == held && key > node->below[bit].guard))) {
            node->below[bit].guard = key;
            node->below[bit].rank = rank;
        }
    }
}

static void mark_ancestors_of_guard(struct compiler *compiler, struct tree_node *end, uint64_t key)
{
    const struct pk_guard *guard = &compiler->guard;
    uint8_t denied = guard->action == PK_ACTION_DENY ? guard->access : 0;
    const struct tree_node *entry = end->kind == COMPONENT_DEEP ? end->parent : end;
    bool searched = is_worth_listing(compiler);

    mark_ancestors(end, PK_NODE_TO_GUARD | (denied ? PK_NODE_TO_DENY : 0) |
                            (denied & PK_ACCESS_WRITE ? PK_NODE_TO_DENY_WRITE : 0) |
                            (denied & PK_ACCESS_DELETE ? PK_NODE_TO_DENY_DELETE : 0));
    for (struct tree_node *node = end; node; node = node->parent) {
        node->searched |= searched;
        node->denied |= denied;
        node->guarding |= compiler->rule_bit;
        if (denied)
            keep_strictest_below(node, key, guard);
    }
    if (end->kind == COMPONENT_DEEP)
        end->denied_entries |= denied;
    if (entry->parent)
        entry->parent->denied_entries |= denied;
    compiler->tree->has_own_search |= denied && end->anywhere && !compiler->rule->shipped;
}

static int mark_guard(struct compiler *compiler, struct tree_node *node)
{
    uint64_t key = pk_key(PK_KEY_GUARD, node->key, compiler->guard.rule);

    mark_ancestors_of_guard(compiler, node, key);
    for (size_t i = 0; i < node->guard_count; i++) {
        if (node->guards[i].key == key) {
            node->guards[i].guard.access |= compiler->guard.access;
            return 0;
        }
    }
    if (node->guard_count == PK_SET_MAX)
        return place_error(compiler->error, compiler->pattern.place,
                           "more than %d rules name the same thing; merge some", PK_SET_MAX);
    *ARRAY_PUSH(node->guards, node->guard_count) = (struct tree_guard){
        key, compiler->guard,
        compiler->pattern.text ? xmemdup(compiler->pattern.text, (size_t)compiler->pattern.written)
                               : NULL,
        compiler->pattern.place};
    return 0;
}

static int mark_exception(struct compiler *compiler, struct tree_node *end)
{
    builder_entry(&compiler->builder, pk_key(PK_KEY_EXCEPT, end->key, compiler->guard.rule));
    end->flags |= PK_NODE_EXCEPTS;
    mark_ancestors(end, PK_NODE_TO_EXCEPT);
    for (struct tree_node *node = end; node; node = node->parent)
        node->excepting |= compiler->rule_bit;
    return 0;
}

static int mark_program(struct compiler *compiler, struct tree_node *node)
{
    uint64_t argument = compiler->pattern.argument ? pk_text_hash(compiler->pattern.argument) : 0;
    struct tree_node *end =
        argument ? tree_top(compiler->tree, pk_key(PK_KEY_ARGUMENT, node->key, argument)) : node;
    size_t before = compiler->builder.count;

    builder_entry(&compiler->builder, pk_key(PK_KEY_PROGRAM, end->key, compiler->guard.rule));
    if (compiler->builder.count > before)
        node->program_meaning += compiler->guard.rule ^ argument;
    node->flags |= PK_NODE_PROGRAM;
    end->flags |= PK_NODE_PROGRAM;
    mark_ancestors(node, PK_NODE_TO_PROGRAM);
    return 0;
}

static int mark_stage(struct compiler *compiler, struct tree_node *node)
{
    if (node->stage && node->stage != compiler->stage)
        return place_error(compiler->error, compiler->pattern.place,
                           "'%.200s' is in two steps of the chain; for an agent that starts itself "
                           "again, use 'relaunch: true'",
                           compiler->pattern.text);
    node->stage = compiler->stage;
    mark_ancestors(node, PK_NODE_TO_PROGRAM);
    return 0;
}

static int mark_launcher(struct compiler *compiler, struct tree_node *node)
{
    (void)compiler;
    node->flags |= PK_NODE_LAUNCHER;
    return 0;
}

static int mark_allowed(struct compiler *compiler, struct tree_node *node)
{
    (void)compiler;
    node->flags |= PK_NODE_ALLOWED;
    return 0;
}

/*
 * Adds the nodes of a literal path, in which `*` is no wildcard. Returns null if a name in it is
 * too long for any file.
 */
static struct tree_node *add_start(struct compiler *compiler, const char *path)
{
    struct tree_node *node = tree_top(compiler->tree, pk_root_key(PK_ROOT_PATH));

    for (struct text name; path_next(&path, &name);) {
        struct component part = {.size = name.size};

        if (name.size > PK_NAME_MAX)
            return NULL;
        memcpy(part.bytes, name.data, name.size);
        if (context_has_every_home(compiler->context) && strcmp(part.bytes, VARIABLE_ANY_NAME) == 0)
            part = (struct component){.kind = COMPONENT_WILDCARD};
        node = tree_child(compiler->tree, &compiler->builder, node, &part);
    }
    return node;
}

/* Adds the nodes of compiler->pattern.text below `node`, which stands for the pattern's start. */
static int add_pattern(struct compiler *compiler, struct tree_node *node, node_marker *mark)
{
    bool abstract = *compiler->pattern.text == '@';
    const char *at =
        compiler->pattern.text + (abstract ? 1 : pattern_start(compiler->pattern.text).size);
    struct component part;

    if (abstract)
        node = tree_top(compiler->tree, pk_root_key(PK_ROOT_ABSTRACT));
    while (pattern_next(&at, abstract, &part)) {
        node = tree_child(compiler->tree, &compiler->builder, node, &part);
        if (node->parent->shape_count > PK_SHAPES_MAX)
            return place_error(compiler->error, compiler->pattern.place,
                               "one folder has wildcards of more than %d different lengths, with "
                               "'%.200s'; merge some",
                               PK_SHAPES_MAX, compiler->pattern.text);
    }
    if (compiler->tree->nodes.count > TREE_NODES_MAX)
        return place_error(compiler->error, compiler->pattern.place,
                           "the patterns are past the limit of %d distinct components",
                           TREE_NODES_MAX);
    return mark(compiler, node);
}

/* Finds the nodes that a pattern's `~` or variable stands for, and returns their number. */
static size_t add_starts(struct compiler *compiler, struct tree_node ***nodes)
{
    CLEANUP(strings_free) struct strings paths = {0};

    variable_expand_start(compiler->pattern.text, compiler->context, &paths);
    *nodes = xreallocarray(*nodes, paths.count, sizeof(struct tree_node *));
    for (size_t i = 0; i < paths.count; i++)
        (*nodes)[i] = add_start(compiler, paths.items[i]);
    return paths.count;
}

static int add_patterns(struct compiler *compiler, const struct patterns *patterns,
                        node_marker *mark)
{
    AUTO_FREE struct tree_node **starts = NULL;
    size_t count = 0;
    int r = 0;

    for (size_t i = 0; r == 0 && i < patterns->count; i++) {
        const struct pattern *pattern = &patterns->items[i];

        compiler->pattern = *pattern;
        if (i == 0 || !variable_same_start(pattern[-1].text, pattern->text))
            count = add_starts(compiler, &starts);
        for (size_t k = 0; r == 0 && k < count; k++)
            r = starts[k] ? add_pattern(compiler, starts[k], mark) : 0;
    }
    return r;
}

static int add_ranges(struct compiler *compiler, const struct ranges *ranges, node_marker *mark)
{
    const uint64_t *seed = compiler->context->seed;
    struct pk_hasher hasher = {.seed = {seed[0], seed[1]}};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ranges->count; i++) {
        struct tree_node *root = tree_top(compiler->tree, pk_root_key(PK_ROOT_ADDRESS));
        const struct range *range = &ranges->items[i];
        uint64_t key = pk_range_key(&hasher, &range->address, range->bits, range->port);
        AUTO_BUF struct buf text = {0};

        tree_add_shape(root, range->bits, range->port != 0);
        if (root->shape_count > RANGE_SHAPES_MAX)
            return place_error(compiler->error, range->place,
                               "the ranges have more than %d different lengths", RANGE_SHAPES_MAX);
        range_format(range, &text);
        compiler->pattern =
            (struct pattern){buf_string(&text), (int)text.size, .place = range->place};
        r = mark(compiler, tree_top(compiler->tree, key));
        compiler->pattern.text = NULL;
    }
    return r;
}

static int add_operations(struct compiler *compiler, const struct rule *rule)
{
    int r = 0;

    compiler->pattern = (struct pattern){.place = rule_place(rule)};
    for (unsigned op = 0; r == 0 && op < PK_OP_COUNT; op++) {
        if (rule->operations & 1U << op)
            r = mark_guard(compiler, tree_top(compiler->tree, pk_key(PK_KEY_OPERATION, op, 0)));
    }
    return r;
}

/* Adds all that the rule names and excepts, under compiler->guard. */
static int add_guards(struct compiler *compiler, const struct rule *rule)
{
    const struct exceptions *except = &rule->except;
    int r;

    if ((r = add_patterns(compiler, &rule->files, mark_guard)) < 0)
        return r;
    compiler->guard.access = PK_ACCESS_CONNECT;
    if ((r = add_patterns(compiler, &rule->sockets, mark_guard)) < 0 ||
        (r = add_ranges(compiler, &rule->connects, mark_guard)) < 0)
        return r;
    compiler->guard.access = PK_ACCESS_PERFORM;
    if ((r = add_operations(compiler, rule)) < 0 ||
        (r = add_patterns(compiler, &except->paths, mark_exception)) < 0 ||
        (r = add_ranges(compiler, &except->addresses, mark_exception)) < 0 ||
        (r = add_ranges(compiler, &except->ports, mark_exception)) < 0)
        return r;
    return add_patterns(compiler, &except->programs, mark_program);
}

static int add_rule(struct compiler *compiler, const struct rule *rule)
{
    int r;

    if (rule->files.count && rule->access & PK_ACCESS_EXEC)
        compiler->builder.header.features |= PK_FEATURE_EXEC_RULES;
    compiler->rule = rule;
    compiler->rule_bit = rule->except.paths.count ? 1ULL << compiler->excepting_rules++ % 64 : 0;
    compiler->guard = rule_guard(rule, compiler->agent->agent);
    if (rule->quiet_for.count && !rule->quiet && rule->action >= PK_ACTION_ALERT) {
        /* The rule excepts those programs, and a quiet copy of it under a second key does not. */
        compiler->guard.flags |= PK_RULE_PROGRAMS;
        if ((r = add_patterns(compiler, &rule->quiet_for, mark_program)) < 0 ||
            (r = add_guards(compiler, rule)) < 0)
            return r;
        compiler->guard = rule_guard(rule, compiler->agent->agent);
        compiler->guard.rule = rule->quiet_key;
        compiler->guard.flags |= PK_RULE_QUIET | PK_RULE_PROBE;
    }
    return add_guards(compiler, rule);
}

/* Only a name's first word counts, so `cursor-agent` is found as `cursor`. */
static void add_agent_word(struct compiler *compiler, const char *name)
{
    AUTO_FREE char *word = xstrdup(name);
    char *end = word;

    while (pk_is_word_byte((__u8)*end))
        end++;
    *end = '\0';
    builder_entry(&compiler->builder, pk_key(PK_KEY_AGENT_WORD, pk_text_hash(word), 0));
}

static int add_launchers(struct compiler *compiler)
{
    const struct strings *commands = &compiler->agent->chain.commands;
    int r = 0;

    add_agent_word(compiler, compiler->agent->agent);
    for (size_t i = 0; i < commands->count; i++)
        add_agent_word(compiler, commands->items[i]);
    for (const char *const *name = launcher_names; r == 0 && *name; name++) {
        AUTO_FREE char *pattern = path_join("**", *name);

        compiler->pattern.text = pattern;
        r = add_pattern(compiler, add_start(compiler, "/"), mark_launcher);
        compiler->pattern.text = NULL;
    }
    return r;
}

static int add_agent(struct compiler *compiler)
{
    const struct launch_chain *chain = &compiler->agent->chain;
    int r = 0;

    compiler->builder.header.features |=
        PK_FEATURE_AGENT | (chain->relaunch ? PK_FEATURE_RELAUNCH : 0);
    for (uint8_t step = 0; r == 0 && step < CHAIN_STEPS_MAX; step++) {
        compiler->stage = step + 1;
        r = add_patterns(compiler, &chain->steps[step], mark_stage);
    }
    for (size_t i = 0; i < chain->relaunch_with.count; i++)
        builder_entry(&compiler->builder,
                      pk_key(PK_KEY_RELAUNCH, pk_text_hash(chain->relaunch_with.items[i]), 0));
    return r < 0 ? r : add_launchers(compiler);
}

/* No pattern names a session's log, so its guard goes on a node that nothing matches. */
static uint64_t add_own_file_guard(struct compiler *compiler, const struct policy *policy)
{
    const struct rule *rule = find_rule(policy, "tamper.files");
    struct tree_node *node;

    if (!rule || rule->action == PK_ACTION_OFF)
        return 0;
    node = tree_top(compiler->tree, pk_key(PK_KEY_OPERATION, PK_OP_NONE, 0));
    compiler->rule = rule;
    compiler->guard = rule_guard(rule, compiler->agent->agent);
    compiler->pattern.text = VARIABLE_OWN_FILES;
    compiler->pattern.written = (int)strlen(VARIABLE_OWN_FILES);
    mark_guard(compiler, node);
    return node->guards[0].key;
}

static int add_policy(struct compiler *compiler, const struct policy *policy)
{
    int r = 0;

    compiler->builder.header.features = (policy->dns_default_deny ? PK_FEATURE_DNS_DENY : 0) |
                                        (policy->egress_default_deny ? PK_FEATURE_EGRESS_DENY : 0) |
                                        (policy->record_attempts ? PK_FEATURE_ATTEMPTS : 0);
    compiler->builder.header.min_ttl = policy->min_ttl;
    dns_compile_names(policy, &compiler->builder);
    tree_top(compiler->tree, pk_root_key(PK_ROOT_PATH));
    for (size_t i = 0; r == 0 && i < policy->rule_count; i++) {
        if (policy->rules[i].action != PK_ACTION_OFF)
            r = add_rule(compiler, &policy->rules[i]);
    }
    if (r == 0 && compiler->agent->agent)
        r = add_agent(compiler);
    return r < 0 ? r : add_ranges(compiler, &policy->egress_ranges, mark_allowed);
}

int policy_compile(const struct policy *policy, const struct policy_context *context,
                   struct compiled_policy *out, struct error *error)
{
    CLEANUP(compiler_free) struct compiler compiler = {.context = context, .error = error};
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    int r;

    compiler.agent = context->agent_of && context->agent_of->agent ? context->agent_of : policy;
    builder_init(&compiler.builder, context->seed);
    compiler.tree = xcalloc(1, sizeof(*compiler.tree));
    if ((r = add_policy(&compiler, policy)) < 0)
        return r;
    compiled.own_file_guard = add_own_file_guard(&compiler, policy);
    tree_emit(compiler.tree, &compiler.builder);
    if ((r = builder_finish(&compiler.builder, &compiled, error)) < 0)
        return r;
    if (policy->sources.count &&
        (r = sample_check_overlap(policy, context, compiled.cells, error)) < 0)
        return r;
    *out = compiled;
    out->cells = take_ptr(compiled.cells);
    out->tree = take_ptr(compiler.tree);
    return 0;
}
