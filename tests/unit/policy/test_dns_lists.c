/* Name lists, zones, and tables of queries. */
#include "base/clock.h"
#include "base/mem.h"
#include "dns_support.h"
#include "policy/compile/dns.h"
#include "policy/compile/zones.h"
#include "policy/eval/dns_client.h"
#include "policy/parse/dns_table.h"

static const char lists[] = "dns: {default: deny, allow: [pypi.org, '*.example.com'],\n"
                            "      deny: [bad.example.com]}\n"
                            "egress: {default: deny, allow: ['pypi.org:443', '*.example.com']}";

TEST(a_name_matches_itself_and_a_wildcard_what_is_below)
{
    static const char *const refused[] = {
        "www.pypi.org",      "xpypi.org",
        "pypi.org.evil.net", "org",
        "pypi\\.org",        "bad.example.com",
        "a.example.com.net", "example.com",
        "pypi.org\\0000",    ".",
    };
    AUTO_TRIAL struct trial trial = trial_of(lists);

    assert_true(passes(&trial, "PyPI.org."));
    assert_true(passes(&trial, "a.b.c.d.e.f.g.h.i.j.example.com"));
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_string_equal(ask_type(&trial, refused[i], PK_DNS_A), "dns.name");
    trial.client->to_stranger = true;
    assert_false(passes(&trial, "pypi.org"));
}

TEST(a_search_suffix_neither_hides_nor_refuses_a_name)
{
    AUTO_TRIAL struct trial trial = trial_of(lists);

    dns_search_keys((uint64_t[]){3, 4}, "search lan example.com", trial.client->search);
    assert_true(passes(&trial, "pypi.org.lan"));
    assert_false(passes(&trial, "evil.org.lan"));
    assert_false(passes(&trial, "bad.example.com.example.com"));
}

TEST(lists_hold_against_unreadable_bytes_with_the_tunnel_rules_off)
{
    AUTO_TRIAL struct trial listed = trial_of("dns: {tunnel: off, deny: [bad.example]}");
    AUTO_TRIAL struct trial open = trial_of("dns: {tunnel: off}");

    assert_string_equal(send_bytes(&listed, BYTES("\3bad\7example")), "dns.name");
    assert_string_equal(send_bytes(&open, BYTES("\3bad\7example")), "allow");
}

TEST(explain_gives_the_reason_and_the_ports)
{
    AUTO_TRIAL struct trial trial = trial_of(lists);
    struct dns_explanation found;
    struct error error;

    assert_int_equal(dns_explain(&trial.tables, false, "pypi.org", 443, &found, &error), 0);
    assert_true(found.egress_listed && !found.rule);
    assert_int_equal(dns_explain(&trial.tables, false, "pypi.org", 80, &found, &error), 0);
    assert_false(found.egress_listed);
    assert_int_equal(dns_explain(&trial.tables, true, "bad.example.com", 80, &found, &error), 0);
    assert_int_equal(found.outcome, PK_WOULD_DENY);
    assert_string_equal(found.reason, "dns.deny lists it");
    assert_int_equal(dns_explain(&trial.tables, false, "a..b", 0, &found, &error), -EINVAL);
}

TEST(the_registered_domain_follows_the_public_suffix_list)
{
    static const struct {
        const char *name;
        unsigned depth;
    } cases[] = {
        {"a.b.example.com", 2}, {"a.example.co.uk", 3},  {"a.b.unlisted", 2},
        {"a.b.c.ck", 3},        {"a.www.ck", 2},         {"a.b.duckdns.org", 3},
        {"a.b.c.kobe.jp", 4},   {"a.b.city.kobe.jp", 3}, {"a.b.pvt.k12.ma.us", 5},
    };
    AUTO_TRIAL struct trial trial = trial_of("");

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(passes(&trial, "%s", cases[i].name));
        assert_int_equal(trial.client->dns.score.zone.depth, cases[i].depth);
    }
}

TEST(zones_are_open_where_strangers_get_names)
{
    static const char *const open[] = {
        "com",         "co.uk",       "github.io",        "amazonaws.com",
        "windows.net", "workers.dev", "s3.amazonaws.com", "blob.core.windows.net"};
    static const char *const closed[] = {"pythonhosted.org", "example.com", "mine.github.io",
                                         "hub.io", "mine.blob.core.windows.net"};

    for (size_t i = 0; i < ARRAY_SIZE(open); i++)
        assert_true(zones_open_to_anyone(open[i]));
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        assert_false(zones_open_to_anyone(closed[i]));
}

TEST(a_table_reads_the_same_however_it_was_saved)
{
    static const struct text tables[] = {
        {BYTES("stream\tseconds\tqtype\tqname\ns\t1.5\t16\ta.org\n")},
        {BYTES("\xef\xbb\xbfStream\tSeconds\tQTYPE\tQName\r\n\r\n s \t1.5\tTXT\t\"a.org\"\t\r\n")},
        {BYTES("Queries\n\nqname;qtype;note;seconds;stream\na.org;16.0;\"x;y\";1,5;s\n;;;;\n")},
        {BYTES("stream,seconds,qtype,qname\r# a note\rstream,seconds,qtype,qname\rs,1.5,16,a.org")},
        {BYTES("\xff\xfes\0\t\0001\0.\0005\0\t\0001\0006\0\t\0a\0.\0o\0r\0g\0")},
    };

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        CLEANUP(dns_table_free) struct dns_table table = {0};

        assert_int_equal(dns_table_parse("t", tables[i].data, tables[i].size, &table, NULL), 0);
        assert_int_equal(table.count, 1);
        assert_true(text_equal(table.rows[0].stream, text_of("s")));
        assert_true(text_equal(table.rows[0].name, text_of("a.org")));
        assert_int_equal(table.rows[0].time, 1500 * NS_PER_MS);
        assert_int_equal(table.rows[0].type, 16);
    }
}

TEST(a_bad_row_is_named_with_its_cause)
{
    static const char *const cases[][2] = {
        {"s\t\t\ta.org\ns\t\ta.org\n", "t:2: expected 4 fields and found 3"},
        {"s\tsoon\t\ta.org", "t:1: seconds is \"soon\""},
        {"s\t\t65536\ta.org", "t:1: qtype is \"65536\""},
        {"s\t\t\t", "t:1: qname is empty"},
        {"\na..org", "t:2: the name has an empty label"},
        {"a\\256.org", "t:1: the name has an escape"},
        {"s 0 1 a.org", "t:1: qname holds a space"},
        {"s,0,1,a.org", "t:1: columns need tabs"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(dns_table_free) struct dns_table table = {0};
        struct error error;

        assert_true(dns_table_parse("t", cases[i][0], strlen(cases[i][0]), &table, &error) < 0);
        error.message[strlen(cases[i][1])] = '\0';
        assert_string_equal(error.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_matches_itself_and_a_wildcard_what_is_below),
        cmocka_unit_test(a_search_suffix_neither_hides_nor_refuses_a_name),
        cmocka_unit_test(lists_hold_against_unreadable_bytes_with_the_tunnel_rules_off),
        cmocka_unit_test(explain_gives_the_reason_and_the_ports),
        cmocka_unit_test(the_registered_domain_follows_the_public_suffix_list),
        cmocka_unit_test(zones_are_open_where_strangers_get_names),
        cmocka_unit_test(a_table_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_bad_row_is_named_with_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
