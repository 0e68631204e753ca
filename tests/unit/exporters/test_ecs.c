#include <jansson.h>

#include "../samples.h"
#include "base/json.h"
#include "base/mem.h"
#include "exporters/format/ecs.h"

/* Notes the JSON type of each name below `value`, and fails if a name has had another. */
static void note_types(json_t *types, const char *name, json_t *value)
{
    int type = (int)json_typeof(value);
    const char *key;
    json_t *inner;
    size_t i;

    if (type == JSON_FALSE)
        type = JSON_TRUE;
    if (type == JSON_ARRAY) {
        json_array_foreach(value, i, inner) note_types(types, name, inner);
        return;
    }
    if (!json_object_get(types, name))
        json_object_set_new(types, name, json_integer(type));
    if (type == JSON_NULL || json_integer_value(json_object_get(types, name)) != type)
        fail_msg("%s is null, or has two types", name);
    json_object_foreach(value, key, inner)
    {
        AUTO_FREE char *below = xasprintf("%s.%s", name, key);

        note_types(types, below, inner);
    }
}

static void assert_recovers(const json_t *root, const char *object, const char *key,
                            struct text bytes)
{
    const json_t *string = json_object_get(json_object_get(root, object), key);
    AUTO_BUF struct buf recovered = {0};

    if (string)
        json_recover(&recovered, text_of(json_string_value(string)));
    assert_true(text_equal((struct text){recovered.data, recovered.size}, bytes));
}

TEST(any_event_is_safe_json_in_which_a_name_has_one_type)
{
    json_t *types = json_object();

    for (uint64_t seed = 1, i = 0; i < 2000; i++) {
        struct event_session session = sample_session(1 + draw(&seed, 99), draw(&seed, 2));
        AUTO_FREE struct event *event = NULL;
        AUTO_BUF struct buf line = {0};
        AUTO_BUF struct buf shown = {0};
        json_error_t fault;
        json_t *root;

        session.workload = draw(&seed, 2) ? sample_workload() : (struct workload){0};
        event = draw_event(&seed, &session, draw_number(&seed));
        ecs_encode(&line, event);
        if ((root = json_loadb(line.data, line.size, JSON_REJECT_DUPLICATES, &fault)))
            note_types(types, "", root);
        else
            fail_msg("%s: %s", fault.text, buf_string(&line));
        assert_recovers(root, "process", "executable",
                        event->process ? event->process->path : TEXT(""));
        assert_recovers(root, "container", "name", session.workload.container_name);
        assert_recovers(root, "rule", "id", event->rule);
        text_escape(&shown, line.data, line.size);
        assert_int_equal(shown.size, line.size);
        json_decref(root);
    }
    json_decref(types);
}

static const char *encoded(struct event event)
{
    static char text[8192];
    struct event_session session = sample_session(0x7f3a, 0);
    AUTO_BUF struct buf line = {0};

    session.workload = sample_workload();
    event.session = &session;
    ecs_encode(&line, &event);
    snprintf(text, sizeof(text), "%s", buf_string(&line));
    return text;
}

TEST(a_path_is_split_into_its_parts)
{
    static const char *const cases[][2] = {
        {"/a/b.tar.gz", "\"name\":\"b.tar.gz\",\"directory\":\"/a\",\"extension\":\"gz\"}"},
        {"/a.d/.bashrc", "\"name\":\".bashrc\",\"directory\":\"/a.d\"}"},
        {"/top", "\"name\":\"top\",\"directory\":\"/\"}"},
        {"/", "\"path\":\"/\",\"directory\":\"/\"}"},
        {"bare.", "\"name\":\"bare.\"}"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_has(encoded((struct event){.type = EVENT_FILE, .target = text_of(cases[i][0])}),
                   cases[i][1]);
}

TEST(a_cut_is_flagged_on_the_name_that_was_cut)
{
    struct event event = {.type = EVENT_FILE,
                          .op = PK_FILE_RENAME,
                          .target = TEXT("old"),
                          .second = TEXT("new"),
                          .second_cut = true};

    assert_has(encoded(event), "\"file\":{\"path\":\"new\"");
    assert_has(encoded(event), "\"old_path\":\"old\",\"path_cut\":true}");
    event.target_cut = true;
    event.second_cut = false;
    assert_has(encoded(event), "\"old_path\":\"old\",\"old_path_cut\":true}");
}

TEST(an_event_names_its_container_pod_and_unit)
{
    const char *line = encoded((struct event){.type = EVENT_START});

    assert_has(line, "\"container\":{\"id\":\"3f2a9c01b7de\"");
    assert_has(line, "{\"name\":\"localhost/web:1\",\"hash\":{\"all\":[\"sha256:77af\"]}}");
    assert_has(line, "\"namespace\":\"shop\",\"resource\":{\"type\":\"pod\",\"name\":\"web-0\"");
    assert_has(line, "\"unit\":\"agent@1.service\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_event_is_safe_json_in_which_a_name_has_one_type),
        cmocka_unit_test(a_path_is_split_into_its_parts),
        cmocka_unit_test(a_cut_is_flagged_on_the_name_that_was_cut),
        cmocka_unit_test(an_event_names_its_container_pod_and_unit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
