/* The report's arithmetic and limits, which a recorded story does not reach. */
#include "abi/policy.h"
#include "base/mem.h"
#include "forensics/report/html.h"
#include "forensics/report/lineage.h"
#include "forensics/report/report.h"
#include "forensics/report/report_text.h"
#include "recorded.h"

static const struct source_notes no_notes = {.name = "test"};

struct rig {
    struct report *report;
    struct buf text;
    uint64_t sequence;
};

static void rig_free(struct rig *rig)
{
    report_free(rig->report);
    buf_free(&rig->text);
}

static void add(struct rig *rig, struct event event)
{
    event.sequence = ++rig->sequence;
    report_add(rig->report, &event);
}

static struct rig started_in(const char *cwd)
{
    const struct event_field fields[] = {field_text(FIELD_CWD, text_of(cwd)),
                                         field_text(FIELD_HOME, text_of("/home/dev"))};
    struct rig rig = {.report = report_new(recorded_session.id)};
    struct event start = recorded(EVENT_START, NULL, NULL);

    start.fields = fields;
    start.field_count = ARRAY_SIZE(fields);
    add(&rig, start);
    return rig;
}

#define RIG(cwd) CLEANUP(rig_free) struct rig rig = started_in(cwd)

static const char *finish(struct rig *rig)
{
    add(rig, recorded(EVENT_STOP, NULL, NULL));
    report_finish(rig->report, &no_notes);
    report_write_text(&rig->text, rig->report, false);
    return buf_string(&rig->text);
}

static void change(struct rig *rig, enum pk_file_op op, const char *format, int number)
{
    AUTO_FREE char *path = xasprintf(format, number);
    struct event event = recorded(EVENT_FILE, "/bin/tool", path);

    event.op = op;
    event.access = PK_ACCESS_WRITE;
    add(rig, event);
}

static void lose(struct rig *rig, uint64_t count, bool numbered)
{
    const struct event_field fields[] = {field_text(FIELD_GAP_REASON, text_of("cause")),
                                         field_number(FIELD_GAP_TOTAL, count)};
    struct event loss = recorded(EVENT_LOSS, NULL, NULL);

    loss.count = count;
    loss.fields = fields;
    loss.field_count = numbered ? 1 : 2;
    rig->sequence += numbered ? count - 1 : 0;
    add(rig, loss);
}

TEST(announced_losses_are_not_counted_again_and_hide_no_hole)
{
    RIG("/w");

    lose(&rig, 1000, true);
    rig.sequence += 7;
    lose(&rig, 500, false);
    assert_has(finish(&rig), "RECORD: PARTIAL\n  ! 1,500 events lost while recording (cause).\n"
                             "  ! 7 events missing");
}

TEST(a_lost_protection_makes_the_record_partial)
{
    RIG("/w");
    struct event status = recorded(EVENT_STATUS, NULL, NULL);

    status.severity = 4;
    status.message = text_of("files were unguarded");
    add(&rig, status);
    assert_has(finish(&rig), "PARTIAL\n  ! At 1970-01-01 00:00:01 UTC: files were unguarded");
}

TEST(a_path_is_placed_by_where_it_leads)
{
    RIG("/home/dev/app");

    change(&rig, PK_FILE_OPEN, "/home/dev/app/../.profile", 0);
    change(&rig, PK_FILE_OPEN, "/home/dev/app2/a", 0);
    change(&rig, PK_FILE_OPEN, "/home/dev/app/./a", 0);
    change(&rig, PK_FILE_OPEN, "/tmp/../etc/a", 0);
    change(&rig, PK_FILE_OPEN, "/tmp/a", 0);
    assert_has(finish(&rig), " Changed outside the workspace:\n"
                             "  /etc/a  (written by tool)\n"
                             "  /home/dev/.profile  (written by tool)\n"
                             "  /home/dev/app2/a  (written by tool)\n"
                             " Changed in the workspace:\n"
                             "  /home/dev/app/a  (written by tool)\n"
                             " Changed in temporary folders:\n"
                             "  /tmp/a  (written by tool)\n");
}

TEST(only_a_file_that_was_there_before_and_is_gone_counts_as_deleted)
{
    RIG("/w");

    change(&rig, PK_FILE_CREATE, "/w/scratch", 0);
    change(&rig, PK_FILE_DELETE, "/w/scratch", 0);
    change(&rig, PK_FILE_DELETE, "/w/replaced", 0);
    change(&rig, PK_FILE_CREATE, "/w/replaced", 0);
    change(&rig, PK_FILE_DELETE, "/w/went", 0);
    assert_has(finish(&rig), " Deleted in the workspace:\n  /w/went  (deleted by tool)\n Changed");
}

