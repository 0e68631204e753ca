#include "ingest/hook.h"

#include <inttypes.h>
#include <jansson.h>
#include <strings.h>

#include "base/list.h"
#include "base/mem.h"
#include "base/table.h"

DEFINE_CLEANUP(json_t *, json_decref)

const size_t hook_item_max[HOOK_ITEMS] = {
    [HOOK_PHASE] = 1,   [HOOK_AGENT] = 32,         [HOOK_ID] = 128,
    [HOOK_KEY] = 128,   [HOOK_TOOL] = 128,         [HOOK_COMMAND] = 8192,
    [HOOK_PATH] = 4096, [HOOK_CONVERSATION] = 128, [HOOK_SUBAGENT] = 128,
};

static const struct hook_event {
    const char *name;
    enum hook_phase phase;
    const char *agent; /* null where agents share the name */
} events[] = {
    {"PreToolUse", HOOK_BEFORE, NULL},           {"PostToolUse", HOOK_AFTER, NULL},
    {"PostToolUseFailure", HOOK_AFTER, NULL},    {"Stop", HOOK_TURN_END, NULL},
    {"UserPromptSubmit", HOOK_TURN_END, NULL},   {"ConfigChange", HOOK_SETTINGS, "claude-code"},
    {"BeforeTool", HOOK_BEFORE, "gemini-cli"},   {"AfterTool", HOOK_AFTER, "gemini-cli"},
    {"AfterAgent", HOOK_TURN_END, "gemini-cli"},
};

/* Names match in any letter case. An unlisted tool that names a file is taken to read it. */
static const struct {
    const char *name;
    enum hook_use use;
} tools[] = {
    {"write", HOOK_WRITES},         {"write_file", HOOK_WRITES},
    {"create", HOOK_WRITES},        {"edit", HOOK_EDITS},
    {"multiedit", HOOK_EDITS},      {"notebookedit", HOOK_EDITS},
    {"replace", HOOK_EDITS},        {"str_replace", HOOK_EDITS},
    {"insert", HOOK_EDITS},         {"grep", HOOK_SEARCHES},
    {"grep_search", HOOK_SEARCHES}, {"search_file_content", HOOK_SEARCHES},
    {"rg", HOOK_SEARCHES},          {"read_many_files", HOOK_SEARCHES},
};

static enum hook_use use_of(const char *tool, const json_t *input)
{
    const char *action = json_string_value(json_object_get(input, "command"));

    /* An editor with several actions names the one that it takes. */
    if (action && !strcmp(tool, "str_replace_editor"))
        tool = action;
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
        if (strcasecmp(tools[i].name, tool) == 0)
            return tools[i].use;
    }
    return HOOK_READS;
}

/* Gemini CLI drops the NULs in a path, and the others refuse it. */
static void add_string(struct buf *out, enum hook_use use, const json_t *path)
{
    const char *bytes = json_string_value(path);

    if (!bytes || !json_string_length(path))
        return;
    buf_putc(out, (char)use);
    for (size_t i = 0; i < json_string_length(path); i++)
        buf_append(out, bytes + i, bytes[i] != '\0');
    buf_putc(out, '\0');
}

static void add_patch(struct buf *out, const char *patch, struct text folder)
{
    static const struct {
        const char *header;
        enum hook_use use;
    } headers[] = {
        {"*** Add File:", HOOK_WRITES},
        {"*** Update File:", HOOK_EDITS},
        {"*** Delete File:", HOOK_DELETES},
        {"*** Move to:", HOOK_WRITES},
    };

    for (const char *line = patch; *(line += strspn(line, " \t\r\n"));
         line += strcspn(line, "\n")) {
        for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
            const char *path = line;

            if (!starts_with(line, headers[i].header))
                continue;
            path += strlen(headers[i].header);
            path += strspn(path, " \t");
            buf_putc(out, (char)headers[i].use);
            if (folder.size && *path != '/')
                buf_printf(out, "%.*s/", (int)folder.size, folder.data);
            buf_printf(out, "%.*s%c", (int)strcspn(path, "\r\n"), path, '\0');
        }
    }
}

/* Returns the patch if the call is to a patch tool, and otherwise null. */
static const char *patch_text(const char *tool, const json_t *input)
{
    static const char *const keys[] = {"command", "patchText", "patch", "input"};
    const char *text = json_string_value(input);

    if (strcmp(tool, "apply_patch") != 0 && strcmp(tool, "patch") != 0 && strcmp(tool, "Edit") != 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(keys) && !text; i++)
        text = json_string_value(json_object_get(input, keys[i]));
    return text;
}

