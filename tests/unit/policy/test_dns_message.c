/* The parser of queries and answers. */
#include "base/mem.h"
#include "dns_support.h"
#include "logic/dns_answer.h"
#include "policy/compile/zones.h"

#include <arpa/inet.h>

#define ROUNDS 3000
#define QUESTION "\4pypi\3org\0\0\1\0\1"
#define QUERY "\1\2\1\0\0\1\0\0\0\0\0\0" QUESTION
#define WITH_EDNS "\1\2\1\x20\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\x10\0\0\0\x80\0"

static const char malformed[] = "dns.tunnel.malformed";

TEST(only_a_plain_query_is_well_formed)
{
    static const struct text bad[] = {
        {BYTES("")},
        {BYTES(QUERY "x")},
        {BYTES("\1\2\x81\0\0\1\0\0\0\0\0\0" QUESTION)},        /* a reply */
        {BYTES("\1\2\x29\0\0\1\0\0\0\0\0\0" QUESTION)},        /* an update */
        {BYTES("\1\2\1\x0f\0\1\0\0\0\0\0\0" QUESTION)},        /* bits in the result code */
        {BYTES("\1\2\1\0\0\0\0\0\0\0\0\0")},                   /* no question */
        {BYTES("\1\2\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION)}, /* two */
        {BYTES("\1\2\1\0\0\1\0\1\0\0\0\0" QUESTION)},
        {BYTES("\1\2\1\0\0\1\0\0\1\0\0\0" QUESTION)},
        {BYTES("\1\2\1\0\0\1\0\0\0\0\0\0\1a\xc0\0\0\1\0\1")},                    /* compressed */
        {BYTES("\1\2\1\0\0\1\0\0\0\0\0\1" QUESTION "\0\0\x10\0\1\0\0\0\0\0\0")}, /* a TXT record */
        {BYTES("\1\2\1\0\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\x10\0data\0\0")},
        {BYTES(WITH_EDNS "\0\0x")},
        {BYTES(WITH_EDNS "\0\5\0\x0c\0\2\0")}, /* an option that is longer than its record */
    };
    static const struct text good[] = {
        {BYTES(QUERY)},
        {BYTES("\1\2\1\0\0\1\0\0\0\0\0\0\0\0\2\0\1")}, /* the root */
        {BYTES(WITH_EDNS "\0\0")},
        {BYTES(WITH_EDNS "\0\x17\0\x0a\0\10cookie!!\0\3\0\0\0\x0c\0\3\0\0\0")},
    };
    AUTO_TRIAL struct trial trial = trial_of("");

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_string_equal(send_bytes(&trial, bad[i].data, bad[i].size), malformed);
    for (size_t i = 0; i < ROUNDS * ARRAY_SIZE(good); i++) {
        struct text query = good[i % ARRAY_SIZE(good)];

        assert_string_equal(send_bytes(&trial, query.data, query.size), "allow");
    }
}

TEST(bytes_in_options_run_out)
{
    static const struct text carriers[] = {
        {BYTES(WITH_EDNS "\0\x14\xfd\xe9\0\x10sixteen bytes!!!")},
        {BYTES(WITH_EDNS "\0\x14\0\x0c\0\x10sixteen bytes!!!")},
        {BYTES(WITH_EDNS "\0\x1c\0\x0a\0\x18our ownssixteen bytes!!!")},
        {BYTES(WITH_EDNS "\0\x20\0\x0a\0\10our owns\0\x0a\0\x10sixteen bytes!!!")},
    };

    for (size_t i = 0; i < ARRAY_SIZE(carriers); i++) {
        AUTO_TRIAL struct trial trial = trial_of("dns: {allow: [pypi.org]}");
        int sent = 0;

        while (sent < 100 && *send_bytes(&trial, carriers[i].data, carriers[i].size) == 'a')
            sent++;
        assert_in_range(sent * 16, 16, 256);
        assert_true(passes(&trial, "pypi.org"));
    }
}

/* Any bytes in labels of any sizes, as text with every byte escaped. */
static void random_name(uint64_t *seed, struct buf *text)
{
    size_t left = 2 + next_random(seed) % 253;
    size_t longest = 1 + next_random(seed) % PK_DNS_LABEL_MAX;

    text->size = 0;
    while (left >= 2) {
        size_t size = 1 + next_random(seed) % MIN_OF(longest, left - 1);

        for (size_t i = 0; i < size; i++)
            buf_printf(text, "\\%03llu", next_random(seed) % 256);
        buf_putc(text, '.');
        left -= size + 1;
    }
}

TEST(any_name_is_read_as_written_and_no_other_length_of_its_query_is)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    const struct pk_dns_message *message = &trial.client->dns.message;
    AUTO_BUF struct buf name = {0};

    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        uint16_t type = next_random(&seed);

        random_name(&seed, &name);
        assert_string_not_equal(ask_type(&trial, buf_string(&name), type), malformed);
        assert_int_equal(message->type, type);
        assert_int_equal(message->reader.name.size + 5, trial.query.size - PK_DNS_HEADER_SIZE);
        assert_memory_equal(message->reader.name.wire, trial.query.data + PK_DNS_HEADER_SIZE,
                            message->reader.name.size + 1);
        size_t cut = next_random(&seed) % trial.query.size;

        assert_string_equal(send_bytes(&trial, trial.query.data, cut), malformed);
        buf_putc(&trial.query, (char)next_random(&seed));
        assert_string_equal(send_bytes(&trial, trial.query.data, trial.query.size), malformed);
    }
}

