/* Scans of a made-up root folder. */
#include "tests/unit/policy/compiled.h"

#include <fcntl.h>
#include <ftw.h>

#include "base/io.h"
#include "policy/compile/tree.h"

#define HOME "/home/ann/"

struct decoys {
    char path[32];
    int root;
    struct scan_find *finds; /* `real` is owned, and `path` is null */
    size_t count;
    struct scan_report report;
    int answer;
};

#define WORLD_TEST(name) static void name(void **state)
#define world ((struct decoys *)*state)

static int make_world(void **state)
{
    *state = xcalloc(1, sizeof(struct decoys));
    strcpy(world->path, "/tmp/picket-scan-XXXXXX");
    world->root = mkdtemp(world->path) ? open(world->path, O_PATH | O_CLOEXEC) : -1;
    return world->root < 0;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *walk)
{
    (void)about, (void)type, (void)walk;
    return remove(path);
}

static int remove_world(void **state)
{
    int r = nftw(world->path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

    for (size_t i = 0; i < world->count; i++)
        free((char *)world->finds[i].real);
    close(world->root);
    free(world->finds);
    free(world);
    return r;
}

/* Makes a file with its folders; with a target, a symbolic link. */
static void make(void **state, const char *path, const char *target)
{
    AUTO_FREE char *folder =
        xasprintf("%s%.*s", world->path, (int)(strrchr(path, '/') - path), path);

    assert_int_equal(make_folders(folder, 0755), 0);
    assert_int_equal(target ? symlinkat(target, world->root, path + 1)
                            : mknodat(world->root, path + 1, S_IFREG | 0644, 0),
                     0);
}

static int keep(const struct scan_find *find, void *context)
{
    struct decoys *kept = context;
    struct scan_find *copy = ARRAY_PUSH(kept->finds, kept->count);
    struct stat about;

    assert_int_equal(fstat(find->fd, &about), 0);
    assert_int_equal(about.st_ino, find->inode);
    *copy = *find;
    copy->real = xstrdup(find->real);
    copy->path = NULL;
    return kept->answer;
}

static int scan_as(void **state, const struct compiled *compiled, const struct user *user)
{
    struct scan_request request = {&compiled->tables, world->root, {HOME}, keep, world, NULL};
    CLEANUP(rights_restore) struct rights rights = {0};

    assert_int_equal(rights_borrow(user, &rights), 0);
    return policy_scan(&request, &world->report, NULL);
}

#define SCAN(text)                                                                                 \
    COMPILED(compiled, text, &ann);                                                                \
    assert_int_equal(scan_as(state, &compiled, NULL), 0)

/* All finds of one inode, together. Its mode is 0 if there was none. */
static struct scan_find found(void **state, const char *real)
{
    struct scan_find all = {0};

    for (const struct scan_find *find = world->finds; find < world->finds + world->count; find++) {
        if (strcmp(find->real, real) != 0)
            continue;
        for (__u32 i = 0; i < find->label.count; i++)
            pk_set_add(&all.label, find->label.keys[i]);
        all.mode = find->mode;
        all.denied_access |= find->denied_access;
        all.denied_entries |= find->denied_entries;
        all.awaited |= find->awaited;
        all.by_search |= find->by_search;
    }
    return all;
}

#define assert_guarded(real) assert_int_equal(found(state, real).denied_access, PK_ACCESS_READ)
#define assert_not_found(real) assert_int_equal(found(state, real).mode, 0)

/* Whether the kernel, with these labels, would guard a file that appears later in the folder. */
static bool guards_new_file(void **state, const struct compiled *compiled, const char *folder,
                            const char *name)
{
    struct scan_find find = found(state, folder);
    struct pk_match match = {0};

    pk_match_open(&match, compiled->tables.cells);
    pk_match_start(&match, pk_root_key(PK_ROOT_PATH));
    match_path(&match, folder);
    for (__u32 i = 0; i < find.label.count; i++)
        pk_set_add(&match.nodes, find.label.keys[i]);
    match_path(&match, name);
    pk_match_collect(&match);
    return match.guards.count;
}

WORLD_TEST(it_reports_the_way_down_and_what_is_named)
{
    make(state, HOME "k/key", NULL);
    make(state, HOME "k/sub/key", NULL);
    make(state, HOME "k/open/readme", NULL);
    make(state, HOME "other/file", NULL);
    make(state, "/p/a/tool", NULL);
    make(state, "/p/a/not", NULL);
    assert_int_equal(mkfifoat(world->root, "home/ann/k/pipe", 0600), 0);
    SCAN(ONE_RULE("file: [~/k, ~/absent/x], except: {paths: ~/k/open, programs: /p/*/tool}"));

    assert_string_equal(world->finds[0].real, "/");
    assert_guarded("/home");
    assert_int_equal(found(state, "/home").denied_entries, 0);
    assert_int_equal(found(state, "/home/ann").denied_entries, PK_ACCESS_READ);
    assert_true(found(state, "/home/ann").awaited);
    assert_int_equal(found(state, HOME "k").label.count, 2);
    assert_guarded(HOME "k/sub");
    assert_int_equal(found(state, HOME "k/sub").label.count, 0);
    assert_guarded(HOME "k/key");
    assert_guarded(HOME "k/sub/key");
    assert_guarded(HOME "k/pipe");
    assert_int_equal(found(state, HOME "k/open").denied_access, 0);
    assert_int_equal(found(state, "/p/a/tool").label.count, 1);
    assert_not_found(HOME "k/open/readme");
    assert_not_found(HOME "other");
    assert_not_found("/p/a/not");
    assert_false(world->report.patterns_cut);
}

WORLD_TEST(links_are_followed_inside_the_root)
{
    make(state, "/dot/aws/credentials", NULL);
    make(state, "/dot/aws/config", NULL);
    make(state, "/dot/aws/sso/self", ".");
    make(state, "/dot/netrc", NULL);
    make(state, "/later/file", NULL);
    make(state, HOME ".aws", "../../../../../../dot/./aws");
    make(state, HOME ".netrc", "/hop");
    make(state, "/hop", "dot/netrc");
    make(state, HOME ".boto", "/later/not/yet");
    make(state, HOME ".pgpass", ".pgpass");
    make(state, HOME ".my.cnf", "/etc/passwd");
    SCAN("default");

    assert_guarded("/dot/aws/credentials");
    assert_guarded("/dot/netrc");
    assert_not_found("/dot/aws/config");
    assert_not_found("/etc/passwd");
    assert_true(found(state, "/dot").denied_entries);
    assert_true(found(state, "/later").denied_entries);
    assert_true(guards_new_file(state, &compiled, "/dot/aws", "sso/token"));
    assert_false(guards_new_file(state, &compiled, "/dot/aws", "config"));
}

WORLD_TEST(an_exception_never_crosses_a_link)
{
    make(state, HOME "k/keys/key", NULL);
    make(state, HOME "k/public", "keys");
    make(state, HOME "k/readme", "keys/key");
    make(state, "/elsewhere/file", NULL);
    make(state, HOME "k/docs", "/elsewhere");
    make(state, HOME "k/both/.keep", NULL);
    make(state, HOME "k/mixed", "both");
    make(state, HOME "l/key.pub", NULL);
    make(state, HOME "m", "l");
    SCAN("extends: none\nrules:\n"
         "- {id: t, file: [~/k, ~/l, ~/m],\n"
         "   except: {paths: ['~/k/{public,readme,docs,mixed}', ~/m/*.pub]}}\n"
         "- {id: weak, file: ~/k/mixed, action: record}");

    assert_guarded(HOME "k/keys/key");
    assert_guarded(HOME "l/key.pub");
    assert_true(guards_new_file(state, &compiled, HOME "k/keys", "new"));
    assert_true(guards_new_file(state, &compiled, HOME "k/both", "new"));
    assert_true(guards_new_file(state, &compiled, HOME "l", "new.pub"));
    assert_not_found("/elsewhere");
}

WORLD_TEST(installed_software_is_not_guarded_by_a_link_in_a_tree)
{
    make(state, "/usr/bin/python3", NULL);
    make(state, "/usr/bin/busybox", NULL);
    make(state, "/usr/bin/su", "busybox");
    make(state, "/usr/bin/sudo", NULL);
    make(state, "/bin", "usr/bin");
    make(state, HOME ".azure/venv/python", "/usr/bin/python3");
    make(state, "/usr/lib/systemd/system/a.service", NULL);
    make(state, "/vault/token", NULL);
    make(state, HOME ".azure/token", "/vault/token");
    SCAN("default");

    assert_guarded("/vault/token");
    assert_not_found("/usr/bin/python3");
    assert_not_found("/usr/bin/busybox");
    assert_not_found("/usr/lib/systemd/system/a.service");
    assert_int_equal(found(state, "/usr/bin/sudo").label.count, 1);
}

WORLD_TEST(a_huge_tree_is_cut_and_hides_nothing_else)
{
    for (int i = 0; i < 6100; i++) {
        AUTO_FREE char *path = xasprintf("/usr/%d", i);

        make(state, path, NULL);
    }
    make(state, HOME ".aws", "/usr");
    make(state, HOME ".ssh/id_rsa", NULL);
    SCAN("default");

    assert_true(world->report.patterns_cut);
    assert_in_range(world->count, 6000, 6020);
    assert_guarded(HOME ".ssh/id_rsa");
}

WORLD_TEST(a_chain_of_long_links_is_given_up)
{
    AUTO_BUF struct buf detour = {0};

    buf_puts(&detour, "/a/b/c/d/e/f/g/h");
    for (int i = 0; i < 80; i++)
        buf_puts(&detour, "/../h");
    buf_puts(&detour, "/key");
    make(state, "/a/b/c/d/e/f/g/h/key", NULL);
    make(state, "/slow", buf_string(&detour));
    make(state, "/quick", NULL);
    SCAN(ONE_RULE("file: [/slow, /quick]"));

    assert_true(world->report.patterns_cut);
    assert_guarded("/quick");
}

WORLD_TEST(it_does_not_descend_for_records_programs_or_its_own_state)
{
    struct policy_context context = {.own_secrets = (char *[]){"/state", NULL}};
    COMPILED(compiled, ONE_RULE("file: /r, action: record, except: {programs: /p/**}"), &context);

    make(state, "/r/file", NULL);
    make(state, "/p/file", NULL);
    make(state, "/state/file", NULL);
    assert_int_equal(scan_as(state, &compiled, NULL), 0);
    assert_int_equal(world->count, 4);
    assert_int_equal(found(state, "/state").label.count, 2);
}

WORLD_TEST(the_search_reports_only_matches_and_follows_no_link)
{
    make(state, HOME "a/b/x.key", NULL);
    make(state, HOME "a/vault/inner/file", NULL);
    make(state, HOME "a/vault/link", "/outside");
    make(state, HOME "samples/y.key", NULL);
    make(state, HOME "a/.env", NULL);
    make(state, "/outside/z.key", NULL);
    make(state, HOME "link", "/outside");
    make(state, HOME "link.key", "/outside/z.key");
    SCAN("extends: none\nrules:\n- {id: r, file: '**/.env', action: record}\n"
         "- {id: t, file: ['**/*.key', '**/vault'], except: {paths: ~/samples}}");

    assert_guarded(HOME "a/b/x.key");
    assert_true(found(state, HOME "a/b/x.key").by_search);
    assert_guarded(HOME "a/vault/inner/file");
    assert_not_found(HOME "a");
    assert_not_found(HOME "a/.env");
    assert_not_found(HOME "samples/y.key");
    assert_not_found("/outside/z.key");
    assert_false(world->report.search_cut);
}

WORLD_TEST(the_search_leaves_bulk_for_last_and_says_when_it_stops)
{
    for (int i = 0; i < 5100; i++) {
        AUTO_FREE char *path = xasprintf(HOME "node_modules/%d/index.js", i);

        make(state, path, NULL);
    }
    make(state, HOME "a/b/c/d/x.kdbx", NULL);
    SCAN(ONE_RULE("file: '**/*.kdbx'"));

    assert_guarded(HOME "a/b/c/d/x.kdbx");
    assert_true(world->report.search_cut);
}

WORLD_TEST(it_reaches_only_what_the_user_can)
{
    struct user nobody = {.uid = 65534, .gid = 65534};
    COMPILED(compiled, ONE_RULE("file: [/open/key, /shut/key]"), &ann);

    make(state, "/open/key", NULL);
    make(state, "/shut/key", NULL);
    assert_int_equal(chmod(world->path, 0755), 0);
    assert_int_equal(fchmodat(world->root, "open", 0755, 0), 0);
    assert_int_equal(fchmodat(world->root, "shut", 0, 0), 0);
    assert_int_equal(scan_as(state, &compiled, &nobody), 0);
    assert_int_equal(fchmodat(world->root, "shut", 0700, 0), 0);
    assert_guarded("/open/key");
    assert_not_found("/shut/key");
}

WORLD_TEST(the_caller_s_failure_ends_it)
{
    COMPILED(compiled, "default", &ann);

    make(state, HOME ".netrc", NULL);
    world->answer = -ENOSPC;
    assert_int_equal(scan_as(state, &compiled, NULL), -ENOSPC);
    assert_int_equal(world->count, 1);
}

#define IN_WORLD(name) cmocka_unit_test_setup_teardown(name, make_world, remove_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORLD(it_reports_the_way_down_and_what_is_named),
        IN_WORLD(links_are_followed_inside_the_root),
        IN_WORLD(an_exception_never_crosses_a_link),
        IN_WORLD(installed_software_is_not_guarded_by_a_link_in_a_tree),
        IN_WORLD(a_huge_tree_is_cut_and_hides_nothing_else),
        IN_WORLD(a_chain_of_long_links_is_given_up),
        IN_WORLD(it_does_not_descend_for_records_programs_or_its_own_state),
        IN_WORLD(the_search_reports_only_matches_and_follows_no_link),
        IN_WORLD(the_search_leaves_bulk_for_last_and_says_when_it_stops),
        IN_WORLD(it_reaches_only_what_the_user_can),
        IN_WORLD(the_caller_s_failure_ends_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
