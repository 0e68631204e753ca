/* The image, as the kernel relies on it. */
#include "tests/unit/policy/compiled.h"

#include <fnmatch.h>

#include "policy/compile/tree.h"

/* The node of a canonical absolute pattern. */
static uint64_t key_of(const char *pattern)
{
    CLEANUP(tree_free_p) struct pattern_tree *tree = xcalloc(1, sizeof(*tree));
    struct tree_node *node = tree_top(tree, pk_root_key(PK_ROOT_PATH));
    struct component part;
    struct builder builder;

    builder_init(&builder, ann.seed);
    while (pattern_next(&pattern, false, &part))
        node = tree_child(tree, &builder, node, &part);
    return node->key;
}

static const struct pk_guard *guard_below(const struct compiled *compiled, const char *pattern,
                                          enum pk_access access)
{
    const struct pk_entry *item =
        pk_find(compiled->tables.cells, pk_key(PK_KEY_BELOW, key_of(pattern), access));

    return item ? &pk_find(compiled->tables.cells, item->item)->guard : NULL;
}

TEST(nodes_have_exactly_their_flags)
{
    enum {
        DENY = PK_NODE_TO_GUARD | PK_NODE_TO_DENY | PK_NODE_SCANNED,
        PROGRAM = PK_NODE_TO_PROGRAM | PK_NODE_SCANNED,
        KEEP = PK_NODE_TO_DENY_WRITE | PK_NODE_TO_DENY_DELETE,
        DEEP = PK_NODE_DEEP | PK_NODE_OPEN_ENDED,
    };
    static const struct {
        const char *pattern;
        uint32_t flags;
    } nodes[] = {
        {"/w", PK_NODE_HAS_NAMES | DENY | KEEP | PK_NODE_TO_EXCEPT},
        {"/w/a", PK_NODE_HAS_DEEP | DENY | KEEP | PK_NODE_TO_EXCEPT},
        {"/w/a/**", DEEP | DENY | KEEP},
        {"/w/a/*.ok", PK_NODE_EXCEPTS | PK_NODE_TO_EXCEPT},
        {"/d/**/*.k", DENY | PK_NODE_TO_DENY_DELETE},
        {"**/r", PK_NODE_OPEN_ENDED | PK_NODE_ANYWHERE | PK_NODE_TO_GUARD},
        {"/p", PK_NODE_HAS_NAMES | PROGRAM},
        {"/p/tool", PK_NODE_PROGRAM | PROGRAM},
        {"/p/agent", PROGRAM},
    };
    COMPILED(compiled,
             "extends: none\nagent: {name: a, chain: [[/p/first], [/p/agent]], relaunch: yes}\n"
             "rules:\n"
             "- {id: w, file: /w/a, access: write, except: {paths: /w/a/*.ok, programs: /p/tool}}\n"
             "- {id: d, file: /d/**/*.k, access: [delete, exec]}\n"
             "- {id: r, file: '**/r/*', access: write, action: record}\n",
             &ann);

    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
        uint32_t flags = pk_node_flags(compiled.tables.cells, key_of(nodes[i].pattern));

        if (flags != nodes[i].flags)
            fail_msg("%s has %#x, not %#x", nodes[i].pattern, flags, nodes[i].flags);
    }
    const struct pk_entry *agent = pk_find(compiled.tables.cells, key_of("/p/agent"));

    assert_int_equal(agent->node.stage, 2);
    assert_int_equal(agent->words[1] | agent->words[2], 0);
    assert_int_equal(pk_features(compiled.tables.cells),
                     PK_FEATURE_EXEC_RULES | PK_FEATURE_AGENT | PK_FEATURE_RELAUNCH);
}

TEST(the_guard_below_is_the_one_with_fewest_exceptions)
{
    COMPILED(compiled,
             "extends: none\nrules:\n"
             "- {id: a, file: /x/a, severity: critical, except: {programs: /p}}\n"
             "- {id: b, file: /x/b, severity: low}\n"
             "- {id: c, file: /x/c, access: write, action: alert}\n",
             &ann);

    assert_true(guard_below(&compiled, "/x", PK_ACCESS_READ)->rule == pk_rule_key("b"));
    assert_true(guard_below(&compiled, "/x/a", PK_ACCESS_READ)->rule == pk_rule_key("a"));
    assert_null(guard_below(&compiled, "/x", PK_ACCESS_WRITE));
}

TEST(a_secret_is_known_by_its_id_or_technique)
{
    COMPILED(
        compiled,
        "extends: none\nrules:\n- {id: cred.a, file: /a}\n- {id: b, file: /b, attack: t1552.001}\n"
        "- {id: c, file: /c, attack: T1005}\n- {id: cred.d, file: /d, access: write}\n",
        &ann);

    assert_true(guard_below(&compiled, "/a", PK_ACCESS_READ)->flags & PK_RULE_SECRET);
    assert_true(guard_below(&compiled, "/b", PK_ACCESS_READ)->flags & PK_RULE_SECRET);
    assert_false(guard_below(&compiled, "/c", PK_ACCESS_READ)->flags & PK_RULE_SECRET);
    assert_false(guard_below(&compiled, "/d", PK_ACCESS_WRITE)->flags & PK_RULE_SECRET);
}

