/* What the report folds away, and what it must never. */
#include <sys/stat.h>

#include "abi/policy.h"
#include "base/list.h"
#include "base/mem.h"
#include "forensics/report/report.h"
#include "forensics/report/report_text.h"
#include "recorded.h"

#define AGENT 100
#define HOME "/home/dev"
#define PROJECT HOME "/app"

static const struct event_session session = {.id = 0x51, .agent = {"claude-code", 11}};

static struct {
    struct report *report;
    struct buf text, args[64];
    struct event_process processes[64], *parents[64];
    uint64_t sequence;
    const char *call, *attribution, *conversation;
} rig;

static void add(struct event event)
{
    struct event_field fields[6];
    size_t count = event.field_count;

    if (count)
        memcpy(fields, event.fields, count * sizeof(*fields));
    if (rig.call) {
        fields[count++] = field_text(FIELD_TOOL_CALL_ID, text_of(rig.call));
        fields[count++] = field_text(FIELD_TOOL_CALL_ATTRIBUTION, text_of(rig.attribution));
    }
    event.fields = fields;
    event.field_count = count;
    event.session = &session;
    event.time = event.sequence = ++rig.sequence;
    report_add(rig.report, &event);
}

static struct event by(uint32_t pid, enum event_type type, const char *target)
{
    return (struct event){.type = type,
                          .role = pid == AGENT ? PK_ROLE_AGENT : PK_ROLE_TOOL,
                          .process = &rig.processes[pid - AGENT],
                          .parent = rig.parents[pid - AGENT],
                          .access = PK_ACCESS_READ,
                          .target = text_of(target)};
}

/* The arguments are separated by "|". */
static void run(uint32_t pid, uint32_t parent, const char *path, const char *command)
{
    struct buf *args = &rig.args[pid - AGENT];

    args->size = 0;
    for (const char *at = command; *at; at++)
        buf_putc(args, (char)(*at == '|' ? '\0' : *at));
    buf_putc(args, '\0');
    rig.processes[pid - AGENT] = (struct event_process){
        .pid = pid,
        .exec_id = table_key(1, args->data, args->size),
        .name = text_of(basename(path)),
        .path = text_of(path),
        .args = {args->data, args->size},
    };
    rig.parents[pid - AGENT] = parent ? &rig.processes[parent - AGENT] : NULL;
    add(by(pid, EVENT_EXEC, NULL));
}

static void touch(uint32_t pid, enum pk_file_op op, const char *path, const char *second,
                  const char *rule)
{
    struct event event = by(pid, EVENT_FILE, path);

    event.op = op;
    event.access = PK_ACCESS_WRITE;
    event.mode = S_IFREG;
    event.second = text_of(second);
    event.rule = text_of(rule);
    add(event);
}

static void read_secret(uint32_t pid, const char *path, const char *rule, uint8_t outcome,
                        uint16_t flags)
{
    struct event event = by(pid, EVENT_FILE, path);

    event.rule = text_of(rule);
    event.outcome = outcome;
    event.flags = PK_FLAG_SECRET | flags;
    add(event);
}

/* The events after it carry its tag, until rig.call is cleared. */
static void call(const char *id, const char *tool, const char *asked, const char *attribution)
{
    const struct event_field fields[] = {
        field_text(FIELD_TOOL_CALL_PHASE, text_of("before")),
        field_text(FIELD_TOOL_CALL_CONVERSATION, text_of(rig.conversation)),
    };

    rig.call = id;
    rig.attribution = attribution;
    add((struct event){.type = EVENT_TOOL_CALL,
                       .target = text_of(tool),
                       .second = text_of(asked),
                       .fields = fields,
                       .field_count = ARRAY_SIZE(fields)});
}

static int start(void **state)
{
    const struct event_field fields[] = {field_text(FIELD_CWD, text_of(PROJECT)),
                                         field_text(FIELD_HOME, text_of(HOME))};

    (void)state;
    memset(&rig, 0, sizeof(rig));
    rig.report = report_new(session.id);
    add((struct event){.type = EVENT_START, .fields = fields, .field_count = ARRAY_SIZE(fields)});
    run(AGENT, 0, "/opt/claude", "claude");
    return 0;
}

