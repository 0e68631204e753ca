#include "base/clock.h"
#include "base/mem.h"
#include "detect/lists.h"
#include "ingest/hook.h"
#include "ingest/session.h"
#include "rig.h"

static char answer[INGEST_HOOK_MAX];

/* Plays `picket hook`, and gives what the agent reads. */
static const char *hook(const char *payload)
{
    AUTO_BUF struct buf reply = {0}, json = {0};
    struct error error;
    struct hook parsed;

    assert_int_equal(hook_parse(text_of(payload), NULL, &parsed, &error), 0);
    rig.now += NS_PER_MS;
    collect();
    assert_int_equal(ingest_tool_call(rig.session, 99, buf_text(&parsed.request), &reply), 0);
    hook_reply(&parsed, buf_text(&reply), &json);
    hook_free(&parsed);
    snprintf(answer, sizeof(answer), "%s", buf_string(&json));
    collect();
    return answer;
}

static const char *bash(const char *name, const char *id, const char *command)
{
    AUTO_FREE char *payload =
        xasprintf("{\"hook_event_name\":\"%s\",\"tool_name\":\"Bash\","
                  "\"tool_use_id\":\"%s\",\"tool_input\":{\"command\":\"%s\"}}",
                  name, id, command);

    return hook(payload);
}

static void assert_tag(enum event_type type, const char *id, const char *method)
{
    collect();
    assert_text(event_field_text(last(type, NULL), FIELD_TOOL_CALL_ID), id);
    assert_text(event_field_text(last(type, NULL), FIELD_TOOL_CALL_ATTRIBUTION), method);
}

TEST(parallel_calls_are_told_apart_by_their_arguments)
{
    bash("PreToolUse", "one", "ls");
    bash("PreToolUse", "two", "grep 'a b' x | wc");
    bash("PreToolUse", "three", "ls -l");
    queue_exec(101, SHELL, "/bin/bash",
               ARGS("bash\0-c\0source shell-snapshots/tools && eval 'grep '\"'\"'a b'\"'\"' x \\< "
                    "/dev/null | wc' && pwd"));
    assert_tag(EVENT_EXEC, "two", "argv-match");
    queue_exec(102, SHELL, "/bin/bash", ARGS("bash\0-lc\0ls -l"));
    assert_tag(EVENT_EXEC, "three", "argv-match");
    queue_exec(103, SHELL, "/bin/bash", ARGS("bash\0-c\0{ ls; }; __code=$?"));
    assert_tag(EVENT_EXEC, "one", "argv-match");
}

TEST(equal_commands_get_one_call_each)
{
    bash("PreToolUse", "one", "make");
    bash("PreToolUse", "two", "make");
    queue_exec(101, SHELL, "/bin/sh", ARGS("sh\0-c\0make"));
    assert_tag(EVENT_EXEC, "one", "argv-match");
    queue_exec(102, 101, "/bin/make", ARGS("make"));
    assert_tag(EVENT_EXEC, "one", "argv-match");
    queue_exec(103, SHELL, "/bin/sh", ARGS("sh\0-c\0make"));
    assert_tag(EVENT_EXEC, "two", "argv-match");
}

TEST(descendants_keep_the_tag_after_the_call_and_a_restart)
{
    bash("PreToolUse", "one", "serve &");
    queue_exec(101, SHELL, "/bin/sh", ARGS("sh\0-c\0serve &"));
    bash("PostToolUse", "one", "serve &");
    restart(rig.count);
    bash("PreToolUse", "two", "other");
    queue_exec(102, 101, "/bin/serve", ARGS("serve"));
    with_verdict(queue_file(102, PK_FILE_OPEN, "/a"), "cred.aws", PK_DENIED);
    assert_tag(EVENT_FILE, "one", "argv-match");
    assert_tag(EVENT_FINDING, "one", "argv-match");
}

TEST(time_is_the_fallback_and_says_so)
{
    bash("PreToolUse", "one", "rewritten");
    queue_exec(101, SHELL, "/bin/sh", ARGS("sh\0script"));
    assert_tag(EVENT_EXEC, "one", "time");
    queue_exec(102, SHELL, "/bin/sh", ARGS("sh\0-c\0/usr/bin/picket hook"));
    assert_tag(EVENT_EXEC, "", "");
    hook("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"Read\",\"tool_use_id\":\"two\","
         "\"cwd\":\"/app\",\"tool_input\":{\"file_path\":\"notes\"}}");
    queue_file(SHELL, PK_FILE_OPEN, "/app/notes");
    assert_tag(EVENT_FILE, "two", "path-match");
    queue_file(SHELL, PK_FILE_OPEN, "/app/other");
    assert_tag(EVENT_FILE, "two", "time-ambiguous");
    hook("{\"hook_event_name\":\"Stop\"}");
    queue_file(SHELL, PK_FILE_OPEN, "/app/notes");
    assert_tag(EVENT_FILE, "", "");
}

