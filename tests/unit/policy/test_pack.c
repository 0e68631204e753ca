#include "tests/unit/policy/compiled.h"

#include "policy/compile/tree.h"
#include "policy/pack.h"
#include "policy/parse/digest.h"
#include "policy/shipped.h"

/* Sets every member that a policy has. */
static const char everything[] =
    "extends: none\nmode: audit\nrecord_attempts: true\n"
    "agent: {name: a, commands: [a], packages: [p], chain: [/bin/a], relaunch: true,\n"
    "        relaunch_with: [-x]}\n"
    "dns: {default: deny, allow: ['*.example.test'], deny: [bad.example.test]}\n"
    "egress: {default: deny, allow: ['www.example.test:443', 10.0.0.0/8], min_ttl: 7}\n"
    "rules:\n"
    "- {id: t, file: ['~/s', '**/*.k'], access: [read, exec], socket: ['@a/b'], title: T,\n"
    "   connect: ['[fd00::1]:22'], operation: bpf, attack: T1552.001, severity: critical,\n"
    "   best_effort: true, grantable: false, quiet_for: [{programs: /bin/q, arguments: -v}],\n"
    "   except: {programs: /bin/e, paths: '~/s/ok', addresses: 10.0.0.1, ports: 80, agents: a,\n"
    "            roles: agent, own_servers: true}}\n"
    "- {id: u, file: /u, quiet: true}\n";

static struct unpacker reader_of(const struct buf *packed, size_t size)
{
    return (struct unpacker){.rest = {packed->data, size}};
}

static void assert_same_nodes(const struct pattern_tree *sent, const struct pattern_tree *got)
{
    const struct table_entry *entry;

    assert_int_equal(got->nodes.count, sent->nodes.count);
    assert_int_equal(got->has_own_search, sent->has_own_search);
    for (size_t at = 0; (entry = table_next(&sent->nodes, &at));) {
        const struct tree_node *node = entry->value, *copy = tree_find(got, entry->key);

        assert_non_null(copy);
        assert_int_equal(copy->flags, node->flags);
        assert_int_equal(copy->deep != NULL, node->deep != NULL);
        assert_int_equal(copy->wildcard_count, node->wildcard_count);
        assert_int_equal(copy->name_count, node->name_count);
        for (size_t i = 0; i < node->name_count; i++)
            assert_string_equal(copy->names[i]->name, node->names[i]->name);
        assert_int_equal(copy->guard_count, node->guard_count);
        for (size_t i = 0; i < node->guard_count; i++) {
            assert_int_equal(copy->guards[i].guard.rule, node->guards[i].guard.rule);
            assert_int_equal(copy->guards[i].guard.access, node->guards[i].guard.access);
        }
    }
}

static void assert_same_cells(const struct compiled_policy *sent, const struct compiled_policy *got)
{
    assert_int_equal(got->count, sent->count);
    assert_memory_equal(got->cells, sent->cells, sent->count * sizeof(*sent->cells));
    assert_int_equal(got->own_file_guard, sent->own_file_guard);
}

static void assert_round_trip(const char *text)
{
    COMPILED(sent, text, &ann);
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(compiled_policy_free) struct compiled_policy unpacked = {0};
    CLEANUP(compiled_policy_free) struct compiled_policy recompiled = {0};
    AUTO_BUF struct buf packed = {0};
    struct unpacker in;

    policy_pack(&packed, sent.policy);
    compiled_policy_pack(&packed, &sent.tables);
    in = reader_of(&packed, packed.size);
    policy = policy_unpack(&in);
    compiled_policy_unpack(&in, &unpacked);
    assert_true(unpack_done(&in));

    assert_string_equal(policy->hash, sent.policy->hash);
    policy_digest(policy);
    assert_string_equal(policy->hash, sent.policy->hash);
    assert_int_equal(policy->sources.count, sent.policy->sources.count);
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &sent.policy->rules[i];

        assert_ptr_equal(policy_rule(policy, rule->key), &policy->rules[i]);
        assert_ptr_equal(policy_rule(policy, rule->quiet_key), &policy->rules[i]);
        assert_string_equal(policy->rules[i].source, rule->source);
        assert_int_equal(policy->rules[i].line, rule->line);
    }
    assert_int_equal(policy_compile(policy, &ann, &recompiled, NULL), 0);
    assert_same_cells(&sent.tables, &recompiled);
    assert_same_cells(&sent.tables, &unpacked);
    assert_same_nodes(sent.tables.tree, unpacked.tree);
}

TEST(a_policy_means_the_same_after_packing)
{
    assert_round_trip(everything);
    for (const struct shipped_file *file = shipped_files; file->name; file++) {
        if (file->profile)
            assert_round_trip(file->name);
    }
}

/* Each try reads up to the cut, so the step grows with the size. */
static size_t next_cut(size_t size, size_t whole)
{
    return size < 256 || whole - size < 512 ? size + 1 : size + 251;
}

