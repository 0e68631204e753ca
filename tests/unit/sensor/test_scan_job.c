#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ftw.h>

#include "base/io.h"
#include "base/mem.h"
#include "policy/compile/compile.h"
#include "policy/parse/load.h"
#include "sensor/labels/scan_job.h"

static char folder[] = "/tmp/picket-scan-job-XXXXXX";
static int root;

struct seen {
    struct strings files, links;
    struct resolvers resolvers;
    int result;
};

static void seen_free(struct seen *seen)
{
    strings_free(&seen->files);
    strings_free(&seen->links);
}

static int on_message(void *context, struct unpacker *in, int fd, struct error *error)
{
    struct seen *seen = context;
    struct scan_message message;
    struct stat named, sent;

    assert_int_equal(scan_message_unpack(in, fd, &message, error), 0);
    if (message.type == SCAN_MESSAGE_END)
        seen->resolvers = message.resolvers;
    if (message.step.body)
        strings_add(&seen->links, message.step.body);
    if (!S_ISREG(message.find.mode))
        return 0;
    assert_int_equal(fstatat(root, message.find.real + 1, &named, 0), 0);
    assert_int_equal(fstat(message.find.fd, &sent), 0);
    assert_int_equal(sent.st_ino, named.st_ino);
    assert_true(message.find.label.count && message.find.denied_access & PK_ACCESS_READ);
    strings_add(&seen->files, message.find.real);
    return 0;
}

static void on_done(void *context, int result, const struct error *error)
{
    (void)error;
    ((struct seen *)context)->result = result;
}

static struct seen scan(struct guard_request request)
{
    static const char text[] = "extends: none\n"
                               "rules: [{id: t, file: [/link, /closed/key], action: deny}]\n";
    struct policy_source source = {"/p.yaml", {(char *)text, sizeof(text) - 1, 0}};
    const struct policy_context context = {.homes = {"/home/ann"}};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    struct seen seen = {.result = 1};
    struct worker_call call = {.receive = on_message, .done = on_done, .context = &seen};

    assert_int_equal(policy_load_sources(&(struct policy_sources){&source, 1}, &policy, NULL), 0);
    assert_int_equal(policy_compile(policy, &context, &compiled, NULL), 0);
    request.root = root;
    worker_wait(scan_job_start(&compiled, &request, call));
    assert_int_equal(seen.result, 0);
    return seen;
}

TEST(a_worker_sends_each_find_and_step)
{
    CLEANUP(seen_free) struct seen seen = scan((struct guard_request){.user = &(struct user){0}});

    assert_int_equal(seen.files.count, 2);
    assert_true(strings_have(&seen.files, "/target") && strings_have(&seen.files, "/closed/key"));
    assert_true(strings_have(&seen.links, "target"));
    assert_int_equal(seen.resolvers.count, 0);
}

TEST(a_scan_has_only_the_users_rights)
{
    const struct user stranger = {.uid = 4321, .gid = 4321};

    if (geteuid() != 0)
        skip();
    CLEANUP(seen_free) struct seen seen = scan((struct guard_request){.user = &stranger});

    assert_int_equal(seen.files.count, 1);
    assert_string_equal(seen.files.items[0], "/target");
}

TEST(a_scan_reads_the_resolvers_below_its_root)
{
    CLEANUP(seen_free) struct seen seen = scan((struct guard_request){.read_resolvers = true});

    assert_int_equal(seen.resolvers.count, 1);
    assert_int_equal(seen.resolvers.addresses[0].words[3], inet_addr("192.0.2.53"));
    assert_true(seen.resolvers.search[0] && !seen.resolvers.search[1]);
    assert_false(seen.resolvers.are_hosts);
}

/* Takes the message over. */
static int unpack(struct buf message, int fd)
{
    struct unpacker in = {.rest = {message.data, message.size}};
    struct scan_message out;
    int r = scan_message_unpack(&in, fd, &out, NULL);

    buf_free(&message);
    return r;
}

static struct buf find(const char *real, mode_t mode, unsigned keys, unsigned last_numbers)
{
    struct buf out = {0};

    pack_number(&out, SCAN_MESSAGE_FIND);
    pack_string(&out, "/a");
    pack_string(&out, real);
    pack_number(&out, mode);
    pack_number(&out, 1);
    pack_number(&out, false);
    pack_number(&out, keys);
    for (unsigned i = 0; i < keys + last_numbers; i++)
        pack_number(&out, 1);
    return out;
}

static struct buf step(const char *body, const char *name)
{
    struct buf out = {0};

    pack_number(&out, SCAN_MESSAGE_STEP);
    pack_string(&out, "/a");
    pack_string(&out, body);
    pack_string(&out, name);
    return out;
}

TEST(a_malformed_message_is_refused)
{
    assert_int_equal(unpack(find("/a", S_IFDIR, PK_SET_MAX, 5), root), 0);
    assert_int_equal(unpack(find("/a", S_IFDIR, PK_SET_MAX + 1, 5), root), -EBADMSG);
    assert_int_equal(unpack(find("/a", S_IFDIR, 1, 4), root), -EBADMSG);
    assert_int_equal(unpack(find("/a", S_IFDIR, 1, 6), root), -EBADMSG);
    assert_int_equal(unpack(find("/a", S_IFDIR, 1, 5), -1), -EBADMSG);
    assert_int_equal(unpack(find("/a", S_IFSOCK, 1, 5), root), -EBADMSG);
    assert_int_equal(unpack(find("a", S_IFDIR, 1, 5), root), -EBADMSG);
    assert_int_equal(unpack(find(NULL, S_IFDIR, 1, 5), root), -EBADMSG);
    assert_int_equal(unpack(step(NULL, "name"), root), 0);
    assert_int_equal(unpack(step("body", NULL), root), -EBADMSG);
    assert_int_equal(unpack(step(NULL, NULL), root), -EBADMSG);
    assert_int_equal(unpack((struct buf){0}, root), -EBADMSG);
}

static int make_root(void **state)
{
    static const char resolv_conf[] = "nameserver 192.0.2.53\nsearch corp.test\n";

    (void)state;
    umask(022);
    root = mkdtemp(folder) ? open(folder, O_PATH | O_CLOEXEC) : -1;
    return root < 0 || chmod(folder, 0755) || mkdirat(root, "etc", 0755) ||
           mkdirat(root, "closed", 0700) || mknodat(root, "closed/key", S_IFREG | 0644, 0) ||
           mknodat(root, "target", S_IFREG | 0644, 0) || symlinkat("target", root, "link") ||
           replace_file(root, "etc/resolv.conf", 0644, resolv_conf, sizeof(resolv_conf) - 1);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    close(root);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_sends_each_find_and_step),
        cmocka_unit_test(a_scan_has_only_the_users_rights),
        cmocka_unit_test(a_scan_reads_the_resolvers_below_its_root),
        cmocka_unit_test(a_malformed_message_is_refused),
    };

    worker_intercept(argc, argv);
    atexit(workers_stop);
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