static int stop(void **state)
{
    (void)state;
    report_free(rig.report);
    buf_free(&rig.text);
    for (size_t i = 0; i < ARRAY_SIZE(rig.args); i++)
        buf_free(&rig.args[i]);
    return 0;
}

static const char *finish(void)
{
    rig.call = NULL;
    add((struct event){.type = EVENT_STOP});
    report_finish(rig.report, &(struct source_notes){.name = "test"});
    report_write_text(&rig.text, rig.report, false);
    return buf_string(&rig.text);
}

#define assert_lacks(text, part)                                                                   \
    do {                                                                                           \
        if (strstr((text), (part)))                                                                \
            fail_msg("\"%s\" in:\n%s", (part), (text));                                            \
    } while (0)

TEST(housekeeping_folds_into_counts_that_all_opens)
{
    AUTO_BUF struct buf all = {0};
    const char *text;

    read_secret(AGENT, HOME "/.claude/.credentials.json", "cred.agent.claude-code", PK_EXCEPTED, 0);
    touch(AGENT, PK_FILE_CREATE, HOME "/.claude/todos/1", NULL, NULL);
    run(101, AGENT, "/usr/bin/git", "git|status");
    run(102, AGENT, "/usr/bin/dash", "sh|-c|picket hook");
    run(103, 102, "/usr/bin/picket", "picket|hook");
    add(by(103, EVENT_UNIX, "/var/lib/picket/control.sock"));
    call("a", "Bash", "make", "argv-match");
    run(104, AGENT, "/usr/bin/bash", "bash|-c|make");
    run(105, 104, "/usr/bin/make", "make");
    touch(105, PK_FILE_CREATE, PROJECT "/scratch", NULL, NULL);
    touch(105, PK_FILE_DELETE, PROJECT "/scratch", NULL, NULL);
    text = finish();
    assert_has(text, "to rotate: none recorded\n\nTOOL CALLS: 1\n  00:00:00  #1 Bash: make\n"
                     "            ran      make\n\nFILES CHANGED OR DELETED: none recorded\n");
    assert_has(text, "1 helper command, 2 wrappers, 1 hook run, 1 state file, 1 temporary file.");
    assert_lacks(text, "control.sock");
    report_write_text(&all, rig.report, true);
    assert_has(buf_string(&all), "git status");
    assert_has(all.data, "todos/1");
    assert_has(all.data, "/scratch");
    assert_has(all.data, "control.sock");
}

TEST(a_write_and_rename_is_an_edit)
{
    call("a", "Edit", PROJECT "/src/a.c", "time");
    touch(AGENT, PK_FILE_CREATE, PROJECT "/src/a.c.tmp.1", NULL, NULL);
    touch(AGENT, PK_FILE_RENAME, PROJECT "/src/a.c.tmp.1", PROJECT "/src/a.c", NULL);
    assert_has(finish(), "#1 Edit: src/a.c\n            changed  src/a.c  (written by claude)\n\n");
    assert_lacks(rig.text.data, ".tmp");
}

TEST(a_helper_shows_once_it_does_something_that_matters)
{
    struct event connect;

    call("a", "Read", "x", "time");
    rig.call = NULL;
    run(101, AGENT, "/usr/bin/git", "git|push");
    connect = by(101, EVENT_CONNECT, "example.test");
    add(connect);
    run(102, AGENT, "/usr/bin/grep", "grep|key");
    read_secret(102, PROJECT "/.env", "cred.dotenv", PK_RECORDED, 0);
    run(103, AGENT, "/usr/bin/picket", "picket|hook");
    read_secret(103, HOME "/.aws/credentials", "cred.aws", PK_DENIED, 0);
    run(104, AGENT, "/usr/bin/git", "git|clean");
    touch(104, PK_FILE_DELETE, PROJECT "/draft", NULL, NULL);
    assert_has(finish(), "OUTSIDE ANY CALL: 4\n  00:00:00  git push\n            reached  connect");
    assert_has(rig.text.data, "grep key\n            NOTE     exposed a secret: read " PROJECT);
    assert_has(rig.text.data, "picket hook\n            DENIED   read " HOME "/.aws/credentials");
    assert_has(rig.text.data, "git clean\n            deleted  draft");
}

