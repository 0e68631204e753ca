#include <jansson.h>

#include "../samples.h"
#include "base/mem.h"
#include "event/members.h"
#include "exporters/format/ecs.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_decode.h"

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

TEST(the_cache_changes_no_byte)
{
    const struct event_session session = sample_session(1, 0);
    const struct event_process first = {.pid = 1}, second = {.pid = 2, .args = TEXT("a b\0")};
    const process_ref processes[] = {NULL, &first, &second};
    struct actor_cache cache = {0};

    for (uint64_t seed = 1, i = 0; i < 5000; i++) {
        AUTO_FREE struct event *event = draw_event(&seed, &session, i);
        AUTO_BUF struct buf plain = {0};
        AUTO_BUF struct buf cached = {0};

        event->process = processes[draw(&seed, ARRAY_SIZE(processes))];
        event->parent = processes[draw(&seed, ARRAY_SIZE(processes))];
        ocsf_encode(&plain, event);
        ocsf_encode_cached(&cached, event, &cache);
        assert_string_equal(buf_string(&cached), buf_string(&plain));
    }
    assert_non_null(cache.process);
    buf_free(&cache.text);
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
        foreign_field("a.x", FIELD_NUMBER, 1),  foreign_field("b", FIELD_NUMBER, 2),
        foreign_field("a.y", FIELD_NUMBER, 3),  foreign_field("b.z", FIELD_NUMBER, 4),
        foreign_field("rule", FIELD_NUMBER, 5), foreign_field("agent.name", FIELD_NUMBER, 6),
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
    field = foreign_field(name, FIELD_NUMBER, 1);
    assert_int_equal(ocsf_decode(&decoder, text_of(encoded(event)), NULL), 0);
    assert_int_equal(decoder.event.field_count, 1);
    assert_true(text_equal(decoder.event.fields[0].name, field.name));

    name[256] = 'a';
    field = foreign_field(name, FIELD_NUMBER, 1);
    assert_int_equal(ocsf_decode(&decoder, text_of(encoded(event)), NULL), -EBADMSG);
}

static const json_t *json_at(const json_t *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t)(dot - path));
    return json_object_get(object, path);
}

/* `prefix` is the path at which the struct's own OCSF paths start. */
static void assert_paths(const struct event *event, const char *prefix,
                         const struct member *members, size_t count)
{
    AUTO_BUF struct buf ocsf = {0}, ecs = {0};
    json_t *ocsf_root, *ecs_root;

    ocsf_encode(&ocsf, event);
    ecs_encode(&ecs, event);
    assert_non_null(ocsf_root = json_loadb(ocsf.data, ocsf.size, JSON_REJECT_DUPLICATES, NULL));
    assert_non_null(ecs_root = json_loadb(ecs.data, ecs.size, JSON_REJECT_DUPLICATES, NULL));
    for (const struct member *m = members; m < members + count; m++) {
        if (m->kind && *m->ocsf &&
            !json_at(*prefix ? json_at(ocsf_root, prefix) : ocsf_root, m->ocsf))
            fail_msg("no PUT_PLAIN() writes the OCSF path %s", m->ocsf);
        if (m->kind && *m->ecs && !json_at(ecs_root, m->ecs))
            fail_msg("no PUT_PLAIN() writes the ECS path %s", m->ecs);
    }
    json_decref(ocsf_root);
    json_decref(ecs_root);
}

TEST(every_path_of_the_schema_is_written_and_read_back)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    struct event_session session = {.id = 1};
    struct event_process process = {0};
    struct event event = {
        .type = EVENT_STATUS, .severity = 1, .session = &session, .process = &process};
    AUTO_BUF struct buf line = {0};

    set_plain_members(&event, MEMBERS(event));
    set_plain_members(&process, MEMBERS(process));
    set_plain_members(&session, MEMBERS(session));
    set_plain_members(&session.workload, MEMBERS(workload));
    assert_paths(&event, "", MEMBERS(event));
    assert_paths(&event, "actor.process", MEMBERS(process));
    assert_paths(&event, "", MEMBERS(session));
    assert_paths(&event, "", MEMBERS(workload));
    ocsf_encode(&line, &event);
    assert_int_equal(ocsf_decode(&decoder, (struct text){line.data, line.size}, NULL), 0);
    assert_same_event(&event, &decoder.event);
}

/* An index gives a member the type of its first value, and a list that of its items. */
static void note_types(json_t *types, const char *path, json_t *value)
{
    json_int_t type = json_is_boolean(value) ? JSON_TRUE : json_typeof(value);
    const json_t *known = json_object_get(types, path);
    const char *key;
    json_t *member;

    for (size_t i = 0; i < json_array_size(value); i++)
        note_types(types, path, json_array_get(value, i));
    if (json_is_array(value))
        return;
    if (known && json_integer_value(known) != type)
        fail_msg("%s has two types", path);
    json_object_set_new(types, path, json_integer(type));
    json_object_foreach(value, key, member)
    {
        AUTO_FREE char *below = xasprintf("%s.%s", path, key);

        note_types(types, below, member);
    }
}

TEST(each_member_has_one_type)
{
    json_t *types = json_object();

    for (uint64_t seed = 1, i = 0; i < 2000; i++) {
        const struct event_session session = sample_session(1, 0);
        AUTO_FREE struct event *event = draw_event(&seed, &session, i);
        AUTO_BUF struct buf line = {0};
        json_t *root;

        /* The names of these are drawn at random too. */
        event->field_count = 0;
        ocsf_encode(&line, event);
        assert_non_null(root = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL));
        note_types(types, "", root);
        json_decref(root);
    }
    assert_non_null(json_object_get(types, ".unmapped.picket.op"));
    json_decref(types);
    assert_has(encoded((struct event){.type = EVENT_TOOL_CALL, .op = 1}), "\"op\":\"before\"");
}

TEST(a_process_with_no_login_has_no_login_uid)
{
    const struct event_session session = sample_session(1, 0);
    const struct event_process process = {.pid = 1, .login_uid = UINT32_MAX};
    const struct event event = {
        .type = EVENT_EXEC, .session = &session, .process = &process, .parent = &process};
    AUTO_BUF struct buf ecs = {0};

    assert_null(strstr(encoded(event), "auid"));
    ecs_encode(&ecs, &event);
    assert_null(strstr(buf_string(&ecs), "login_uid"));
    assert_null(strstr(buf_string(&ecs), "{}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_survives_and_no_line_acts_on_a_terminal),
        cmocka_unit_test(the_cache_changes_no_byte),
        cmocka_unit_test(outcomes_have_the_ids_of_the_contract),
        cmocka_unit_test(arguments_that_were_cut_or_unreadable_are_flagged),
        cmocka_unit_test(fields_nest_and_never_repeat_a_key),
        cmocka_unit_test(a_name_is_measured_in_its_bytes_and_not_in_their_escapes),
        cmocka_unit_test(every_path_of_the_schema_is_written_and_read_back),
        cmocka_unit_test(each_member_has_one_type),
        cmocka_unit_test(a_process_with_no_login_has_no_login_uid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
