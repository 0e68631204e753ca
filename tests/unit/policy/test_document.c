#include "tests/unit/policy/compiled.h"
#include "yaml/document.h"

#define BYTES(literal) {literal, sizeof(literal) - 1}

static const char *refusal(struct text text)
{
    CLEANUP(document_free_p) struct document *document = NULL;
    static struct error error;

    assert_true(document_parse("f", text.data, text.size, &document, &error) < 0);
    return error.message;
}

TEST(every_way_to_save_a_file_reads_the_same)
{
    static const struct text forms[] = {
        BYTES("k: \xc3\xa9\xf0\x9f\x94\x91\n"),
        BYTES("\xef\xbb\xbfk: \xc3\xa9\xf0\x9f\x94\x91\r\n\r\n"),
        BYTES("# old Mac\rK: \xc3\xa9\xf0\x9f\x94\x91\r\x1a"),
        BYTES("---\nk: '\xc3\xa9\xf0\x9f\x94\x91'\n...\n---\n"),
        BYTES("\xff\xfek\0:\0 \0\xe9\0\x3d\xd8\x11\xdd"),
        BYTES("k\0:\0 \0\xe9\0\x3d\xd8\x11\xdd"),
        BYTES("\xfe\xff\0k\0:\0 \0\xe9\xd8\x3d\xdd\x11"),
        BYTES("\xff\xfe\0\0k\0\0\0:\0\0\0 \0\0\0\xe9\0\0\0\x11\xf5\x01\0"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        CLEANUP(document_free_p) struct document *document = NULL;
        struct error error;

        if (document_parse("f", forms[i].data, forms[i].size, &document, &error) < 0)
            fail_msg("form %zu: %s", i, error.message);
        assert_string_equal(doc_get(document->root, "k")->text, "\xc3\xa9\xf0\x9f\x94\x91");
    }
}

TEST(faults_have_a_place_and_a_cause)
{
    static const struct {
        struct text text;
        const char *place, *cause;
    } cases[] = {
        {BYTES("a: 1\r\nb: 2\r\nA: 3\r\n"), "f:3:1:", "duplicate key 'A'; the first is on line 1"},
        {BYTES("a: {b: 1, b: 2}"), "f:1:11:", "duplicate key 'b'"},
        {BYTES("a: 1\nb: caf\xe9\n"), "f:2:7:", "0xe9 is not valid UTF-8"},
        {BYTES("\xff\xfe"
               "a\0:\0 \0\x00\xd8"),
         "f:1:4:", "not valid UTF-16"},
        {BYTES("aa: 1\0"), "f:1:6:", "U+0000"},
        {BYTES("a: \"x\\0y\""), "f:1:4:", "NUL"},
        {BYTES("# hidden\xe2\x80\xa8mode: audit"), "f:1:9:", "U+2028"},
        {BYTES("a:\n\tb: 1"), "f:2:1:", "not tabs"},
        {BYTES("a: [*.example.com]"), "f:1:", "quotes around a value that starts with *"},
        {BYTES("a: **/x"), "f:1:", "quotes around a value that starts with *"},
        {BYTES("```yaml\na: 1\n```"), "f:1:1:", "Markdown fence"},
        {BYTES("a: 1\nb:\xc2\xa0x\nc: 2"), "f:", "no-break spaces"},
        {BYTES("a: [@name]"), "f:1:5:", "quotes around a value that starts with @"},
        {BYTES("a: [!/x]"), "f:1:", "tag"},
        {BYTES("a: !/x y"), "f:1:4:", "tags"},
        {BYTES("a: 1\n---\nb: 2"), "f:3:1:", "second YAML document"},
        {BYTES("a: &x [*x]"), "f:1:8:", "no anchor"},
        {BYTES("a: [[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]"), "f:1:19:", "limit of 16"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *message = refusal(cases[i].text);

        if (!starts_with(message, cases[i].place) || !strstr(message, cases[i].cause))
            fail_msg("case %zu: %s", i, message);
    }
}

TEST(aliases_cannot_multiply_a_small_file)
{
    AUTO_BUF struct buf text = {0};

    buf_puts(&text, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 64; i++)
        buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_non_null(strstr(refusal((struct text){text.data, text.size}), "aliases written out"));
}

TEST(the_size_limit_is_exact)
{
    CLEANUP(document_free_p) struct document *document = NULL;
    AUTO_FREE char *text = xcalloc(DOC_BYTES_MAX + 1, 1);

    memset(text, '#', DOC_BYTES_MAX + 1);
    assert_int_equal(document_parse("f", text, DOC_BYTES_MAX, &document, NULL), 0);
    assert_non_null(strstr(refusal((struct text){text, DOC_BYTES_MAX + 1}), "1 MiB"));
}

TEST(a_merge_key_yields_to_the_map_s_own)
{
    static const char text[] = "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}";
    CLEANUP(document_free_p) struct document *document = NULL;

    assert_int_equal(document_parse("f", text, strlen(text), &document, NULL), 0);
    assert_string_equal(doc_get(doc_get(document->root, "b"), "x")->text, "1");
    assert_string_equal(doc_get(doc_get(document->root, "b"), "y")->text, "3");
}

TEST(only_a_near_word_is_suggested)
{
    static const char *const words[] = {"file", "action", "best_effort", "id", NULL};

    assert_string_equal(nearest_word("files", words), "file");
    assert_string_equal(nearest_word("aciton", words), "action");
    assert_string_equal(nearest_word("Best-Effort", words), "best_effort");
    assert_null(nearest_word("comment", words));
    assert_null(nearest_word("x", words));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_save_a_file_reads_the_same),
        cmocka_unit_test(faults_have_a_place_and_a_cause),
        cmocka_unit_test(aliases_cannot_multiply_a_small_file),
        cmocka_unit_test(the_size_limit_is_exact),
        cmocka_unit_test(a_merge_key_yields_to_the_map_s_own),
        cmocka_unit_test(only_a_near_word_is_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