TEST(a_message_that_is_cut_short_is_refused)
{
    COMPILED(sent, everything, &ann);
    AUTO_BUF struct buf policy = {0};
    AUTO_BUF struct buf compiled = {0};

    policy_pack(&policy, sent.policy);
    for (size_t size = 0; size < policy.size; size = next_cut(size, policy.size)) {
        struct unpacker in = reader_of(&policy, size);

        assert_null(policy_unpack(&in));
        assert_true(in.failed);
    }
    compiled_policy_pack(&compiled, &sent.tables);
    for (size_t size = 0; size < compiled.size; size = next_cut(size, compiled.size)) {
        struct unpacker in = reader_of(&compiled, size);
        CLEANUP(compiled_policy_free) struct compiled_policy got = {0};

        compiled_policy_unpack(&in, &got);
        assert_true(in.failed);
    }
}

static bool is_accepted(const struct compiled *sent)
{
    CLEANUP(compiled_policy_free) struct compiled_policy got = {0};
    AUTO_BUF struct buf packed = {0};
    struct unpacker in;

    policy_pack(&packed, sent->policy);
    compiled_policy_pack(&packed, &sent->tables);
    in = reader_of(&packed, packed.size);
    policy_free(policy_unpack(&in));
    compiled_policy_unpack(&in, &got);
    return unpack_done(&in);
}

#define ASSERT_REFUSED_WITH(sent, member, value)                                                   \
    do {                                                                                           \
        __auto_type before = (member);                                                             \
                                                                                                   \
        (member) = (value);                                                                        \
        assert_false(is_accepted(sent));                                                           \
        (member) = before;                                                                         \
    } while (0)

TEST(values_that_would_mislead_the_reader_are_refused)
{
    COMPILED(sent, everything, &ann);
    struct rule *rule = find_rule(sent.policy, "t");
    struct tree_node *root = tree_find(sent.tables.tree, pk_root_key(PK_ROOT_PATH));
    struct tree_node *child = root->names[0];
    struct pk_header *header = &sent.tables.cells[0].header;
    struct pk_entry *top = (struct pk_entry *)pk_find(sent.tables.cells, root->key);
    struct pk_entry *guard =
        (struct pk_entry *)pk_find(sent.tables.cells, sent.tables.own_file_guard);

    assert_true(is_accepted(&sent));
    ASSERT_REFUSED_WITH(&sent, rule->action, PK_ACTION_DENY + 1);
    ASSERT_REFUSED_WITH(&sent, rule->severity, 0);
    ASSERT_REFUSED_WITH(&sent, rule->severity, RULE_SEVERITY_MAX + 1);
    ASSERT_REFUSED_WITH(&sent, rule->operations, 1U << PK_OP_COUNT);
    ASSERT_REFUSED_WITH(&sent, rule->id, NULL);
    ASSERT_REFUSED_WITH(&sent, rule->id, "U");
    ASSERT_REFUSED_WITH(&sent, rule->source, "elsewhere");
    ASSERT_REFUSED_WITH(&sent, rule->files.items[0].written, 100);
    ASSERT_REFUSED_WITH(&sent, rule->connects.items[0].bits, 129);
    ASSERT_REFUSED_WITH(&sent, sent.policy->hash[3], '"');

    ASSERT_REFUSED_WITH(&sent, header->mask, header->mask - 1);
    ASSERT_REFUSED_WITH(&sent, header->mask, header->mask / 2);
    ASSERT_REFUSED_WITH(&sent, header->mask, UINT32_MAX);
    ASSERT_REFUSED_WITH(&sent, guard->guard.action, PK_ACTION_DENY + 1);
    ASSERT_REFUSED_WITH(&sent, sent.tables.own_file_guard, 1);
    ASSERT_REFUSED_WITH(&sent, top->node.guards, 1);
    ASSERT_REFUSED_WITH(&sent, top->node.guards, UINT16_MAX);
    ASSERT_REFUSED_WITH(&sent, top->node.stage, CHAIN_STEPS_MAX + 1);
    ASSERT_REFUSED_WITH(&sent, child->parent, child);
    ASSERT_REFUSED_WITH(&sent, child->key, root->key);
    ASSERT_REFUSED_WITH(&sent, child->name, NULL);
}

TEST(a_policy_that_claims_other_sources_is_noticed)
{
    struct policy_source files[] = {{"/a.yaml", {"extends: ./b.yaml", 17, 0}},
                                    {"/b.yaml", {"mode: audit", 11, 0}},
                                    {"/b.yaml", {"version: 1 ", 11, 0}}};
    struct policy_sources sent = {files, ARRAY_SIZE(files)};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    COMPILED(shipped, "default", &ann);

    assert_int_equal(policy_load_sources(&sent, &policy, NULL), 0);
    assert_true(policy_is_from(policy, &sent));
    assert_false(policy_is_from(shipped.policy, &sent));
    assert_false(policy_is_from(policy, &(struct policy_sources){files, 1}));
    assert_false(policy_is_from(
        policy, &(struct policy_sources){(__typeof__(files)){files[1], files[0]}, 2}));
    /* The worker never read the second file of that name. */
    memcpy(policy->sources.items[1].text.data, files[2].text.data, files[2].text.size);
    assert_false(policy_is_from(policy, &sent));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_policy_means_the_same_after_packing),
        cmocka_unit_test(a_message_that_is_cut_short_is_refused),
        cmocka_unit_test(values_that_would_mislead_the_reader_are_refused),
        cmocka_unit_test(a_policy_that_claims_other_sources_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