TEST(no_change_to_a_query_gets_another_name_past_an_allow_list)
{
    AUTO_TRIAL struct trial trial = trial_of("dns: {default: deny, allow: [pypi.org]}");
    int passed = 0;

    for (uint64_t round = 0, seed = 2; round < 20 * ROUNDS; round++) {
        char query[] = WITH_EDNS "\0\0";

        for (int changes = 1 + (int)(round % 3); changes--;)
            query[next_random(&seed) % (sizeof(query) - 1)] = (char)next_random(&seed);
        if (*send_bytes(&trial, BYTES(query)) != 'a')
            continue;
        passed++;
        assert_int_equal(strcasecmp(query + PK_DNS_HEADER_SIZE, "\4pypi\3org"), 0);
    }
    assert_true(passed > ROUNDS);
}

TEST(only_ascii_letters_lose_their_case)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned lower = byte >= 'A' && byte <= 'Z' ? byte + 32 : byte;

        assert_int_equal(pk_dns_lower(byte), lower);
        assert_int_equal(pk_dns_lower_word(byte * 0x0100010000010001ULL | 0x00ff007f5b004000ULL),
                         lower * 0x0100010000010001ULL | 0x00ff007f5b004000ULL);
    }
}

/* The addresses in a reply to QUESTION, each with its TTL. */
static void assert_answer(const char *records, size_t size, int count, const char *expected)
{
    AUTO_TRIAL struct trial trial = trial_of("");
    struct pk_dns_message *message = &trial.client->dns.message;
    static const char start[] = "\1\2\x81\x80\0\1\0\0\0\0\0\1" QUESTION;
    struct pk_dns_answer answer = {0};
    AUTO_BUF struct buf found = {0};
    char address[INET6_ADDRSTRLEN];

    memcpy(message->reader.bytes, BYTES(start));
    memcpy(message->reader.bytes + sizeof(start) - 1, records, size);
    message->reader.bytes[PK_DNS_ANSWERS + 1] = count;
    pk_dns_reader_open(&message->reader, trial.client->zones.cells, sizeof(start) - 1 + size);
    assert_true(pk_dns_read_reply(message));
    pk_dns_read_answer(message, &answer);
    for (__u32 i = 0; i < answer.count; i++)
        buf_printf(&found, "%s/%u ",
                   inet_ntop(AF_INET6, &answer.addresses[i], address, sizeof(address)),
                   answer.ttls[i]);
    assert_string_equal(buf_string(&found), expected);
    assert_int_equal(pk_dns_whole_key(&message->reader),
                     zones_name_key((uint64_t[]){3, 4}, text_of("PyPI.org")));
}

#define A_RECORD(ttl, last) "\0\1\0\1" ttl "\0\4\xc0\0\2" last

TEST(an_answer_gives_the_addresses_at_the_end_of_its_aliases)
{
    assert_answer(BYTES("\xc0\x0c" A_RECORD("\0\0\0\x3c", "\1")), 1, "::ffff:192.0.2.1/60 ");
    assert_answer(BYTES("\4PYPI\xc0\x11\0\5\0\1\0\0\0\x1e\0\6\3cdn\xc0\x11"
                        "\3CDN\3org\0" A_RECORD("\0\0\0\x3c", "\2")    /* follows it */
                        "\5other\xc0\x11" A_RECORD("\0\0\0\x3c", "\3") /* unrelated */
                        "\3cdn\xc0\x11" A_RECORD("\x80\0\0\1", "\4")   /* a negative TTL */
                        "\3cdn\xc0\x11" A_RECORD("\0\0\0\x3c", "\5")), /* an addition */
                  4, "::ffff:192.0.2.2/30 ::ffff:192.0.2.4/0 ");
    assert_answer(BYTES("\xc0\x0c\0\x1c\0\1\x7f\0\0\0\0\x10\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1"),
                  1, "2001:db8::1/86400 ");
}

TEST(a_broken_answer_gives_nothing)
{
    assert_answer(BYTES("\xc0\x1a" A_RECORD("\0\0\0\x3c", "\1")), 1, ""); /* points at itself */
    assert_answer(BYTES("\xc0\x0c" A_RECORD("\0\0\0\x3c", "")), 1, "");
    assert_answer(BYTES("\xc0\x0c\0\1\0\3\0\0\0\x3c\0\4\xc0\0\2\1"), 1, ""); /* another class */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_plain_query_is_well_formed),
        cmocka_unit_test(bytes_in_options_run_out),
        cmocka_unit_test(any_name_is_read_as_written_and_no_other_length_of_its_query_is),
        cmocka_unit_test(no_change_to_a_query_gets_another_name_past_an_allow_list),
        cmocka_unit_test(only_ascii_letters_lose_their_case),
        cmocka_unit_test(an_answer_gives_the_addresses_at_the_end_of_its_aliases),
        cmocka_unit_test(a_broken_answer_gives_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
