#include <malloc.h>

#include "../samples.h"
#include "base/cleanup.h"
#include "base/mem.h"
#include "event/event.h"

TEST(the_schema_names_a_field_and_sets_its_kind)
{
    const struct event_field fields[] = {field_bool(FIELD_HEALTHY, true),
                                         field_list(FIELD_PROBLEMS, TEXT("a\0")),
                                         field_number(FIELD_GAP_FIRST, 7)};
    const struct event event = {.fields = fields, .field_count = ARRAY_SIZE(fields)};

    assert_true(fields[0].kind == FIELD_BOOL && fields[1].kind == FIELD_LIST);
    assert_true(text_equal(fields[2].name, TEXT("gap.first")));
    assert_int_equal(event_field_number(&event, FIELD_GAP_FIRST), 7);
    assert_null(event_field(&event, FIELD_GAP_LAST));
}

TEST(a_star_in_a_name_stands_for_any_text)
{
    AUTO_BUF struct buf name = {0};
    const struct event_field lost = field_for(field_number(FIELD_SINKS_LOST, 3), "soc", &name);
    const struct event_field bare = foreign_field("sinks.lost", FIELD_NUMBER, 0);

    assert_true(text_equal(lost.name, TEXT("sinks.soc.lost")) && lost.number == 3);
    assert_true(field_is(&lost, FIELD_SINKS_LOST));
    assert_false(field_is(&lost, FIELD_SINKS_BACKLOG));
    assert_false(field_is(&bare, FIELD_SINKS_LOST));
}

TEST(what_a_process_does_is_not_urgent_by_its_type)
{
    assert_int_equal(types_with(TRAIT_ACTION) & types_with(TRAIT_URGENT), 0);
    assert_false(type_has(EVENT_PROXY, TRAIT_URGENT));
    assert_false(type_has(EVENT_ATTEMPT, TRAIT_URGENT));
    assert_true(type_has(EVENT_FINDING, TRAIT_URGENT));
    assert_false(type_has(EVENT_NONE, ~0U));
}

TEST(a_copy_outlives_its_original)
{
    struct event_session session = sample_session(1, 0);

    session.workload = sample_workload();
    for (uint64_t seed = 1; seed < 200; seed++) {
        struct event *original = draw_event(&(uint64_t){seed}, &session, seed);
        AUTO_FREE struct event *copy = event_copy(original);
        AUTO_FREE struct event *again = draw_event(&(uint64_t){seed}, &session, seed);

        memset(original, 0xff, malloc_usable_size(original));
        assert_same_event(again, copy);
        free(original);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schema_names_a_field_and_sets_its_kind),
        cmocka_unit_test(a_star_in_a_name_stands_for_any_text),
        cmocka_unit_test(what_a_process_does_is_not_urgent_by_its_type),
        cmocka_unit_test(a_copy_outlives_its_original),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
