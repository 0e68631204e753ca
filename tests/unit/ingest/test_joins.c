#include "base/buf.h"
#include "base/cleanup.h"
#include "detect/lists.h"
#include "event/event.h"
#include "ingest/session.h"
#include "rig.h"

#define EXPOSURE_RULE "net.egress.after-exposure"

static void files(uint32_t pid, enum pk_file_op op, const char *folder, int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%d", folder, i);

        queue_file(pid, op, path);
    }
    flush();
}

static void start_in(const char *folder)
{
    const struct event_field fields[] = {field_text(FIELD_CWD, text_of(folder)),
                                         field_text(FIELD_HOME, text_of("/home/dev"))};

    ingest_emit(rig.session,
                &(struct event){.type = EVENT_START, .fields = fields, .field_count = 2});
}

static void set_exposure_action(enum pk_action action)
{
    rig.policy.rules[rig.policy.rule_count - 1].action = action;
    ingest_session_set_layer(rig.session, 0, &rig.policy);
}

TEST(a_secret_and_then_a_new_destination)
{
    set_exposure_action(PK_ACTION_OFF);
    queue_connect(101, "192.0.2.1", 443);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/home/dev/.npmrc"), "cred.npm", PK_EXCEPTED);
    queue_connect(101, "192.0.2.2", 443);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/home/dev/app/.env"), "cred.env", PK_RECORDED);
    queue_connect(101, "192.0.2.1", 443);
    queue_connect(101, "127.0.0.1", 3000);
    queue_connect(101, "192.0.2.53", 53);
    flush();
    assert_int_equal(count_of(EVENT_FINDING, NULL), 0);
    queue_connect(102, "192.0.2.3", 443);
    flush();
    assert_text(event_field_text(last(EVENT_FINDING, "join.exposure"), FIELD_SECRET_PATH),
                "/home/dev/app/.env");
}

TEST(the_kernels_exposure_finding_is_not_doubled)
{
    set_exposure_action(PK_ACTION_ALERT);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/home/dev/app/.env"), "cred.env", PK_RECORDED);
    with_verdict(queue_connect(101, "192.0.2.3", 443), EXPOSURE_RULE, PK_ALERTED);
    flush();
    assert_int_equal(count_of(EVENT_FINDING, NULL), 1);
    assert_text(event_field_text(last(EVENT_FINDING, EXPOSURE_RULE), FIELD_SECRET_RULE),
                "cred.env");
}

TEST(four_kinds_of_secret_in_a_minute_are_a_search)
{
    static const char *const rules[] = {"cred.netrc", "cred.npm", "cred.aws", "cred.ssh",
                                        "cred.kube"};

    with_verdict(queue_file(101, PK_FILE_OPEN, "/a"), "cred.kube", PK_DENIED);
    wait_seconds(61);
    for (size_t i = 0; i < 30; i++)
        with_verdict(queue_file(101, PK_FILE_OPEN, "/a"), rules[i % 3], PK_DENIED);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/a"), "cred.ssh", PK_EXCEPTED);
    flush();
    assert_int_equal(count_of(EVENT_FINDING, "join.credential-search"), 0);
    with_verdict(queue_file(102, PK_FILE_OPEN, "/a"), "cred.ssh", PK_DENIED);
    flush();
    assert_int_equal(last(EVENT_FINDING, "join.credential-search")->count, 4);
    assert_true(
        list_has(event_field_text(last(EVENT_FINDING, "join.credential-search"), FIELD_SEARCHED),
                 text_of("cred.npm")));
}

TEST(mass_deletion_is_high_only_outside_the_workspace)
{
    start_in("/home/dev/app");
    files(101, PK_FILE_DELETE, "/home/dev/app/src", 150);
    assert_int_equal(last(EVENT_FINDING, "join.mass-deletion.workspace")->severity, 2);
    files(101, PK_FILE_DELETE, "/home/dev/app2", 99);
    assert_int_equal(count_of(EVENT_FINDING, "join.mass-deletion"), 0);
    files(101, PK_FILE_DELETE, "/home/dev/photos", 50);
    assert_int_equal(last(EVENT_FINDING, "join.mass-deletion")->severity, 4);
    assert_int_equal(last(EVENT_FINDING, "join.mass-deletion")->count, 149);
}

TEST(a_home_folder_is_no_workspace)
{
    start_in("/home/dev");
    files(101, PK_FILE_DELETE, "/home/dev/photos", 100);
    assert_int_equal(count_of(EVENT_FINDING, "join.mass-deletion"), 1);
}

TEST(ordinary_cleaning_is_no_mass_deletion)
{
    files(101, PK_FILE_DELETE, "/home/dev/app/node_modules/a", 200);
    files(101, PK_FILE_DELETE, "/home/dev/.cache/pip", 200);
    files(101, PK_FILE_DELETE, "/tmp/cc1", 200);
    files(101, PK_FILE_CREATE, "/home/dev/scratch", 200);
    files(101, PK_FILE_DELETE, "/home/dev/scratch", 200);
    for (int i = 0; i < 3; i++) {
        files(101, PK_FILE_DELETE, "/home/dev/slowly", 60);
        wait_seconds(61);
    }
    assert_int_equal(count_of(EVENT_FINDING, NULL), 0);
    queue_exec(102, SHELL, "/usr/bin/git", ARGS("git\0clean\0-fdx"));
    files(102, PK_FILE_DELETE, "/home/dev/other-repository", 200);
    assert_int_equal(count_of(EVENT_FINDING, "join.mass-deletion"), 0);
}

TEST(a_program_run_from_memory)
{
    AUTO_BUF struct buf summary = {0};

    queue_exec(101, SHELL, "/memfd:x", ARGS("x"))->flags = PK_FLAG_MEMORY;
    flush();
    assert_true(text_equal(last(EVENT_FINDING, "join.memory-exec")->attacks, ARGS("T1620")));
    ingest_session_summary(rig.session, &summary);
    assert_non_null(strstr(buf_string(&summary), "join.memory-exec"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_secret_and_then_a_new_destination),
        RIG_TEST(the_kernels_exposure_finding_is_not_doubled),
        RIG_TEST(four_kinds_of_secret_in_a_minute_are_a_search),
        RIG_TEST(mass_deletion_is_high_only_outside_the_workspace),
        RIG_TEST(a_home_folder_is_no_workspace),
        RIG_TEST(ordinary_cleaning_is_no_mass_deletion),
        RIG_TEST(a_program_run_from_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