TEST(the_model_hears_of_its_own_calls_denials_once)
{
    bash("PreToolUse", "one", "cat key");
    bash("PreToolUse", "two", "true");
    queue_exec(101, SHELL, "/bin/sh", ARGS("sh\0-c\0cat key"));
    with_verdict(queue_file(101, PK_FILE_OPEN, "/k\xff\"ey"), "cred.aws", PK_DENIED);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/audited"), "cred.ssh", PK_WOULD_DENY);
    assert_string_equal(bash("PostToolUse", "two", "true"), "");
    bash("PostToolUseFailure", "one", "cat key");
    assert_true(starts_with(answer, "{\"hookSpecificOutput\":{\"additionalContext\":\"picket"));
    assert_non_null(strstr(answer, "\"PostToolUseFailure\"},\"systemMessage\":\"picket"));
    assert_non_null(strstr(answer, "read /k\\\\xff\\\"ey (rule cred.aws)"));
    assert_null(strstr(answer, "audited"));
    assert_string_equal(bash("PostToolUse", "three", "true"), "");
}

TEST(gemini_calls_are_paired_by_their_input)
{
    hook("{\"hook_event_name\":\"BeforeTool\",\"tool_name\":\"run_shell_command\","
         "\"tool_input\":{\"command\":\"mysql --password=hunter2\",\"description\":\"x\"}}");
    assert_text(last(EVENT_TOOL_CALL, NULL)->second, "mysql --password=***");
    hook("{\"hook_event_name\":\"AfterTool\",\"tool_name\":\"run_shell_command\",\"tool_response\":"
         "{},"
         "\"tool_input\":{\"description\":\"x\",\"command\":\"mysql --password=hunter2\"}}");
    assert_text(event_field_text(rig.events[1], FIELD_TOOL_CALL_ID), "call-2");
    assert_text(event_field_text(rig.events[2], FIELD_TOOL_CALL_ID), "call-2");
    assert_text(event_field_text(rig.events[2], FIELD_TOOL_CALL_AGENT), "gemini-cli");
}

TEST(file_contents_are_not_passed_on)
{
    hook("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"apply_patch\",\"turn_id\":\"t\","
         "\"tool_use_id\":\"c\",\"tool_input\":{\"command\":\"*** Begin Patch\"}}");
    assert_text(last(EVENT_TOOL_CALL, NULL)->second, "");
    assert_text(event_field_text(last(EVENT_TOOL_CALL, NULL), FIELD_TOOL_CALL_AGENT), "codex");
}

TEST(odd_payloads_parse_or_name_the_cause)
{
    static const char *const bad[] = {"", "[]", "{", "{\"hook_event_name\":7}",
                                      "{\"hook_event_name\":\"PreToolUse\"}"};
    struct error error;
    struct hook parsed;

    hook(
        "\xef\xbb\xbf{\"hook_event_name\":\"PostToolUse\",\r\n\"tool_name\":"
        "\"\\ud83d\\ude00\\\\ud83d\","
        "\"n\":123456789012345678901234567890,\"tool_response\":\"\\ud83d \\u0000 \xff \\udc00\"}");
    assert_text(last(EVENT_TOOL_CALL, NULL)->target, "\xf0\x9f\x98\x80\\ud83d");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(hook_parse(text_of(bad[i]), NULL, &parsed, &error), -EINVAL);
        assert_true(starts_with(error.message, "the input "));
    }
    assert_int_equal(hook_parse(BYTES("{\"hook_event_name\":\"Other\"}"), NULL, &parsed, &error),
                     0);
    assert_int_equal(parsed.request.size, 0);
}

TEST(requests_are_checked_and_rate_limited)
{
    const struct text request = BYTES("\1\0a\0\0k\0Bash\0ls\0\0\0\0");
    AUTO_BUF struct buf reply = {0};
    int taken = 0;

    assert_int_equal(ingest_tool_call(rig.session, 1, BYTES("\1\0a\0"), &reply), -EINVAL);
    assert_int_equal(ingest_tool_call(rig.session, 1, BYTES("\7\0a\0\0k\0B\0l\0\0\0\0"), &reply),
                     -EINVAL);
    while (ingest_tool_call(rig.session, 1, request, &reply) == 0)
        assert_in_range(++taken, 1, 200);
    assert_int_equal(ingest_tool_call(rig.session, 1, request, &reply), -EAGAIN);
    wait_seconds(1);
    assert_int_equal(ingest_tool_call(rig.session, 1, request, &reply), 0);
}