TEST(folding_keeps_a_lone_file_in_sight)
{
    RIG("/w");

    change(&rig, PK_FILE_ATTRIBUTES, "/home/dev", 0);
    for (int i = 0; i < 3000; i++)
        change(&rig, PK_FILE_OPEN, i % 2 ? "/home/dev/.cache/%d" : "/home/dev/z/%d/a", i);
    change(&rig, PK_FILE_OPEN, "/home/dev/.config/autostart/x", 0);
    assert_has(finish(&rig), "  /home/dev  (attributes by tool)\n"
                             "  /home/dev/.cache/  (1,500 paths: written by tool)\n"
                             "  /home/dev/.config/autostart/x  (written by tool)\n"
                             "  /home/dev/z/  (1,500 paths: written by tool)\n");
}

TEST(a_flood_is_bounded_admitted_and_hides_no_other_section_or_rule)
{
    RIG("/w");
    const struct rowset *inside = &rig.report->sections[SECTION_WORKSPACE];
    struct event last;

    for (int i = 0; i < 100000; i++) {
        AUTO_FREE char *path = xasprintf("/keys/%d", i);

        change(&rig, PK_FILE_CREATE, "/w/%d", i);
        add(&rig, denied(recorded(EVENT_FILE, "/bin/tool", path), "team.keys"));
    }
    change(&rig, PK_FILE_DELETE, "/srv/data", 0);
    last = denied(recorded(EVENT_FILE, "/bin/tool", "/home/dev/.aws/credentials"), "cred.aws");
    last.severity = 4;
    add(&rig, last);
    assert_has(finish(&rig), "PARTIAL\n  ! This report's lists had no room for");
    assert_true(inside->unlisted > 0);
    assert_int_equal(inside->count + inside->unlisted, 100000);
    assert_has(rig.text.data, "denies it: 202\n  00:00:01  read /home/dev/.aws/credentials\n");
    assert_has(rig.text.data, "/srv/data  (deleted");
}

TEST(what_got_past_the_engine_is_an_exposure)
{
    RIG("/w");
    struct event killed = denied(recorded(EVENT_FILE, "/bin/tool", "/key"), "team.keys");

    killed.outcome = PK_DENIED;
    killed.flags = PK_FLAG_SECRET | PK_FLAG_KILLED;
    add(&rig, killed);
    add(&rig, denied(recorded_connect(NULL, "192.0.2.1", 80), "net.metadata"));
    assert_has(finish(&rig), "to rotate: 2\n  00:00:01  read /key (it succeeded, so the process");
}

TEST(a_full_page_says_so_and_still_takes_a_denial)
{
    RIG("/w");
    AUTO_FREE char *written = NULL;
    size_t size;
    AUTO_FCLOSE FILE *stream = open_memstream(&written, &size);
    CLEANUP(html_free_p) struct html *page = html_new(stream);
    struct event event = recorded(EVENT_FILE, "/bin/tool", "/a");

    for (int i = 0; i < 250003; i++)
        html_add(page, &event);
    event = denied(recorded(EVENT_FILE, "/bin/tool", "/late"), "team.keys");
    html_add(page, &event);
    finish(&rig);
    html_finish(page, rig.report, "test");
    fflush(stream);
    assert_non_null(strstr(written, "\"read /late\""));
    assert_non_null(strstr(written, "\"complete\":false,\"faults\":[\"This page's timeline had no "
                                    "room for 3 later events"));
}

static struct node *run(struct lineage *lineage, uint32_t pid, uint64_t exec_id, uint64_t parent)
{
    const struct event_process process = {.pid = pid, .exec_id = exec_id},
                               above = {.exec_id = parent};

    return lineage_add(lineage,
                       &(struct event){.type = EVENT_EXEC, .process = &process, .parent = &above});
}

TEST(a_long_session_keeps_a_bounded_tree_with_its_idle_ancestors)
{
    CLEANUP(lineage_free) struct lineage lineage = {0};
    const struct node *node = NULL;

    run(&lineage, 1, 1, 0);
    run(&lineage, 2, 2, 1);
    for (uint32_t pid = 3; pid < 200000; pid++)
        node = run(&lineage, pid, pid, 2);
    assert_true(lineage.young.nodes.count + lineage.old.nodes.count <= 100010);
    assert_int_equal(node->depth, 2);
    assert_int_equal(lineage_parent(&lineage, lineage_parent(&lineage, node))->pid, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(announced_losses_are_not_counted_again_and_hide_no_hole),
        cmocka_unit_test(a_lost_protection_makes_the_record_partial),
        cmocka_unit_test(a_path_is_placed_by_where_it_leads),
        cmocka_unit_test(only_a_file_that_was_there_before_and_is_gone_counts_as_deleted),
        cmocka_unit_test(folding_keeps_a_lone_file_in_sight),
        cmocka_unit_test(a_flood_is_bounded_admitted_and_hides_no_other_section_or_rule),
        cmocka_unit_test(what_got_past_the_engine_is_an_exposure),
        cmocka_unit_test(a_full_page_says_so_and_still_takes_a_denial),
        cmocka_unit_test(a_long_session_keeps_a_bounded_tree_with_its_idle_ancestors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
