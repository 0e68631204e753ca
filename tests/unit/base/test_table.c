#include "tests/unit/unit.h"

#include "base/cleanup.h"
#include "base/table.h"

TEST(agrees_with_an_array_under_random_changes)
{
    CLEANUP(table_free) struct table table = {0};
    static char values[500];
    void *model[sizeof(values)] = {0};
    unsigned seed = 1;

    for (int i = 0; i < 100000; i++) {
        uint64_t key = (unsigned)rand_r(&seed) % sizeof(values);
        void *value = rand_r(&seed) % 2 ? &values[key] : NULL;

        assert_ptr_equal(table_get(&table, key), model[key]);
        assert_ptr_equal(value ? table_put(&table, key, value) : table_remove(&table, key),
                         model[key]);
        model[key] = value;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_an_array_under_random_changes)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