TEST(a_call_names_its_conversation_and_subagent)
{
    hook("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"Read\",\"session_id\":\"talk\","
         "\"agent_type\":\"Explore\"}");
    assert_text(event_field_text(last(EVENT_TOOL_CALL, NULL), FIELD_TOOL_CALL_CONVERSATION),
                "talk");
    assert_text(event_field_text(last(EVENT_TOOL_CALL, NULL), FIELD_TOOL_CALL_SUBAGENT), "Explore");
}

TEST(an_inherited_tag_outlasts_the_session_of_its_call)
{
    struct pk_session inner = {.id = SESSION + 1, .sequence = 2};
    struct pk_record *record;

    hook("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"Bash\",\"session_id\":\"talk\","
         "\"tool_use_id\":\"one\",\"tool_input\":{\"command\":\"make\"}}");
    queue_exec(101, SHELL, "/bin/make", ARGS("make"));
    ingest_session_open(rig.ingest, &(struct ingest_session_spec){
                                        .session = &(struct event_session){.id = inner.id},
                                        .live = &inner,
                                        .parent = rig.session});
    record = queue_exec(102, 101, "/bin/cc", ARGS("cc"));
    record->session = inner.id;
    record->sequence = 1;
    collect();
    ingest_session_free(rig.session);
    record = queue(PK_EXIT, 102);
    record->session = inner.id;
    record->sequence = 2;
    assert_tag(EVENT_EXIT, "one", "argv-match");
    assert_text(event_field_text(last(EVENT_EXIT, NULL), FIELD_TOOL_CALL_CONVERSATION), "talk");
}

TEST(each_built_in_tool_gives_its_files)
{
    /* A letter for each enum hook_use, then the path. */
    static const char *const cases[][3] = {
        {"Read", "{\"file_path\":\"/a\\u0000b\"}", "r/ab "},
        {"write", "{\"filePath\":\"a\"}", "wa "},
        {"Grep", "{\"pattern\":\"x\"}", "s. "},
        {"Grep", "{\"paths\":[\"a\",\"b\"]}", "sa sb "},
        {"read_many_files", "{\"include\":[\"**/a\"]}", "s**/a "},
        {"Edit", "\"*** Update File: a\\n*** Move to: b\\n+*** Add File: no\"", "ea wb "},
        {"apply_patch", "{\"patchText\":\"*** Delete File: a\\r\\n\"}", "da "},
        {"Bash", "{\"command\":\"cd 'x' && apply_patch <<E\\n*** Add File: a\\nE\"}", "wx/a "},
        {"Bash", "{\"command\":\"cat <<E\\n*** Add File: a\\nE\"}", ""},
        {"mcp__files__read", "{\"path\":\"a\"}", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *payload =
            xasprintf("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"%s\",\"tool_input\":%s}",
                      cases[i][0], cases[i][1]);
        CLEANUP(hook_free) struct hook parsed = {0};
        struct error error;

        assert_int_equal(hook_parse(text_of(payload), NULL, &parsed, &error), 0);
        for (size_t at = 0; at < parsed.files.size; at++) {
            if (parsed.files.data[at] <= HOOK_DELETES)
                parsed.files.data[at] = " rswed"[(size_t)parsed.files.data[at]];
        }
        assert_string_equal(buf_string(&parsed.files), cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(parallel_calls_are_told_apart_by_their_arguments),
        RIG_TEST(equal_commands_get_one_call_each),
        RIG_TEST(descendants_keep_the_tag_after_the_call_and_a_restart),
        RIG_TEST(time_is_the_fallback_and_says_so),
        RIG_TEST(the_model_hears_of_its_own_calls_denials_once),
        RIG_TEST(gemini_calls_are_paired_by_their_input),
        RIG_TEST(file_contents_are_not_passed_on),
        RIG_TEST(odd_payloads_parse_or_name_the_cause),
        RIG_TEST(requests_are_checked_and_rate_limited),
        RIG_TEST(a_call_names_its_conversation_and_subagent),
        RIG_TEST(an_inherited_tag_outlasts_the_session_of_its_call),
        RIG_TEST(each_built_in_tool_gives_its_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
