#include "base/buf.h"
#include "base/clock.h"
#include "base/mem.h"
#include "detect/lists.h"
#include "ingest/ingest.h"
#include "ingest/session.h"
#include "ingest/variables.h"
#include "logic/keys.h"
#include "rig.h"

static const struct event *file_with(struct text raw, uint8_t flags)
{
    add_text(queue(PK_FILE, SHELL), 0, raw, flags);
    collect();
    return last(EVENT_FILE, NULL);
}

static struct text name_of(struct text wire)
{
    add_text(queue(PK_DNS, SHELL), 0, wire, 0);
    collect();
    return last(EVENT_DNS, NULL)->target;
}

TEST(paths_are_put_the_right_way_round)
{
    const struct event *cut = file_with(BYTES("c/b/"), PK_TEXT_REVERSED | PK_TEXT_CUT);

    assert_text(cut->target, "b/c");
    assert_true(cut->target_cut);
    assert_text(file_with(BYTES("c/\xff\n/a/"), PK_TEXT_REVERSED)->target, "/a/\xff\n/c");
    assert_text(file_with(BYTES(""), PK_TEXT_REVERSED)->target, "/");
    assert_text(file_with(BYTES("b/a"), PK_TEXT_REVERSED)->target, "/a/b");
    assert_text(file_with(BYTES("../as/spelled"), 0)->target, "../as/spelled");
}

TEST(dns_names_are_dotted)
{
    assert_text(name_of(BYTES("\3www\7example\3org\0")), "www.example.org");
    assert_text(name_of(BYTES("\3www\3org")), "www.org");
    assert_text(name_of(BYTES("\5a.\\\0\xff\3org\0")), "a\\046\\092\\000\\255.org");
    assert_text(name_of(BYTES("\0")), ".");
    assert_text(name_of(BYTES("\77ab")), "ab");
    assert_text(name_of(BYTES("\1a\xc0\14")), "a");
}

TEST(times_follow_a_suspend_and_a_clock_step)
{
    uint64_t time;

    rig.now += 3600 * NS_PER_SECOND;
    time = queue(PK_EXIT, SHELL)->time;
    collect();
    assert_int_equal(last(EVENT_EXIT, NULL)->time, time + WALL_OFFSET);

    rig.wall_offset -= 500;
    time = queue(PK_EXIT, SHELL)->time;
    collect();
    assert_int_equal(last(EVENT_EXIT, NULL)->time, time + WALL_OFFSET);

    rig.wall_offset -= 90 * NS_PER_SECOND;
    time = queue(PK_EXIT, SHELL)->time;
    collect();
    assert_int_equal(last(EVENT_EXIT, NULL)->time, time + rig.wall_offset);
}

TEST(a_rule_gives_its_id_severity_and_attacks)
{
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.ssh", PK_EXCEPTED);
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.kube", PK_DENIED)->flags =
        PK_FLAG_QUIET;
    collect();
    assert_int_equal(last(EVENT_FILE, "cred.aws")->severity, 4);
    assert_true(text_equal(last(EVENT_FILE, "cred.aws")->attacks, ARGS("T1552.001")));
    assert_int_equal(last(EVENT_FILE, "cred.ssh")->severity, 1);
    assert_int_equal(last(EVENT_FILE, "cred.kube")->severity, 1);
    assert_int_equal(count_of(EVENT_FINDING, NULL), 1);
    assert_int_equal(notice_count(), 1);
    assert_int_equal(ingest_session_counters(rig.session)->denied, 1);
}

TEST(a_rule_is_known_by_its_quiet_key_too)
{
    struct rule rule = {.id = "cred.history", .key = 3, .quiet_key = 5, .quiet_for.count = 1};

    ingest_session_set_layer(rig.session, 0, &(struct policy){.rules = &rule, .rule_count = 1});
    queue_file(SHELL, PK_FILE_OPEN, "/a")->rule = rule.quiet_key;
    collect();
    assert_text(last(EVENT_FILE, NULL)->rule, "cred.history");
}

TEST(a_denial_without_a_known_rule_is_still_reported)
{
    struct pk_record *record = queue_file(SHELL, PK_FILE_OPEN, "/deep");

    record->outcome = PK_DENIED;
    record->flags = PK_FLAG_BOUND;
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "no.such.rule", PK_DENIED);
    collect();
    assert_int_equal(last(EVENT_FINDING, "limit.bound")->severity, 3);
    assert_int_equal(count_of(EVENT_FINDING, "unknown"), 1);
    assert_int_equal(notice_count(), 2);
}