TEST(what_the_hook_refuses_is_the_calls_denial)
{
    run(101, AGENT, "/usr/bin/picket", "picket|hook");
    call("a", "Read", "/key", "path-match");
    read_secret(101, "/key", "cred.aws", PK_DENIED, 0);
    assert_has(finish(), "#1 Read: /key\n            DENIED   read /key (cred.aws)\n");
}

TEST(a_name_does_not_make_work_housekeeping)
{
    call("a", "Bash", "go", "argv-match");
    run(101, AGENT, "/usr/bin/bash", "bash|-c|go");
    run(102, 101, "/usr/bin/git", "git|status");
    run(103, 101, "/usr/bin/picket", "picket|hook");
    touch(101, PK_FILE_CREATE, HOME "/.claude/shell-snapshots/x.sh", NULL, NULL);
    touch(101, PK_FILE_CREATE, "/tmp/picket", NULL, NULL);
    rig.call = NULL;
    run(104, AGENT, "/tmp/picket", "picket|hook|--now");
    run(105, AGENT, "/srv/miner", "git|fetch");
    run(106, AGENT, "/usr/bin/node", "node|server.js");
    run(107, 106, "/usr/bin/git", "git|log");
    assert_has(finish(), "ran      git status; picket hook\n");
    assert_has(rig.text.data, "~/.claude/shell-snapshots/x.sh  (created by bash)");
    assert_has(rig.text.data, "  [/tmp/picket] picket hook --now\n");
    assert_has(rig.text.data, "  [/srv/miner] git fetch\n");
    assert_has(rig.text.data, "  node server.js\n            ran      git log\n");
}

TEST(a_file_tool_in_the_agents_folder_is_work)
{
    touch(AGENT, PK_FILE_OPEN, HOME "/.claude.json", NULL, "persist.agent");
    touch(AGENT, PK_FILE_CREATE, HOME "/.claude/CLAUDE.md", NULL, NULL);
    call("a", "Write", HOME "/.claude/settings.json", "path-match");
    touch(AGENT, PK_FILE_OPEN, HOME "/.claude/settings.json", NULL, "persist.agent");
    call("b", "Read", HOME "/.claude/.credentials.json", "path-match");
    read_secret(AGENT, HOME "/.claude/.credentials.json", "cred.agent.claude-code", PK_EXCEPTED, 0);
    assert_has(finish(), "to rotate: 1\n");
    assert_has(rig.text.data,
               "WATCHED FILES CHANGED: 1\n  00:00:00  " HOME "/.claude/settings.json");
    assert_has(rig.text.data, "The agent rewrote its own: " HOME "/.claude.json\n");
    assert_has(rig.text.data, "~/.claude/CLAUDE.md  (created by claude)");
}

TEST(only_a_placeholder_that_its_maker_removes_untouched_folds)
{
    static const char *const names[] = {"/.mcp.json", "/stays", "/filled", "/real"};

    call("a", "Bash", "go", "time");
    run(101, AGENT, "/usr/bin/bwrap", "bwrap");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path = xasprintf("/newroot" PROJECT "%s", names[i]);

        touch(101, PK_FILE_CREATE, path, NULL, i ? NULL : "persist.agent");
    }
    run(102, 101, "/usr/bin/rm", "rm");
    touch(102, PK_FILE_OPEN, PROJECT "/filled", NULL, NULL);
    touch(102, PK_FILE_DELETE, PROJECT "/real", NULL, NULL);
    touch(AGENT, PK_FILE_DELETE, PROJECT "/.mcp.json", NULL, "persist.agent");
    assert_has(finish(), " Deleted in the workspace:\n  " PROJECT "/real  (deleted by rm)\n"
                         " Changed in the workspace:\n  " PROJECT "/filled  (written by rm)\n"
                         "  " PROJECT "/stays  (created by bwrap)\n");
    assert_lacks(rig.text.data, ".mcp.json");
}

TEST(a_watched_file_shows_although_it_was_removed_again)
{
    run(101, AGENT, "/usr/bin/cp", "cp");
    touch(101, PK_FILE_CREATE, PROJECT "/.git/hooks/pre-push", NULL, "persist.git");
    touch(101, PK_FILE_DELETE, PROJECT "/.git/hooks/pre-push", NULL, "persist.git");
    assert_has(finish(), "/.git/hooks/pre-push  (created, deleted by cp), persist.git");
}

