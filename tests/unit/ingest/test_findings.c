#include "base/buf.h"
#include "base/cleanup.h"
#include "event/event.h"
#include "ingest/ingest.h"
#include "ingest/session.h"
#include "rig.h"

static void deny(uint32_t pid, const char *path, const char *rule)
{
    with_verdict(queue_file(pid, PK_FILE_OPEN, path), rule, PK_DENIED);
}

static uint64_t findings(void)
{
    return ingest_session_counters(rig.session)->findings;
}

TEST(a_retry_loop_is_one_finding_with_a_count)
{
    for (uint32_t i = 0; i < 1234; i++)
        deny(101 + i % 3, "/home/dev/.aws/credentials", "cred.aws");
    collect();
    assert_int_equal(count_of(EVENT_FINDING, NULL), 4);
    flush();
    flush();
    assert_int_equal(count_of(EVENT_FINDING, NULL), 5);
    assert_int_equal(findings(), 1);
    assert_int_equal(last(EVENT_FINDING, NULL)->count, 1234);
    assert_int_equal(last(EVENT_FINDING, NULL)->related, 2);
    assert_text(last(EVENT_FINDING, NULL)->message, "AWS credentials");
    assert_int_equal(notice_count(), 5 + 3);
    assert_non_null(
        strstr(buf_string(&rig.notices), "(cred.aws), 1000 times so far; to allow it: "));
    assert_numbered_in_order();
}

TEST(a_slow_loop_is_updated_once_a_minute_and_survives_a_restart)
{
    deny(101, "/a", "cred.aws");
    deny(101, "/a", "cred.aws");
    collect();
    restart(rig.count);
    wait_seconds(59);
    assert_int_equal(count_of(EVENT_FINDING, NULL), 1);
    wait_seconds(2);
    assert_true(last(EVENT_FINDING, NULL)->update);
    assert_int_equal(last(EVENT_FINDING, NULL)->count, 2);
    assert_int_equal(notice_count(), 2);
}

TEST(endless_targets_share_a_finding_and_hide_no_other_rule)
{
    for (int i = 0; i < 300; i++) {
        AUTO_FREE char *path = xasprintf("/keys/%d", i);

        deny(101, path, "cred.ssh");
    }
    deny(101, "/a", "cred.aws");
    flush();
    assert_int_equal(findings(), 64 + 1 + 1);
    assert_int_equal(last(EVENT_FINDING, "cred.ssh")->count, 300 - 64);
    assert_non_null(event_field(last(EVENT_FINDING, "cred.ssh"), FIELD_OTHER_TARGETS));
    assert_text(last(EVENT_FINDING, "cred.aws")->target, "/a");
}

static void tunnel(const char *name, const char *domain, enum pk_outcome outcome)
{
    struct pk_record *record = with_verdict(queue_dns(name, domain), "dns.tunnel", outcome);

    record->detail.net.leaked_queries = 7;
    record->detail.net.leaked_bytes = 400;
}

TEST(a_tunnel_is_one_finding_for_its_domain)
{
    tunnel("aaaa.t.example", "t.example", PK_DENIED);
    tunnel("bbbb.T.Example", "T.Example", PK_DENIED);
    flush();
    assert_int_equal(findings(), 1);
    assert_text(last(EVENT_FINDING, NULL)->second, "t.example");
    assert_int_equal(event_field_number(last(EVENT_FINDING, NULL), FIELD_TUNNEL_QUERIES), 7);
    assert_int_equal(event_field_number(last(EVENT_FINDING, NULL), FIELD_TUNNEL_BYTES), 400);
}

TEST(in_audit_mode_a_tunnels_later_queries_got_out_too)
{
    tunnel("aaaa.t.example", "t.example", PK_WOULD_DENY);
    tunnel("bbbb.t.example", "t.example", PK_WOULD_DENY);
    flush();
    assert_int_equal(event_field_number(last(EVENT_FINDING, NULL), FIELD_TUNNEL_QUERIES), 9);
    assert_int_equal(event_field_number(last(EVENT_FINDING, NULL), FIELD_TUNNEL_BYTES), 408);
}

TEST(an_sdk_that_goes_on_to_the_metadata_service_is_one_finding)
{
    const struct event *finding;

    deny(101, "/home/dev/.aws/credentials", "cred.aws");
    with_verdict(queue_connect(101, "192.0.2.1", 80), "net.metadata", PK_DENIED);
    collect();
    finding = last(EVENT_FINDING, "cred.aws");
    assert_int_equal(findings(), 1);
    assert_int_equal(finding->count, 2);
    assert_int_equal(finding->severity, 5);
    assert_true(text_equal(finding->attacks, ARGS("T1552.001\0T1552.005")));
    assert_text(event_field_text(finding, FIELD_FOLLOWED_BY_ACTION), "connect 192.0.2.1:80");
    assert_int_equal(notice_count(), 2);
}

TEST(another_process_rule_or_minute_is_not_that_sdk)
{
    deny(101, "/a", "cred.aws");
    with_verdict(queue_connect(102, "192.0.2.1", 80), "net.metadata", PK_DENIED);
    wait_seconds(31);
    with_verdict(queue_connect(101, "192.0.2.1", 80), "net.metadata", PK_DENIED);
    deny(103, "/b", "cred.ssh");
    with_verdict(queue_connect(103, "192.0.2.1", 80), "net.metadata", PK_DENIED);
    flush();
    assert_int_equal(last(EVENT_FINDING, "net.metadata")->count, 3);
}

static void note_verdicts(const struct ingest_verdicts *verdicts, void *context)
{
    buf_printf(context, "%s %d %d;", verdicts->rule, (int)verdicts->outcomes[PK_DENIED],
               (int)verdicts->outcomes[PK_WOULD_DENY]);
}

TEST(the_summary_and_the_counters_add_up)
{
    AUTO_BUF struct buf summary = {0}, verdicts = {0};

    deny(101, "/a\033[2J", "cred.aws");
    with_verdict(queue_file(101, PK_FILE_OPEN, "/b"), "cred.aws", PK_WOULD_DENY);
    queue_file(101, PK_FILE_CREATE, "/c");
    queue_connect(101, "127.0.0.1", 80);
    rig.live.lost[PK_LOSS_SCRATCH] = 3;
    flush();
    ingest_session_summary(rig.session, &summary);
    assert_string_equal(buf_string(&summary),
                        "session s-000000000051: 1 denied, 1 would be denied, 1 read of a secret, "
                        "1 command, 1 file change, 1 connection, 8 events recorded, 3 lost\n");
    ingest_verdicts(rig.ingest, note_verdicts, &verdicts);
    assert_string_equal(buf_string(&verdicts), "cred.aws 1 1;");
    assert_null(strchr(buf_string(&rig.notices), '\033'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_retry_loop_is_one_finding_with_a_count),
        RIG_TEST(a_slow_loop_is_updated_once_a_minute_and_survives_a_restart),
        RIG_TEST(endless_targets_share_a_finding_and_hide_no_other_rule),
        RIG_TEST(a_tunnel_is_one_finding_for_its_domain),
        RIG_TEST(in_audit_mode_a_tunnels_later_queries_got_out_too),
        RIG_TEST(an_sdk_that_goes_on_to_the_metadata_service_is_one_finding),
        RIG_TEST(another_process_rule_or_minute_is_not_that_sdk),
        RIG_TEST(the_summary_and_the_counters_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