TEST(queued_records_keep_the_policy_that_evaluated_them)
{
    struct rule rule = {.id = "cred.aws", .key = pk_rule_key("cred.aws"), .severity = 2};
    struct policy second = {.name = "second", .hash = "bb", .rules = &rule, .rule_count = 1};

    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    ingest_session_set_layer(rig.session, 0, &second);
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.ssh", PK_DENIED);
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    collect();
    assert_text(rig.events[1]->policy_hash, "aa");
    assert_int_equal(rig.events[1]->severity, 4);
    assert_text(last(EVENT_FILE, "cred.ssh")->policy_name, "first");
    assert_text(rig.events[3]->policy_hash, "bb");
    assert_int_equal(rig.events[3]->severity, 2);
    wait_seconds(12);
    queue(PK_EXIT, SHELL);
    collect();
    assert_text(last(EVENT_EXIT, NULL)->policy_name, "second");
}

TEST(a_nested_session_names_the_layer_and_tells_both_launchers)
{
    struct policy inner = {.name = "inner", .hash = "cc"};
    struct pk_session live = {.id = 0x52, .sequence = 2};
    struct pk_record *denial =
        with_verdict(queue_file(101, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    struct pk_record *exit = queue(PK_EXIT, 101);

    ingest_session_open(rig.ingest, &(struct ingest_session_spec){
                                        .owner = "inner",
                                        .session = &(struct event_session){.id = live.id},
                                        .live = &live,
                                        .parent = rig.session,
                                        .layers = {&rig.policy, &inner},
                                    });
    denial->session = exit->session = live.id;
    denial->sequence = 1;
    exit->sequence = 2;
    collect();
    assert_text(last(EVENT_FILE, NULL)->policy_name, "first");
    assert_text(last(EVENT_FILE, NULL)->parent->path, "/bin/sh");
    assert_text(last(EVENT_EXIT, NULL)->policy_name, "inner");
    assert_string_equal(
        buf_string(&rig.notices),
        "inner: denied: tool[101] read /a (cred.aws); to allow it: picket allow s-000000000052:1\n"
        "outer: denied: tool[101] read /a (cred.aws); to allow it: picket allow "
        "s-000000000052:1\n");
    assert_int_equal(ingest_session_counters(rig.session)->denied, 1);
}

TEST(only_the_names_of_secret_variables_are_listed)
{
    char *environment[] = {"PATH=/bin",
                           "API_TOKEN=abc123",
                           "EMPTY_TOKEN=",
                           "DATABASE_URL=postgres://me:hunter2@db/app",
                           "NO_EQUALS_TOKEN",
                           "BAD\033_TOKEN=x",
                           "PWD=/home/dev",
                           "SSH_AUTH_SOCK=/tmp/agent",
                           NULL};
    AUTO_BUF struct buf names = {0};

    ingest_secret_variables(environment, &names);
    for (size_t i = 0; i < names.size; i++)
        names.data[i] = (char)(names.data[i] ? names.data[i] : ' ');
    assert_text(buf_text(&names), "API_TOKEN DATABASE_URL ");
}

TEST(a_path_owes_nothing_to_the_one_before)
{
    static const char *const paths[] = {"/a/b/c", "/a/b/longer", "/a/b/d", "/a/c/d", "/b/d",
                                        "/d",     "/b/e",        "/a/b",   "/a/b/c"};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        queue_file(SHELL, PK_FILE_OPEN, paths[i]);
        collect();
        assert_text(last(EVENT_FILE, NULL)->target, paths[i]);
    }
}

TEST(a_proxy_request_is_plain_activity_and_a_status_is_urgent)
{
    queue(PK_PROXY, SHELL)->flags = PK_FLAG_CLAIMED;
    queue(PK_ATTEMPT, SHELL)->flags = PK_FLAG_CLAIMED;
    assert_false(collect().pressing);
    assert_int_equal(count_of(EVENT_PROXY, NULL) + count_of(EVENT_ATTEMPT, NULL), 2);
    ingest_emit(rig.session, &(struct event){.type = EVENT_STATUS});
    assert_true(collect().pressing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(paths_are_put_the_right_way_round),
        RIG_TEST(dns_names_are_dotted),
        RIG_TEST(times_follow_a_suspend_and_a_clock_step),
        RIG_TEST(a_rule_gives_its_id_severity_and_attacks),
        RIG_TEST(a_rule_is_known_by_its_quiet_key_too),
        RIG_TEST(a_denial_without_a_known_rule_is_still_reported),
        RIG_TEST(queued_records_keep_the_policy_that_evaluated_them),
        RIG_TEST(a_nested_session_names_the_layer_and_tells_both_launchers),
        RIG_TEST(only_the_names_of_secret_variables_are_listed),
        RIG_TEST(a_path_owes_nothing_to_the_one_before),
        RIG_TEST(a_proxy_request_is_plain_activity_and_a_status_is_urgent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