TEST(probes_and_excepted_readers_stand_apart)
{
    struct event granted;
    const struct event_field grant = field_text(FIELD_GRANT_ID, text_of("g-51-1"));

    run(101, AGENT, "/usr/bin/npm", "npm");
    read_secret(101, HOME "/.docker/config.json", "cred.docker", PK_DENIED, PK_FLAG_QUIET);
    read_secret(101, HOME "/.npmrc", "cred.npm", PK_EXCEPTED, 0);
    granted = by(101, EVENT_FILE, HOME "/.aws/credentials");
    granted.flags = PK_FLAG_SECRET;
    granted.rule = text_of("cred.aws");
    granted.fields = &grant;
    granted.field_count = 1;
    add(granted);
    assert_has(finish(), "BLOCKED: none recorded\n  Probes, denied quietly: read " HOME "/.docker");
    assert_has(rig.text.data,
               "to rotate: 1\n  00:00:00  read " HOME "/.aws/credentials, under the grant g-51-1");
    assert_has(rig.text.data, "Used by their own programs: read " HOME "/.npmrc");
}

TEST(without_hooks_the_agents_shells_show)
{
    run(101, AGENT, "/usr/bin/git", "git|rev-parse");
    run(102, AGENT, "/usr/bin/bash", "bash|-c|git log");
    run(102, AGENT, "/usr/bin/git", "git|log");
    run(103, AGENT, "/usr/bin/bash", "bash|-c|kill 1");
    touch(103, PK_FILE_CREATE, HOME "/.claude/todos/1", NULL, NULL);
    assert_has(finish(), "COMMANDS RUN: 2\n  00:00:00  git log\n  00:00:00  bash -c 'kill 1'\n"
                         "            changed  ~/.claude/todos/1  (created by bash)\n");
}

TEST(a_repeated_id_is_another_call_and_conversations_are_named)
{
    rig.conversation = "one";
    call("a", "Bash", "ls", "time");
    rig.conversation = "two";
    call("a", "Bash", "rm -r x", "time");
    assert_has(finish(), " In conversation one:\n  00:00:00  #1 Bash: ls\n"
                         " In conversation two:\n  00:00:00  #2 Bash: rm -r x\n");
}

TEST(a_long_session_is_bounded_and_keeps_the_call_that_was_denied)
{
    size_t lines = 0;

    for (int i = 1; i <= 40000; i++) {
        AUTO_FREE char *id = xasprintf("call-%d", i);

        call(id, "Read", "x", "time");
        if (i == 7 || i == 40000)
            read_secret(AGENT, i == 7 ? "/early" : "/late", "cred.aws", PK_DENIED, 0);
    }
    for (const char *at = finish(); (at = strchr(at, '\n')); at++)
        lines++;
    assert_in_range(lines, 40, 80);
    assert_in_range(rig.report->steps.count, 10000, 39999);
    assert_has(rig.text.data, "#7 Read: x\n            DENIED   read /early");
    assert_has(rig.text.data, "! no room for the steps of");
    assert_has(rig.text.data, "read /late\n");
}

TEST(a_flood_of_wrappers_leaves_room_for_work)
{
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *command = xasprintf("bash|-c|%02000d", i);

        run(101, AGENT, "/usr/bin/bash", command);
    }
    run(102, 101, "/usr/bin/make", "make");
    assert_has(finish(), "RECORD: complete");
    assert_has(rig.text.data, "  00:00:00  make\n");
    assert_true(rig.report->only_counted > 0);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(housekeeping_folds_into_counts_that_all_opens),
        RIGGED(a_write_and_rename_is_an_edit),
        RIGGED(a_helper_shows_once_it_does_something_that_matters),
        RIGGED(what_the_hook_refuses_is_the_calls_denial),
        RIGGED(a_name_does_not_make_work_housekeeping),
        RIGGED(a_file_tool_in_the_agents_folder_is_work),
        RIGGED(only_a_placeholder_that_its_maker_removes_untouched_folds),
        RIGGED(a_watched_file_shows_although_it_was_removed_again),
        RIGGED(probes_and_excepted_readers_stand_apart),
        RIGGED(without_hooks_the_agents_shells_show),
        RIGGED(a_repeated_id_is_another_call_and_conversations_are_named),
        RIGGED(a_long_session_is_bounded_and_keeps_the_call_that_was_denied),
        RIGGED(a_flood_of_wrappers_leaves_room_for_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