/* Codex applies a shell command of the form `[cd FOLDER &&] apply_patch <<EOF` by itself. */
static void add_shell_patch(struct buf *out, const char *command)
{
    struct text folder = {0};

    command += strspn(command, " \t\n");
    if (starts_with(command, "cd ") && strstr(command, "&&")) {
        folder.data = command + 2 + strspn(command + 2, " '\"");
        command = strstr(command, "&&");
        for (folder.size = (size_t)(command - folder.data);
             folder.size && strchr(" '\"", folder.data[folder.size - 1]);)
            folder.size--;
        command += strspn(command, "& ");
    }
    if (starts_with(command, "apply_patch") || starts_with(command, "applypatch"))
        add_patch(out, command, folder);
}

/* Appends the files that the call names, in the form of `files` in struct hook. */
static void list_files(const char *tool, const json_t *input, struct buf *out)
{
    static const char *const keys[] = {"file_path", "absolute_path", "notebook_path", "filePath",
                                       "path",      "dir_path",      "paths",         "files"};
    const char *command = json_string_value(json_object_get(input, "command"));
    const char *patch = patch_text(tool, input);
    enum hook_use use = use_of(tool, input);
    const json_t *include = json_object_get(input, "include");

    /* An MCP server opens the files itself, either as a tool process or on another host. */
    if (starts_with(tool, "mcp_"))
        return;
    if (patch)
        add_patch(out, patch, (struct text){0});
    else if (command)
        add_shell_patch(out, command);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const json_t *value = json_object_get(input, keys[i]);

        add_string(out, use, value);
        for (size_t j = 0; j < json_array_size(value); j++)
            add_string(out, use, json_array_get(value, j));
    }
    for (size_t i = 0; use == HOOK_SEARCHES && i < json_array_size(include); i++)
        add_string(out, use, json_array_get(include, i));
    if (use == HOOK_SEARCHES && !out->size)
        buf_printf(out, "%c.%c", use, '\0');
}

/* Returns the string up to its first NUL, since no argument or path can hold one. */
static struct text string_at(const json_t *object, const char *key)
{
    return text_of(json_string_value(json_object_get(object, key)));
}

static void read_command(const json_t *input, struct text tool, struct buf *out)
{
    const json_t *command = json_object_get(input, "command");

    /* Codex passes a patch as `command`. It holds file contents, which are never recorded. */
    if (patch_text(tool.data ?: "", input))
        return;
    if (json_is_string(command))
        buf_puts(out, json_string_value(command));
    for (size_t i = 0; i < json_array_size(command) && out->size < hook_item_max[HOOK_COMMAND];
         i++) {
        const char *word = json_string_value(json_array_get(command, i));

        buf_printf(out, "%s%s", i ? " " : "", word ? word : "");
    }
}

/* Appends the first file that the call names. */
static void read_path(const struct hook *hook, struct buf *out)
{
    const char *path = hook->files.size ? hook->files.data + 1 : "";

    if (*path && *path != '/' && *path != '~')
        buf_printf(out, "%s/", hook->cwd);
    buf_puts(out, path);
}

/* Gemini CLI and Copilot CLI give a call no id, but repeat its input in the after-hook. */
static void digest(const json_t *input, struct text tool, struct buf *out)
{
    AUTO_FREE char *text = json_dumps(input, JSON_SORT_KEYS | JSON_COMPACT | JSON_ENCODE_ANY);

    buf_printf(out, "%016" PRIx64,
               table_key(table_key(0, tool.data, tool.size), text, text_of(text).size));
}

static const char *guess_agent(const json_t *root, const char *profile)
{
    if (profile)
        return profile;
    if (json_object_get(root, "turn_id"))
        return "codex";
    return json_object_get(root, "timestamp") ? "copilot" : "claude-code";
}

static void build_request(const json_t *root, struct hook *hook)
{
    const json_t *input = json_object_get(root, "tool_input");
    AUTO_BUF struct buf command = {0}, path = {0}, key = {0};
    const char phase = (char)hook->phase;
    struct text items[HOOK_ITEMS] = {
        [HOOK_PHASE] = {&phase, 1},
        [HOOK_AGENT] = text_of(hook->agent),
        [HOOK_ID] = string_at(root, "tool_use_id"),
        [HOOK_TOOL] = string_at(root, "tool_name"),
        [HOOK_CONVERSATION] = string_at(root, "session_id"),
        [HOOK_SUBAGENT] = string_at(root, "agent_type"),
    };

    read_command(input, items[HOOK_TOOL], &command);
    list_files(items[HOOK_TOOL].data ?: "", input, &hook->files);
    read_path(hook, &path);
    if (items[HOOK_ID].size)
        buf_append(&key, items[HOOK_ID].data, items[HOOK_ID].size);
    else
        digest(input, items[HOOK_TOOL], &key);
    items[HOOK_KEY] = (struct text){key.data, key.size};
    items[HOOK_COMMAND] = (struct text){command.data, command.size};
    items[HOOK_PATH] = (struct text){path.data, path.size};
    for (size_t i = 0; i < HOOK_ITEMS; i++)
        list_add(&hook->request,
                 (struct text){items[i].data, MIN_OF(items[i].size, hook_item_max[i])});
}

