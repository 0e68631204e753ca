/* The changes that `picket why` suggests for the kinds of event that test_why.py does not apply. */
#include "forensics/advise/suggestion.h"
#include "recorded.h"

/* `expected` is in the suggested policy; if it is null there is none. */
static void expect(const char *policy_text, struct event event, const char *expected,
                   const char *summary)
{
    CLEANUP(policy_free_p) struct policy *policy = policy_from(policy_text);
    CLEANUP(suggestion_free) struct suggestion suggestion = {0};

    suggestion_find(&(struct event_context){policy, &event, "/home/dev"}, &suggestion);
    assert_has(buf_string(&suggestion.summary), summary);
    assert_int_equal(suggestion.policy.size > 0, expected != NULL);
    if (expected) {
        assert_has(buf_string(&suggestion.policy), expected);
        assert_true(suggestion.checked);
    }
}

TEST(a_rename_gives_up_only_the_guarded_name)
{
    struct event event = denied(recorded(EVENT_FILE, "/bin/mv", "/w/new"), "persist.shell");

    event.op = PK_FILE_RENAME;
    event.access = PK_ACCESS_READ | PK_ACCESS_DELETE;
    event.second = text_of("/home/dev/.bashrc");
    expect("version: 1", event, "except: {paths: [\"/home/dev/.bashrc\"]}",
           "for /bin/mv, and only");
}

TEST(a_name_that_yaml_cannot_hold_falls_back_to_the_program)
{
    expect("version: 1", denied(recorded(EVENT_FILE, "/bin/x", "/home/dev/.aws/\xff"), "cred.aws"),
           "except: {programs: [\"/bin/x\"]}", "on all that the rule guards");
}

TEST(an_unknown_program_falls_back_to_the_path)
{
    expect("version: 1", denied(recorded(EVENT_FILE, NULL, "/home/dev/.aws/a"), "cred.aws"),
           "except: {paths: [\"/home/dev/.aws/a\"]}", "for every program, and only on");
}

TEST(an_operation_is_excepted_for_its_program)
{
    struct event event = denied(recorded(EVENT_OPERATION, "/bin/ping", NULL), "tamper.raw-network");

    event.op = PK_OP_RAW_NETWORK;
    expect("version: 1", event, "except: {programs: [\"/bin/ping\"]}", "tamper.raw-network");
    recorded_process.path = text_of(NULL);
    expect("version: 1", event, "action: alert", "nothing narrower works");
}

TEST(a_tunnel_is_opened_for_one_name)
{
    struct event event = denied(recorded(EVENT_DNS, "/bin/x", "abc.t.example"), "dns.tunnel");

    event.second = text_of("t.example");
    expect("version: 1", event, "dns:\n  allow: [\"abc.t.example\"]", "look up abc.t.example");
}

TEST(an_address_with_no_name_is_listed_with_its_port)
{
    expect("egress: {default: deny}",
           denied(recorded_connect(NULL, "2001:db8::1", 443), "net.egress"),
           "egress:\n  allow: [\"[2001:db8::1]:443\"]", "connect to");
}

TEST(a_destination_after_exposure_is_excepted_for_its_program)
{
    expect("egress: {after_exposure: deny}",
           denied(recorded_connect("a.example", "192.0.2.1", 443), "net.egress.after-exposure"),
           "except: {programs: [\"/usr/bin/curl\"]}", "net.egress.after-exposure");
}

TEST(some_denials_get_advice_and_no_policy)
{
    expect("dns: {deny: ['*.example']}",
           denied(recorded(EVENT_DNS, "/bin/x", "a.example"), "dns.name"), NULL, "out of dns.deny");
    expect("version: 1", denied(recorded(EVENT_FILE, "/bin/x", "/state/key"), "tamper.state"), NULL,
           "picket's own");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rename_gives_up_only_the_guarded_name),
        cmocka_unit_test(a_name_that_yaml_cannot_hold_falls_back_to_the_program),
        cmocka_unit_test(an_unknown_program_falls_back_to_the_path),
        cmocka_unit_test(an_operation_is_excepted_for_its_program),
        cmocka_unit_test(a_tunnel_is_opened_for_one_name),
        cmocka_unit_test(an_address_with_no_name_is_listed_with_its_port),
        cmocka_unit_test(a_destination_after_exposure_is_excepted_for_its_program),
        cmocka_unit_test(some_denials_get_advice_and_no_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
