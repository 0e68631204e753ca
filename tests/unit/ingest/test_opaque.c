#include "event/event.h"
#include "ingest/session.h"
#include "rig.h"

static void start_qemu(uint32_t pid)
{
    queue_exec(pid, SHELL, "/usr/bin/qemu-system-x86_64", ARGS("qemu-system-x86_64\0disk"));
    flush();
}

TEST(each_runtime_is_announced_once_also_across_a_restart)
{
    start_qemu(101);
    assert_text(event_field_text(last(EVENT_STATUS, NULL), FIELD_STATUS), "opaque");
    assert_text(event_field_text(last(EVENT_STATUS, NULL), FIELD_RUNTIME), "QEMU");
    assert_int_equal(notice_count(), 1);
    start_qemu(102);
    restart(rig.count);
    start_qemu(103);
    assert_int_equal(count_of(EVENT_STATUS, NULL), 1);

    ingest_opaque(rig.session, NULL);
    ingest_opaque(rig.session, "gVisor");
    flush();
    assert_int_equal(count_of(EVENT_STATUS, NULL), 2);
    assert_numbered_in_order();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_runtime_is_announced_once_also_across_a_restart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
