#include "forensics/advise/backtest.h"
#include "recorded.h"

static struct policy *policy;
static struct backtest *backtest;
static struct buf result;

static void add(struct event event)
{
    struct error error;

    assert_int_equal(backtest_add(backtest, &event, &error), 0);
}

static void begin(const char *text)
{
    AUTO_FREE char *whole = xasprintf("version: 1\nextends: default\n%s", text);

    policy = policy_from(whole);
    backtest = backtest_new(policy);
    add(recorded_start("activity"));
}

static const char *finish(void)
{
    result.size = 0;
    backtest_write_text(backtest, &result);
    backtest_free(backtest);
    policy_free(policy);
    return strchr(buf_string(&result), '\n') + 1;
}

TEST(the_same_policy_changes_nothing)
{
    begin("");
    add(denied(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/.aws/credentials"), "cred.aws"));
    add(recorded(EVENT_FILE, "/usr/bin/ssh", "/home/dev/.ssh/id_ed25519"));
    add(denied(recorded(EVENT_UNIX, "/usr/bin/docker", "/run/docker.sock"), "sock.runtime"));
    add(recorded(EVENT_DNS, "/usr/bin/curl", "pypi.org"));
    add(denied(recorded(EVENT_DNS, "/usr/bin/nc", ""), "dns.tunnel.malformed"));
    add(recorded_connect("pypi.org", "192.0.2.1", 443));
    assert_string_equal(finish(), "Newly denied: nothing\nNewly allowed: nothing\n");
}

TEST(file_rules_and_exceptions_are_judged_again)
{
    struct event rename;

    begin("mode: audit\nrules:\n"
          "- {id: cred.aws, except: {programs: [/usr/bin/terraform]}}\n"
          "- {id: cred.kube, action: alert}\n"
          "- {id: team.keys, file: [~/deploy], access: [read, write]}\n");
    add(denied(recorded(EVENT_FILE, "/usr/bin/terraform", "/home/dev/.aws/credentials"),
               "cred.aws"));
    add(denied(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/.aws/credentials"), "cred.aws"));
    add(denied(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/.kube/config"), "cred.kube"));
    add(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/deploy/\033[2Jkey"));
    add(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/deploy/\033[2Jkey"));
    add(recorded(EVENT_FILE, "/usr/bin/cat", "/home/dev/deployed"));
    rename = recorded(EVENT_FILE, "/usr/bin/mv", "/tmp/a");
    rename.op = PK_FILE_RENAME;
    rename.second = text_of("/home/dev/deploy/a");
    add(rename);
    assert_string_equal(finish(), "Newly denied: 3 events\n"
                                  "       2  team.keys: tool read /home/dev/deploy/\\x1b[2Jkey\n"
                                  "       1  team.keys: tool rename /tmp/a to /home/dev/deploy/a\n"
                                  "Newly allowed: 2 events\n"
                                  "       1  cred.aws: tool read /home/dev/.aws/credentials\n"
                                  "       1  cred.kube: tool read /home/dev/.kube/config\n");
}

TEST(names_and_destinations_are_judged_again)
{
    begin("dns: {default: deny, allow: ['*.example.org']}\n"
          "egress: {default: deny, allow: ['*.example.org:443', 198.51.100.0/24]}\n");
    add(recorded(EVENT_DNS, "/usr/bin/curl", "WWW.example.org"));
    add(recorded(EVENT_DNS, "/usr/bin/curl", "example.net"));
    add(recorded_connect("www.example.org", "192.0.2.1", 443));
    add(recorded_connect("www.example.org", "192.0.2.1", 80));
    add(recorded_connect(NULL, "198.51.100.9", 22));
    add(recorded_connect(NULL, "127.0.0.1", 22));
    assert_string_equal(finish(),
                        "Newly denied: 2 events\n"
                        "       1  dns.name: tool look up example.net A\n"
                        "       1  net.egress: tool connect 192.0.2.1:80 for www.example.org\n"
                        "Newly allowed: nothing\n");
}

TEST(exposure_follows_the_order_of_events)
{
    begin("egress: {after_exposure: deny}\n");
    add(recorded_connect("a.example", "192.0.2.1", 443));
    add(recorded(EVENT_FILE, "/usr/bin/node", "/home/dev/app/.env"));
    add(recorded_connect("a.example", "192.0.2.2", 443));
    add(recorded_connect(NULL, "192.0.2.3", 443));
    assert_has(finish(),
               "1 event\n       1  net.egress.after-exposure: tool connect 192.0.2.3:443\n");
}

TEST(what_the_record_cannot_show_is_said_and_not_guessed)
{
    struct event event;
    const char *text;

    begin("rules:\n- {id: team.bpf, operation: bpf}\n");
    add(denied(recorded(EVENT_FILE, "/usr/bin/cat", "/tmp/hard-link"), "cred.aws"));
    add(recorded(EVENT_FILE, NULL, "/home/dev/.ssh/id_ed25519"));
    event = recorded(EVENT_FILE, "/usr/bin/cat", "deep/file");
    event.target_cut = true;
    add(event);
    event = denied(recorded(EVENT_FILE, "/usr/bin/cat", "/srv/secret"), "admin.secret");
    event.policy_hash = text_of("bb");
    add(event);
    event = recorded(EVENT_LOSS, NULL, NULL);
    event.count = 9;
    add(event);
    text = finish();
    assert_has(text, "Newly denied: nothing\nNewly allowed: nothing\nThe record cannot judge:\n");
    assert_has(text, "any rule: 9 events lost");
    assert_has(text, "cred.aws: it denied a path that its patterns do not spell");
    assert_has(text, "cred.ssh: it has program exceptions");
    assert_has(text, "any rule: the path was recorded without its start");
    assert_has(text, "team.bpf: an operation");
}

TEST(compat_lacks_only_reads_through_io_uring_and_hides_no_other_reason)
{
    const struct event_field engine = field_text(FIELD_ENGINE, text_of("compat"));
    const struct event_session session = {.id = 0x52, .uid = 1000};
    struct event start = recorded(EVENT_START, NULL, NULL);
    const char *text;

    begin("rules:\n- {id: team.keys, file: [/srv/keys]}\n"
          "- {id: team.kube, file: [$KUBECONFIG]}\n");
    start.session = &session;
    start.fields = &engine;
    start.field_count = 1;
    add(start);
    text = finish();
    assert_has(text, "team.keys: the compat engine records a read through io_uring only if");
    assert_has(text, "team.kube: the values of variables are not recorded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_policy_changes_nothing),
        cmocka_unit_test(file_rules_and_exceptions_are_judged_again),
        cmocka_unit_test(names_and_destinations_are_judged_again),
        cmocka_unit_test(exposure_follows_the_order_of_events),
        cmocka_unit_test(what_the_record_cannot_show_is_said_and_not_guessed),
        cmocka_unit_test(compat_lacks_only_reads_through_io_uring_and_hides_no_other_reason),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
