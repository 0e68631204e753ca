#include "../samples.h"
#include "exporters/ocsf.h"
#include "journal/members.h"

TEST(every_member_survives_and_no_line_acts_on_a_terminal)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};

    for (uint64_t seed = 1, i = 0; i < 5000; i++) {
        struct event_session session =
            sample_session(1 + draw(&seed, SESSION_ID_MASK), draw(&seed, 2));
        AUTO_FREE struct event *event = NULL;
        AUTO_BUF struct buf line = {0};
        AUTO_BUF struct buf shown = {0};
        struct error error;

        session.host = draw(&seed, 2);
        session.agent = draw(&seed, 2) ? TEXT("\xff\"") : TEXT("");
        session.workload = draw(&seed, 2) ? sample_workload() : (struct workload){0};
        if (draw(&seed, 2))
            *workload_member(&session.workload, 1 + draw(&seed, WORKLOAD_MEMBERS - 1)) = TEXT("");
        event = draw_event(&seed, &session, draw_number(&seed));
        ocsf_encode(&line, event);
        if (ocsf_decode(&decoder, (struct text){line.data, line.size}, &error) < 0)
            fail_msg("%s: %s", error.message, buf_string(&line));
        assert_same_event(event, &decoder.event);
        text_escape(&shown, line.data, line.size);
        assert_int_equal(shown.size, line.size);
    }
}

static const char *encoded(struct event event)
{
    static char text[8192];
    const struct event_session session = sample_session(0x7f3a, 0);
    AUTO_BUF struct buf line = {0};

    event.session = &session;
    ocsf_encode(&line, &event);
    snprintf(text, sizeof(text), "%s", buf_string(&line));
    return text;
}

TEST(outcomes_have_the_ids_of_the_contract)
{
    static const char *const ids[] = {
        [PK_DENIED] = "\"action_id\":2,\"disposition_id\":2,\"status_id\":2,\"is_alert\":true",
        [PK_WOULD_DENY] = "\"action_id\":3,\"disposition_id\":15,\"is_alert\":true",
        [PK_ALERTED] = "\"action_id\":3,\"disposition_id\":19,\"is_alert\":true",
        [PK_EXCEPTED] = "\"action_id\":1,\"disposition_id\":1,\"unmapped\"",
        [PK_RECORDED] = "\"action_id\":3,\"disposition_id\":17,\"unmapped\"",
    };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        assert_has(encoded((struct event){.type = EVENT_FILE, .outcome = (uint8_t)i}), ids[i]);
}

TEST(arguments_that_were_cut_or_unreadable_are_flagged)
{
    const struct event_process cut = {.args = TEXT("sh\0-c\0a b\0"), .flags = PROCESS_ARGS_CUT};
    const struct event_process unknown = {.flags = PROCESS_ARGS_UNKNOWN};
    const char *line =
        encoded((struct event){.type = EVENT_EXEC, .process = &cut, .parent = &unknown});

    assert_has(line, "\"is_truncated\":true");
    assert_has(line, "\"cmd_line\":\"sh -c a b\"");
    assert_has(line, "\"args_cut\":true,\"arg_sizes\":[2,2,3]");
    assert_has(line, "\"args_unknown\":true");
}

TEST(fields_nest_and_never_repeat_a_key)
{
    const struct event_field fields[] = {
        field_number("a.x", 1), field_number("b", 2),    field_number("a.y", 3),
        field_number("b.z", 4), field_number("rule", 5), field_number("agent.name", 6),
    };

    assert_has(encoded((struct event){.type = EVENT_START,
                                      .rule = TEXT("r"),
                                      .fields = fields,
                                      .field_count = ARRAY_SIZE(fields)}),
               "\"unmapped\":{\"agent\":{\"name\":\"claude-code\"},\"rule\":\"r\","
               "\"a\":{\"x\":1,\"y\":3},\"b\":2,\"picket\":");
}

TEST(a_name_is_measured_in_its_bytes_and_not_in_their_escapes)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    char name[258] = {0};
    struct event_field field;
    const struct event event = {.type = EVENT_START, .fields = &field, .field_count = 1};

    memset(name, 0xff, 256);
    field = field_number(name, 1);
    assert_int_equal(ocsf_decode(&decoder, text_of(encoded(event)), NULL), 0);
    assert_int_equal(decoder.event.field_count, 1);
    assert_true(text_equal(decoder.event.fields[0].name, field.name));

    name[256] = 'a';
    field = field_number(name, 1);
    assert_int_equal(ocsf_decode(&decoder, text_of(encoded(event)), NULL), -EBADMSG);
}

TEST(kept_fragments_change_no_byte)
{
    const struct event_session sessions[] = {sample_session(1, 0), sample_session(2, 1)};
    CLEANUP(fragments_free_p) struct fragments *known = fragments_new();
    struct event *events[300];
    uint64_t seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        events[i] = draw_event(&seed, &sessions[i % 2], i);
    for (size_t i = 0; i < 20000; i++) {
        /* Neighbours recur, each time with one member of another event. */
        struct event event = *events[(i / 100 + draw(&seed, 3)) % ARRAY_SIZE(events)];
        struct member member = event_members[draw(&seed, ARRAY_SIZE(event_members))];
        AUTO_BUF struct buf plain = {0}, quick = {0};

        if (member.kind != MEMBER_PROCESS && member.offset != offsetof(struct event, field_count) &&
            member.offset != offsetof(struct event, ancestry_count))
            memcpy((char *)&event + member.offset,
                   (char *)events[draw(&seed, ARRAY_SIZE(events))] + member.offset, member.size);
        event.time = event.sequence = i;
        ocsf_encode(&plain, &event);
        ocsf_encode_with(&quick, known, &event);
        assert_string_equal(buf_string(&quick), buf_string(&plain));
    }
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        free(events[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_survives_and_no_line_acts_on_a_terminal),
        cmocka_unit_test(outcomes_have_the_ids_of_the_contract),
        cmocka_unit_test(arguments_that_were_cut_or_unreadable_are_flagged),
        cmocka_unit_test(fields_nest_and_never_repeat_a_key),
        cmocka_unit_test(a_name_is_measured_in_its_bytes_and_not_in_their_escapes),
        cmocka_unit_test(kept_fragments_change_no_byte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
