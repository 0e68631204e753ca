#include "base/mem.h"
#include "base/strings.h"
#include "forensics/advise/backtest.h"
#include "forensics/advise/learn_write.h"
#include "recorded.h"

static struct event *events[256];
static size_t event_count;
static struct buf text;

static void add(struct event event)
{
    assert_true(event_count < ARRAY_SIZE(events));
    events[event_count++] = event_copy(&event);
}

static void begin(const char *level)
{
    while (event_count)
        free(events[--event_count]);
    add(recorded_start(level));
}

static void fetch(const char *name, const char *address, uint16_t port)
{
    add(recorded(EVENT_DNS, "/usr/bin/curl", name));
    add(recorded_connect(name, address, port));
}

/* What is learned must load. */
static struct policy *learned(const char *allow)
{
    CLEANUP(strings_free) struct strings warnings = {0};
    CLEANUP(learn_free_p) struct learn *learn = NULL;
    struct error error;

    assert_int_equal(learn_new(allow, &learn, &error), 0);
    for (size_t i = 0; i < event_count; i++)
        assert_int_equal(learn_add(learn, events[i], &error), 0);
    text.size = 0;
    assert_int_equal(learn_write(learn, NULL, &text, &warnings, &error), 0);
    return policy_from(buf_string(&text));
}

static void assert_backtest_has(const struct policy *policy, const char *part)
{
    CLEANUP(backtest_free_p) struct backtest *backtest = backtest_new(policy);
    AUTO_BUF struct buf result = {0};
    struct error error;

    for (size_t i = 0; i < event_count; i++)
        assert_int_equal(backtest_add(backtest, events[i], &error), 0);
    backtest_write_text(backtest, &result);
    assert_has(buf_string(&result), part);
}

TEST(names_and_destinations_are_learned_exactly)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;

    begin("activity");
    fetch("PyPI.org", "192.0.2.1", 443);
    fetch("pypi.org", "192.0.2.2", 443);
    fetch("files.example.org", "2001:db8::1", 443);
    add(recorded_connect(NULL, "2001:db8::2", 5432));
    add(recorded_connect(NULL, "127.0.0.1", 3000));
    add(recorded_connect(NULL, "192.0.2.53", 53));
    policy = learned(NULL);
    assert_string_equal(strstr(text.data, "version"),
                        "version: 1\nextends: \"default\"\nmode: enforce\n\n"
                        "dns:\n  default: deny\n  allow:\n"
                        "    - \"files.example.org\"                # tool\n"
                        "    - \"pypi.org\"                         # tool\n\n"
                        "egress:\n  default: deny\n  allow:\n"
                        "    - \"[2001:db8::2]:5432\"               # tool\n"
                        "    - \"files.example.org:443\"            # tool\n"
                        "    - \"pypi.org:443\"                     # tool\n");
    assert_backtest_has(policy, "Newly denied: nothing\nNewly allowed: nothing\n");
}

TEST(a_denial_is_learned_only_when_asked)
{
    CLEANUP(policy_free_p) struct policy *unasked = NULL, *asked = NULL;

    begin("activity");
    add(denied(recorded(EVENT_FILE, "/opt/my {tools}*/t\xc3\xa9\"rra\\form ",
                        "/home/dev/.aws/credentials"),
               "cred.aws"));
    add(denied(recorded_connect(NULL, "192.0.2.1", 853), "dns.tunnel.tls"));
    add(denied(recorded(EVENT_DNS, "/usr/bin/curl", "new.example"), "dns.name"));
    add(denied(recorded_connect("new.example", "192.0.2.2", 443), "net.egress"));
    unasked = learned(NULL);
    assert_int_equal(
        unasked->dns_allow.count + unasked->egress_names.count + unasked->egress_ranges.count, 0);
    assert_has(text.data, "denied by cred.aws (--allow cred.aws)");
    assert_backtest_has(unasked, "Newly allowed: nothing\n");

    asked = learned("cred.aws,dns.name,net.egress");
    assert_backtest_has(asked, "Newly allowed: 3 events\n");
}

static void add_tunnel(size_t queries)
{
    unsigned seed = 5;

    for (size_t i = 0; i < queries; i++) {
        char name[] = "XXXXXXXXXXXXXXXXXXXX.XXXXXXXXXXXXXXXXXXXX.t.example.com";

        for (char *at = name; (at = strchr(at, 'X'));)
            *at = "abcdefghijklmnopqrstuvwxyz234567"[rand_r(&seed) % 32];
        add(recorded(EVENT_DNS, "/usr/bin/dig", name));
    }
}

TEST(a_tunnel_is_left_out_with_the_queries_before_its_cut_off)
{
    for (int recorded_as_such = 0; recorded_as_such < 2; recorded_as_such++) {
        CLEANUP(policy_free_p) struct policy *policy = NULL;

        begin("activity");
        fetch("pypi.org", "192.0.2.1", 443);
        fetch("www.example.com", "192.0.2.2", 443);
        add_tunnel(recorded_as_such ? 2 : 100);
        if (recorded_as_such) {
            struct event event = denied(recorded(EVENT_DNS, NULL, "x.example.com"), "dns.tunnel");

            event.second = text_of("example.com");
            add(event);
        }
        policy = learned(NULL);
        assert_int_equal(policy->dns_allow.count, 1);
        assert_int_equal(policy->egress_names.count, 1);
        assert_has(text.data, "its domain was used as a tunnel");
    }
}

TEST(a_long_label_is_learned_only_if_it_was_contacted)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;

    begin("activity");
    fetch("my-company-build-artifacts.example.org", "192.0.2.1", 443);
    add(recorded(EVENT_DNS, "/usr/bin/dig", "nbswy3dpeb3w64tmmqqhg2ldojsxi.example.net"));
    policy = learned(NULL);
    assert_int_equal(policy->dns_allow.count, 1);
    assert_has(text.data, "looks encoded");
}

TEST(what_a_process_chose_cannot_add_to_the_policy)
{
    static const char *const names[] = {"*.example.org", "a\\010dns:.example", "0.0.0.0", ".",
                                        "a:1"};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    struct event event;

    begin("violations");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        fetch(names[i], "192.0.2.1", 443);
    add(recorded_connect(NULL, "192.0.2.1", 0));
    add(denied(recorded(EVENT_FILE, "/tmp/x\nmode: audit", "/home/dev/.aws/a\nb"), "cred.aws"));
    event = recorded_connect(NULL, "192.0.2.9", 80);
    recorded_process.name = text_of("\n  - '*:*'\xc2\x85\xff");
    add(event);
    policy = learned("cred.aws");
    assert_int_equal(policy->dns_allow.count + policy->egress_names.count, 0);
    assert_int_equal(policy->egress_ranges.count, 1);
    assert_false(policy->audit);
    assert_has(text.data, "recorded violations only");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_destinations_are_learned_exactly),
        cmocka_unit_test(a_denial_is_learned_only_when_asked),
        cmocka_unit_test(a_tunnel_is_left_out_with_the_queries_before_its_cut_off),
        cmocka_unit_test(a_long_label_is_learned_only_if_it_was_contacted),
        cmocka_unit_test(what_a_process_chose_cannot_add_to_the_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
