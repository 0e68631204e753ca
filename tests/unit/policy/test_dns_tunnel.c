/* The budgets. The figures on whole streams are in tests/e2e/test_dns_targets.py. */
#include "base/clock.h"
#include "base/mem.h"
#include "dns_support.h"
#include "policy/compile/dns.h"
#include "policy/eval/dns_client.h"

#include <pthread.h>

#define THREADS 4

/* How many of 200 labels, each of 16 hex digits, get out below `domain`. */
static int leak(struct trial *trial, const char *domain)
{
    static uint64_t seed;
    int passed = 0;

    for (int i = 0; i < 200; i++)
        passed += passes(trial, "%016llx.%s", next_random(&seed), domain);
    return passed;
}

static void set_search(struct trial *trial, const char *resolv_conf)
{
    dns_search_keys((uint64_t[]){3, 4}, resolv_conf, trial->client->search);
}

TEST(a_tunnel_stays_shut_while_other_domains_resolve)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    int passed = leak(&trial, "evil.co.uk");

    assert_in_range(passed * 16, 64, 128);
    assert_int_equal(trial.client->dns.score.leaked, passed << 16 | passed * 16);
    trial.now += 365ULL * 86400 * NS_PER_SECOND;
    assert_string_equal(ask_type(&trial, "www.evil.co.uk", PK_DNS_A), "dns.tunnel");
    assert_false(passes(&trial, "EVIL.co.uk"));
    assert_true(passes(&trial, "build-7.good.co.uk"));
}

TEST(repeats_types_and_letter_case_count_once)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    uint64_t seed = 0;

    for (int i = 0; i < 2000; i++) {
        char name[] = "a1b2c3d4e5f6a7b8c9d0.assets.example.com";

        for (char *at = name; *at; at++)
            *at = (char)(*at >= 'a' && next_random(&seed) & 1 ? *at - 32 : *at);
        assert_string_equal(ask_type(&trial, name, (uint16_t[]){1, 28, 65, 16}[i % 4]), "allow");
    }
    assert_true(passes(&trial, "f0e1d2c3b4a5968778695a4b.example.com"));
}

TEST(data_in_types_or_letter_case_runs_out)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    char name[] = "somewordsthatreadasordinaryandcarrydataintheirlettercase.evil.com";
    uint64_t seed = 0;
    int types = 0, spellings = 0;

    for (int type = 256; type < 1000; type++)
        types += *ask_type(&trial, "evil.net", type) == 'a';
    assert_in_range(types, 16, 32);
    for (int i = 0; i < 8000; i++) {
        for (char *at = name; *at; at++)
            *at = (char)(*at == '.' ? '.' : *at ^ (next_random(&seed) & 32));
        spellings += passes(&trial, "%s", name);
    }
    assert_in_range(spellings * 7, 1, PK_DNS_SESSION_BUDGET + 512);
}

TEST(a_flood_neither_reopens_a_domain_nor_hides_the_next)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    int passed = 0;

    leak(&trial, "evil.com");
    for (int i = 0; i < 100000; i++)
        passed += passes(&trial, "a.flood%d.com", i);
    assert_in_range(passed, 2000, 7000);
    assert_false(passes(&trial, "www.evil.com"));
    assert_in_range(leak(&trial, "evil.org") * 16, 0, 128);
    assert_true(passes(&trial, "www.example.org"));
    assert_true(passes(&trial, "files.pythonhosted.org"));
}

TEST(ordinary_names_between_the_pieces_gain_only_the_sessions_budget)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    uint64_t seed = 0;
    int passed = 0;

    for (int i = 0; i < 3000; i++) {
        passed += passes(&trial, "%016llx.spread%d.com", next_random(&seed), i);
        for (int filler = 0; filler < 4; filler++)
            passes(&trial, "%c.spread%d.com", 'a' + filler, i);
    }
    assert_in_range(passed * 16, 0, 8192);
}

TEST(a_provider_or_listed_zone_is_exempt_only_at_the_sessions_resolver)
{
    static const char *const zones[] = {"s3.amazonaws.com", "listed.example", "cluster.local"};

    for (size_t i = 0; i < ARRAY_SIZE(zones); i++) {
        AUTO_TRIAL struct trial trial = trial_of("dns: {allow: ['*.listed.example']}");

        assert_int_equal(leak(&trial, zones[i]), 200);
        trial.client->to_stranger = true;
        assert_true(passes(&trial, "www.example.com"));
        assert_in_range(leak(&trial, zones[i]) * 16, 0, 320);
    }
}

