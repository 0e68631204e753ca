#include <fcntl.h>

#include "abi/session.h"
#include "base/clock.h"
#include "base/io.h"
#include "event/event.h"
#include "rig.h"

static void fake_process(uint32_t pid, unsigned ticks, struct text args)
{
    AUTO_FREE char *path = xasprintf("%s/%u", rig.proc, pid);
    AUTO_FREE char *stat =
        xasprintf("%u (a) b) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 %u 0\n", pid, ticks);
    AUTO_CLOSE int folder = make_folders(path, 0700) < 0 ? -1 : open(path, O_RDONLY);
    AUTO_FREE char *link = xasprintf("%s/exe", path);

    assert_int_equal(replace_file(folder, "stat", 0600, stat, strlen(stat)), 0);
    assert_int_equal(replace_file(folder, "cmdline", 0600, args.data, args.size), 0);
    assert_int_equal(symlink("/usr/bin/found", link), 0);
}

static const struct event *exit_of(uint32_t pid, uint64_t exec_id)
{
    queue(PK_EXIT, pid)->actor.process.exec_id = exec_id;
    collect();
    return last(EVENT_EXIT, NULL);
}

TEST(a_fork_has_its_parents_command_and_its_own_pid)
{
    const struct event *event;

    queue_exec(101, SHELL, "/usr/bin/mysql", ARGS("mysql\0--password=hunter2"));
    event = exit_of(102, 101);
    assert_int_equal(event->process->pid, 102);
    assert_text(event->process->path, "/usr/bin/mysql");
    assert_text(event->process->cwd, "/home/dev/app");
    assert_text(event->process->user, "root");
    assert_true(text_equal(event->process->args, ARGS("mysql\0--password=***")));
    assert_true(text_equal(event->parent->args, ARGS("sh")));
}

TEST(a_context_record_describes_and_is_no_event)
{
    struct pk_record *record = queue_exec(101, SHELL, "/bin/cat", ARGS("cat"));

    record->flags = PK_FLAG_CONTEXT | PK_FLAG_UNREADABLE;
    record->sequence = 0;
    rig.live.sequence--;
    assert_text(exit_of(101, 101)->process->path, "/bin/cat");
    assert_int_equal(last(EVENT_EXIT, NULL)->process->flags, PROCESS_ARGS_UNKNOWN);
    assert_numbered_in_order();
}

TEST(a_script_stays_the_program_through_env)
{
    add_text(queue_exec(101, SHELL, "/usr/bin/env", ARGS("env")), 3, BYTES("/usr/bin/npm"), 0);
    queue_exec(102, 101, "/usr/bin/node", ARGS("node"));
    queue_exec(103, 102, "/usr/bin/cc", ARGS("cc"));
    assert_text(exit_of(102, 102)->process->script, "/usr/bin/npm");
    assert_text(exit_of(103, 103)->process->script, "");
}

TEST(a_refused_exec_changes_nothing)
{
    with_verdict(queue_exec(SHELL, 0, "/bin/refused", ARGS("refused")), "cred.aws", PK_DENIED);
    assert_text(exit_of(SHELL, SHELL)->process->path, "/bin/sh");
    assert_text(last(EVENT_EXEC, NULL)->process->path, "/bin/refused");
}

TEST(an_outsider_comes_from_proc_unless_its_pid_was_reused)
{
    fake_process(50, 700, ARGS("picket\0run\0--token\0abcdef"));
    queue(PK_EXIT, SHELL)->actor.parent = (struct pk_process){.pid = 50, .start = 7004 * NS_PER_MS};
    queue(PK_EXIT, SHELL)->actor.parent = (struct pk_process){.pid = 50, .start = 3000 * NS_PER_MS};
    collect();
    assert_text(rig.events[1]->parent->name, "a) b");
    assert_true(text_equal(rig.events[1]->parent->args, ARGS("picket\0run\0--token\0***")));
    assert_int_equal(rig.events[2]->parent->flags, PROCESS_ARGS_UNKNOWN);
    assert_text(rig.events[2]->parent->path, "");
}