static bool is_surrogate_escape(struct text text, size_t at)
{
    return at + 6 <= text.size && text.data[at + 1] == 'u' && (text.data[at + 2] | 0x20) == 'd' &&
           text.data[at + 3] && strchr("89abcdefABCDEF", text.data[at + 3]);
}

static bool is_low_surrogate(struct text text, size_t at)
{
    return is_surrogate_escape(text, at) && text.data[at] == '\\' &&
           (text.data[at + 3] | 0x20) >= 'c';
}

/*
 * A tool's output that was cut in JavaScript can end in half a surrogate pair, which jansson
 * refuses, as it does a byte order mark and bad UTF-8. They are replaced, so that it still parses.
 */
static void repair(struct text text, struct buf *out)
{
    size_t at = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

    while (at < text.size) {
        uint32_t character;
        size_t size = utf8_decode(text.data + at, text.size - at, &character);
        bool sound = size > 0;

        if (text.data[at] == '\\' && is_surrogate_escape(text, at)) {
            sound = !is_low_surrogate(text, at) && is_low_surrogate(text, at + 6);
            size = sound ? 12 : 6;
        } else if (text.data[at] == '\\') {
            size = MIN_OF(text.size - at, 2);
        }
        if (sound)
            buf_append(out, text.data + at, size);
        else
            buf_puts(out, "\\ufffd");
        at += size ? size : 1;
    }
}

static char *folder_of(const json_t *root)
{
    struct text given = string_at(root, "cwd");

    return given.size && given.data[0] == '/' ? xstrdup(given.data)
                                              : realpath(".", NULL) ?: xstrdup("/");
}

int hook_parse(struct text payload, const char *profile, struct hook *out, struct error *error)
{
    CLEANUP(json_decref_p) json_t *root = NULL;
    AUTO_BUF struct buf sound = {0};
    json_error_t failure;
    struct text name;

    *out = (struct hook){0};
    repair(payload, &sound);
    root = json_loadb(buf_string(&sound), sound.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
                      &failure);
    /* jansson's own message quotes the input, which may be a secret. */
    if (!root)
        return error_set(error, EINVAL, "the input is not JSON (line %d, column %d)", failure.line,
                         failure.column);
    name = string_at(root, "hook_event_name");
    if (!name.size)
        return error_set(error, EINVAL, "the input has no hook_event_name");
    for (const struct hook_event *event = events; event < events + ARRAY_SIZE(events); event++) {
        if (!text_equal(name, text_of(event->name)))
            continue;
        if (event->phase <= HOOK_AFTER && !string_at(root, "tool_name").size)
            return error_set(error, EINVAL, "the input has no tool_name");
        out->event = event->name;
        out->phase = event->phase;
        out->agent = event->agent ?: guess_agent(root, profile);
        out->cwd = folder_of(root);
        if (event->phase == HOOK_SETTINGS)
            list_files("", root, &out->files);
        else
            build_request(root, out);
    }
    return 0;
}

void hook_free(struct hook *hook)
{
    buf_free(&hook->request);
    buf_free(&hook->files);
    free(take_ptr(hook->cwd));
}

static void put_line(struct buf *out, json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);

    if (text)
        buf_printf(out, "%s\n", text);
    json_decref(value);
}

static json_t *reply_for_model(const struct hook *hook, json_t *text)
{
    bool is_copilot = strcmp(hook->agent, "copilot") == 0;
    json_t *own;

    if (hook->phase == HOOK_TURN_END)
        return json_object();
    if (hook->phase == HOOK_SETTINGS)
        return json_pack("{s:s,s:O}", "decision", "block", "reason", text);
    if (hook->phase == HOOK_AFTER)
        own = json_pack("{s:O}", "additionalContext", text);
    else if (strcmp(hook->agent, "gemini-cli") == 0)
        return json_pack("{s:s,s:O}", "decision", "deny", "reason", text);
    else
        own =
            json_pack("{s:s,s:O}", "permissionDecision", "deny", "permissionDecisionReason", text);
    if (is_copilot)
        return own;
    json_object_set_new(own, "hookEventName", json_string(hook->event));
    return json_pack("{s:o}", "hookSpecificOutput", own);
}

void hook_reply(const struct hook *hook, struct text context, struct buf *out)
{
    CLEANUP(json_decref_p) json_t *text = NULL;
    const char *last_line;
    json_t *reply, *shown;

    if (!hook->event || !context.size)
        return;
    last_line = memrchr(context.data, '\n', context.size);
    text = json_stringn(context.data, context.size) ?: json_string("picket denied this.");
    shown =
        json_stringn(context.data, last_line ? (size_t)(last_line - context.data) : context.size);
    reply = reply_for_model(hook, text);
    /* Copilot CLI shows the user no member of the reply, only the progress lines before it. */
    if (strcmp(hook->agent, "copilot") == 0)
        put_line(out, json_pack("{s:s,s:o}", "type", "progress", "message", shown));
    else
        json_object_set_new(reply, "systemMessage", shown);
    put_line(out, reply);
}