TEST(a_registered_label_is_data_to_all_but_a_registry)
{
    AUTO_TRIAL struct trial trial = trial_of("");

    assert_int_equal(leak(&trial, "com"), 200);
    assert_in_range(leak(&trial, "duckdns.org") * 16, 0, 384);
    dns_client_restart(trial.client);
    trial.client->to_stranger = true;
    assert_in_range(leak(&trial, "com") * 16, 0, 384);
}

TEST(only_a_true_reverse_name_is_free)
{
    AUTO_TRIAL struct trial trial = trial_of("");

    assert_in_range(leak(&trial, "2.0.192.in-addr.arpa") * 16, 0, 128);
    assert_in_range(leak(&trial, "8.b.d.0.1.0.0.2.ip6.arpa") * 16, 0, 128);
    assert_false(passes(&trial, "256.2.0.192.in-addr.arpa"));
    for (int i = 0; i < 65536; i++)
        assert_true(passes(&trial, "%d.%d.0.10.in-addr.arpa", i & 255, i >> 8));
}

TEST(the_hosts_search_suffixes_count_for_nothing)
{
    AUTO_TRIAL struct trial trial = trial_of("");

    set_search(&trial, "domain old.example\r\nsearch Corp.Example.com. com . # net\n");
    assert_int_equal(leak(&trial, "cloudfront.net.corp.example.com"), 200);
    assert_in_range(leak(&trial, "evil.org.corp.example.com") * 16, 64, 128);
    assert_false(passes(&trial, "www.evil.org"));
    assert_true(passes(&trial, "wiki-2.corp.example.com"));
    /* Neither a public suffix nor a line that was replaced is a search domain. */
    assert_in_range(leak(&trial, "evil.com") * 16, 0, 128);
    assert_in_range(leak(&trial, "old.example") * 16, 0, 128);
}

TEST(a_name_that_only_looks_searched_is_a_tunnel)
{
    AUTO_TRIAL struct trial trial = trial_of("");

    assert_in_range(leak(&trial, "s3.amazonaws.com.evil.org") * 16, 0, 128);
    /* Teaching a suffix gains the session's budget, and only for names of that form. */
    assert_true(passes(&trial, "pypi.org.evil.net") && passes(&trial, "pypi.org"));
    assert_in_range(leak(&trial, "com.evil.net") * 16, 129, 8192);
    assert_in_range(leak(&trial, "evil.net") * 16, 0, 128);
}

struct racer {
    struct trial *trial;
    uint64_t seed;
    int passed;
};

static void *race(void *argument)
{
    struct racer *racer = argument;
    struct pk_question question = {0};
    AUTO_FREE struct pk_dns *dns = xcalloc(1, sizeof(*dns));
    AUTO_BUF struct buf query = {0};
    char name[64];

    pk_dns_open(dns, racer->trial->client->zones.cells, NULL, true, 1);
    pk_dns_add_layer(dns, racer->trial->tables.cells, &question, false);
    for (int i = 0; i < 2000; i++) {
        snprintf(name, sizeof(name), "%016llx.evil.com", next_random(&racer->seed));
        dns_query_build(text_of(name), PK_DNS_A, &query, NULL);
        memcpy(dns->message.reader.bytes, query.data, query.size);
        pk_dns_evaluate(dns, &racer->trial->client->state, query.size, true);
        racer->passed += dns->verdict.outcome != PK_DENIED;
    }
    return NULL;
}

TEST(senders_that_race_share_one_budget)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    struct racer racers[THREADS];
    pthread_t threads[THREADS];
    int passed = 0;

    for (int i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){&trial, (uint64_t)i << 32, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        passed += racers[i].passed;
    }
    assert_in_range(passed * 16, 16, 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tunnel_stays_shut_while_other_domains_resolve),
        cmocka_unit_test(repeats_types_and_letter_case_count_once),
        cmocka_unit_test(data_in_types_or_letter_case_runs_out),
        cmocka_unit_test(a_flood_neither_reopens_a_domain_nor_hides_the_next),
        cmocka_unit_test(ordinary_names_between_the_pieces_gain_only_the_sessions_budget),
        cmocka_unit_test(a_provider_or_listed_zone_is_exempt_only_at_the_sessions_resolver),
        cmocka_unit_test(a_registered_label_is_data_to_all_but_a_registry),
        cmocka_unit_test(only_a_true_reverse_name_is_free),
        cmocka_unit_test(the_hosts_search_suffixes_count_for_nothing),
        cmocka_unit_test(a_name_that_only_looks_searched_is_a_tunnel),
        cmocka_unit_test(senders_that_race_share_one_budget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