TEST(picket_s_own_files_come_from_the_context)
{
    struct policy_context context = {.own_files = (char *[]){"/opt/pic*et", "/dev/stdout", NULL},
                                     .own_secrets = (char *[]){"/state", NULL}};
    COMPILED(compiled, "none", &context);
    const struct pk_guard *log =
        &pk_find(compiled.tables.cells, compiled.tables.own_file_guard)->guard;

    assert_string_equal(on_path(&compiled, "/opt/pic*et", PK_ACCESS_DELETE, NULL, PK_ROLE_AGENT),
                        "deny tamper.files");
    assert_string_equal(on_path(&compiled, "/opt/picket", PK_ACCESS_DELETE, NULL, PK_ROLE_AGENT),
                        "allow");
    assert_string_equal(on_read(&compiled, "/opt/pic*et"), "allow");
    assert_string_equal(on_read(&compiled, "/state/journal/1"), "deny tamper.state");
    assert_string_equal(
        on_path(&compiled, "/state/control.sock", PK_ACCESS_CONNECT, NULL, PK_ROLE_TOOL), "allow");
    assert_true(log->rule == pk_rule_key("tamper.files"));
    assert_int_equal(log->access, PK_ACCESS_WRITE | PK_ACCESS_DELETE);
}

/* `item` is a format that takes its number twice. */
static char *repeated(const char *start, const char *item, int count, const char *end)
{
    struct buf text = {0};

    buf_puts(&text, start);
    for (int i = 1; i <= count; i++)
        buf_printf(&text, item, i, i);
    buf_puts(&text, end);
    return buf_string(&text);
}

TEST(ten_thousand_rules_all_hold)
{
    AUTO_FREE char *text = repeated("rules:\n", "- {id: r%d, file: /srv/%d/key}\n", 10000, "");
    COMPILED(compiled, text, &ann);

    for (int i = 1; i <= 10000; i++) {
        AUTO_FREE char *path = xasprintf("/srv/%d/key", i);
        AUTO_FREE char *wanted = xasprintf("deny r%d", i);

        assert_string_equal(on_read(&compiled, path), wanted);
    }
    assert_string_equal(on_read(&compiled, "/srv/0/key"), "allow");
}

TEST(what_the_kernel_could_not_follow_is_refused)
{
    static const struct {
        const char *start, *item;
        int count;
        const char *end, *cause;
    } cases[] = {
        {"rules:\n", "- {id: r%d, file: /a}\n", 17, "", "more than 16 rules"},
        {"rules: [{id: t, file: [", "/a/*%0*d, ", 65, "]}]", "more than 64 different lengths"},
        {"rules: [{id: t, file: '", "/**/a", 20, "'}]", "too many patterns or rules overlap"},
        {"rules: [{id: t, connect: [", "128.0.0.0/%d, ", 17, "]}]", "too many ranges"},
        {"rules: [{id: t, file: '/", "{a,b}", 30, "'}]", "limit of 20000 patterns"},
        {"rules: [{id: t, file: [", "/%d, ", 20001, "]}]", "limit of 20000 patterns"},
        {"rules:\n", "- {id: r%d, file: /%d}\n", 12001, "", "limit of 12000 rules"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text =
            repeated(cases[i].start, cases[i].item, cases[i].count, cases[i].end);

        assert_refused(text, cases[i].cause);
    }
}

static bool reference_matches(const char *const *pattern, const char *const *path)
{
    if (!*pattern)
        return !*path;
    if (strcmp(*pattern, "**") == 0)
        return reference_matches(pattern + 1, path) ||
               (*path && reference_matches(pattern, path + 1));
    return *path && fnmatch(*pattern, *path, 0) == 0 && reference_matches(pattern + 1, path + 1);
}

/* Picks up to four of the words, and gives their number. */
static size_t pick_path(unsigned *seed, const char *const *words, size_t word_count,
                        const char **picked, struct buf *text)
{
    size_t count = 1 + (size_t)rand_r(seed) % 4;

    for (size_t i = 0; i < count; i++)
        buf_printf(text, "/%s", picked[i] = words[(size_t)rand_r(seed) % word_count]);
    return count;
}

TEST(random_patterns_agree_with_fnmatch)
{
    static const char *const parts[] = {"a", "ab", "b", "*", "a*", "*b", "a*a", "**"};
    static const char *const names[] = {"a", "b", "ab", "aa", "aba", "c"};
    unsigned seed = 1, matched = 0;

    for (int round = 0; round < 300; round++) {
        const char *pattern[6] = {0};
        AUTO_BUF struct buf written = {0};
        size_t count = pick_path(&seed, parts, ARRAY_SIZE(parts), pattern, &written);
        AUTO_FREE char *text = xasprintf(ONE_RULE("file: '%s'"), buf_string(&written));
        COMPILED(compiled, text, &ann);

        if (!strchr(strrchr(written.data, '/'), '*'))
            pattern[count] = "**";
        for (int i = 0; i < 100; i++) {
            const char *path[5] = {0};
            AUTO_BUF struct buf spelled = {0};

            pick_path(&seed, names, ARRAY_SIZE(names), path, &spelled);
            bool wanted = reference_matches(pattern, path);

            if (strcmp(on_read(&compiled, buf_string(&spelled)), wanted ? "deny t" : "allow") != 0)
                fail_msg("%s on %s", written.data, spelled.data);
            matched += wanted;
        }
    }
    assert_in_range(matched, 1000, 29000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_have_exactly_their_flags),
        cmocka_unit_test(the_guard_below_is_the_one_with_fewest_exceptions),
        cmocka_unit_test(a_secret_is_known_by_its_id_or_technique),
        cmocka_unit_test(picket_s_own_files_come_from_the_context),
        cmocka_unit_test(ten_thousand_rules_all_hold),
        cmocka_unit_test(what_the_kernel_could_not_follow_is_refused),
        cmocka_unit_test(random_patterns_agree_with_fnmatch),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