TEST(a_lost_exec_is_recovered_only_while_the_process_runs_it)
{
    fake_process(101, 0, ARGS("found"));
    rig.members[1] = (struct pk_member){.session = SESSION, .pid = 101, .exec_id = 7};
    assert_int_equal(exit_of(101, 6)->process->flags, PROCESS_ARGS_UNKNOWN);
    assert_int_equal(last(EVENT_EXIT, NULL)->process->exec_id, 0);
    assert_text(exit_of(101, 7)->process->path, "/usr/bin/found");
    assert_int_equal(last(EVENT_EXIT, NULL)->process->flags, 0);
}

TEST(an_entry_lives_while_a_fork_or_a_descendant_does)
{
    queue_exec(101, SHELL, "/bin/gone", ARGS("gone"));
    queue_exec(102, SHELL, "/bin/ancestor", ARGS("ancestor"));
    queue_exec(103, 102, "/bin/forked", ARGS("forked"));
    rig.members[1] = (struct pk_member){.session = SESSION, .pid = 104, .exec_id = 103};
    wait_seconds(11);
    assert_text(exit_of(101, 101)->process->path, "/bin/gone");
    wait_seconds(40);
    assert_int_equal(exit_of(101, 101)->process->flags, PROCESS_ARGS_UNKNOWN);
    assert_text(exit_of(102, 102)->process->path, "/bin/ancestor");
    assert_text(exit_of(104, 103)->process->path, "/bin/forked");
}

TEST(a_flood_of_execs_evicts_the_oldest_that_have_exited)
{
    char args[4000];

    memset(args, '-', sizeof(args));
    queue_exec(101, 0, "/bin/live", ARGS("live"));
    rig.members[1] = (struct pk_member){.session = SESSION, .pid = 101, .exec_id = 101};
    for (uint32_t pid = 1000; pid < 2500; pid++)
        queue_exec(pid, SHELL, "/bin/flood", (struct text){args, sizeof(args)});
    assert_int_equal(exit_of(1000, 1000)->process->flags, PROCESS_ARGS_UNKNOWN);
    assert_text(exit_of(2000, 2000)->process->path, "/bin/flood");
    assert_text(exit_of(101, 101)->process->path, "/bin/live");
}

TEST(ancestry_crosses_a_subshell_and_a_restart)
{
    const struct event *finding;
    struct pk_record *record;

    queue_exec(101, SHELL, "/bin/npm", ARGS("npm"));
    queue_exec(102, 101, "/bin/bash", ARGS("bash"));
    collect();
    restart(rig.count);
    record = with_verdict(queue_file(104, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    record->actor.parent = (struct pk_process){.pid = 103, .start = 103, .exec_id = 102};
    collect();
    finding = last(EVENT_FINDING, NULL);
    assert_int_equal(finding->parent->pid, 103);
    assert_int_equal(finding->ancestry_count, 3);
    assert_int_equal(finding->ancestry[0].pid, 102);
    assert_text(finding->ancestry[1].path, "/bin/npm");
    assert_text(finding->ancestry[2].path, "/bin/sh");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_fork_has_its_parents_command_and_its_own_pid),
        RIG_TEST(a_context_record_describes_and_is_no_event),
        RIG_TEST(a_script_stays_the_program_through_env),
        RIG_TEST(a_refused_exec_changes_nothing),
        RIG_TEST(an_outsider_comes_from_proc_unless_its_pid_was_reused),
        RIG_TEST(a_lost_exec_is_recovered_only_while_the_process_runs_it),
        RIG_TEST(an_entry_lives_while_a_fork_or_a_descendant_does),
        RIG_TEST(a_flood_of_execs_evicts_the_oldest_that_have_exited),
        RIG_TEST(ancestry_crosses_a_subshell_and_a_restart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
