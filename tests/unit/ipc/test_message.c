#include "../unit.h"

#include "ipc/message.h"
#include "ipc/policy_message.h"

static struct text bytes_of(const struct buf *buf, size_t size)
{
    return (struct text){buf->data, size};
}

static void build(struct buf *out)
{
    message_begin(out, MESSAGE_START);
    message_put_string(out, TAG_NOTE, "one");
    message_put_number(out, TAG_UID, 1000);
    message_put(out, TAG_COMMAND, "a\0b\0", 4);
    message_put_string(out, TAG_HOME, NULL);
    message_printf(out, TAG_NOTE, "%s", "");
}

TEST(fields_come_back)
{
    AUTO_BUF struct buf bytes = {0};
    struct message message;
    size_t position = 0;
    struct text note;

    build(&bytes);
    assert_int_equal(message_parse(bytes_of(&bytes, bytes.size), &message, NULL), bytes.size);
    assert_int_equal(message.type, MESSAGE_START);
    assert_int_equal(message_number(&message, TAG_UID, 0), 1000);
    assert_int_equal(message_number(&message, TAG_NOTE, 7), 7);
    assert_true(text_equal(message_text(&message, TAG_COMMAND), (struct text){"a\0b\0", 4}));
    assert_null(message_string(&message, TAG_HOME));
    assert_true(message_next(&message, TAG_NOTE, &position, &note));
    assert_string_equal(note.data, "one");
    assert_true(message_next(&message, TAG_NOTE, &position, &note));
    assert_string_equal(note.data, "");
    assert_false(message_next(&message, TAG_NOTE, &position, &note));
}

TEST(every_prefix_waits_for_more)
{
    AUTO_BUF struct buf bytes = {0};
    struct message message;

    build(&bytes);
    for (size_t size = 0; size < bytes.size; size++)
        assert_int_equal(message_parse(bytes_of(&bytes, size), &message, NULL), 0);
}

TEST(no_changed_byte_leads_outside_the_message)
{
    AUTO_BUF struct buf bytes = {0};

    build(&bytes);
    for (size_t change = 0; change < bytes.size * 256; change++) {
        AUTO_FREE char *copy = malloc(bytes.size);
        struct error error = {""};
        struct message message;
        struct text command;
        ssize_t length;

        memcpy(copy, bytes.data, bytes.size);
        copy[change / 256] = (char)change;
        length = message_parse((struct text){copy, bytes.size}, &message, &error);
        assert_true((length < 0) == (error.message[0] != '\0'));
        if (length > 0 && (command = message_text(&message, TAG_COMMAND)).data) {
            assert_true(command.data + command.size < copy + length);
            assert_int_equal(command.data[command.size], '\0');
        }
    }
}

static int load(const char *name, const char *text, struct policy **out)
{
    AUTO_BUF struct buf bytes = {0};
    struct message message;
    struct error error;

    message_begin(&bytes, MESSAGE_APPLY);
    message_put_string(&bytes, TAG_SOURCE_NAME, name);
    message_put_string(&bytes, TAG_SOURCE_TEXT, text);
    message = message_view(&bytes);
    return message_load_policy(&message, out, &error);
}

TEST(a_policy_survives_the_trip)
{
    CLEANUP(policy_free_p) struct policy *sent = NULL;
    CLEANUP(policy_free_p) struct policy *received = NULL;
    AUTO_BUF struct buf bytes = {0};
    struct message message;
    struct error error;

    assert_int_equal(load("/team.yaml", "version: 1\nmode: audit\n", &sent), 0);
    message_begin(&bytes, MESSAGE_APPLY);
    message_put_policy(&bytes, sent);
    message = message_view(&bytes);
    assert_int_equal(message_load_policy(&message, &received, &error), 0);
    assert_true(received->audit);
    assert_string_equal(received->hash, sent->hash);
}

TEST(a_request_cannot_make_the_collector_read_a_file)
{
    struct policy *policy = NULL;

    assert_true(load("/team.yaml",
                     "version: 1\nextends: " SOURCE_DIR "/rules/profiles/strict.yaml\n",
                     &policy) < 0);
    assert_true(load("relative.yaml", "version: 1\n", &policy) < 0);
    assert_true(load("/team.yaml", NULL, &policy) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_come_back),
        cmocka_unit_test(every_prefix_waits_for_more),
        cmocka_unit_test(no_changed_byte_leads_outside_the_message),
        cmocka_unit_test(a_policy_survives_the_trip),
        cmocka_unit_test(a_request_cannot_make_the_collector_read_a_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
