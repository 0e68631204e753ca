#include "detect/hook.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/list.h"
#include "base/mem.h"
#include "base/table.h"

DEFINE_CLEANUP(json_t *, json_decref)

const size_t hook_item_max[HOOK_ITEMS] = {
    [HOOK_PHASE] = 1,  [HOOK_AGENT] = 32,     [HOOK_ID] = 128,    [HOOK_KEY] = 128,
    [HOOK_TOOL] = 128, [HOOK_COMMAND] = 8192, [HOOK_PATH] = 4096,
};

static const struct hook_event {
    const char *name;
    enum hook_phase phase;
    const char *agent; /* null where Claude Code and Codex share the name */
} events[] = {
    {"PreToolUse", HOOK_BEFORE, NULL},
    {"PostToolUse", HOOK_AFTER, NULL},
    {"PostToolUseFailure", HOOK_AFTER, "claude-code"},
    {"Stop", HOOK_TURN_END, NULL},
    {"UserPromptSubmit", HOOK_TURN_END, NULL},
    {"BeforeTool", HOOK_BEFORE, "gemini-cli"},
    {"AfterTool", HOOK_AFTER, "gemini-cli"},
    {"AfterAgent", HOOK_TURN_END, "gemini-cli"},
};

/* Up to its first NUL, since no argument or path can hold one. */
static struct text string_at(const json_t *object, const char *key)
{
    return text_of(json_string_value(json_object_get(object, key)));
}

static void read_command(const json_t *input, struct text tool, struct buf *out)
{
    const json_t *command = json_object_get(input, "command");

    /* Codex gives a patch as `command`, and a file's contents are never recorded. */
    if (text_equal(tool, text_of("apply_patch")))
        return;
    if (json_is_string(command))
        buf_puts(out, json_string_value(command));
    for (size_t i = 0; i < json_array_size(command) && out->size < hook_item_max[HOOK_COMMAND];
         i++) {
        const char *word = json_string_value(json_array_get(command, i));

        buf_printf(out, "%s%s", i ? " " : "", word ? word : "");
    }
}

static void read_path(const json_t *root, const json_t *input, struct buf *out)
{
    static const char *const keys[] = {"file_path", "absolute_path", "notebook_path", "path"};
    struct text cwd = string_at(root, "cwd");

    for (size_t i = 0; i < ARRAY_SIZE(keys) && !out->size; i++) {
        struct text path = string_at(input, keys[i]);

        if (path.size && path.data[0] != '/' && cwd.size)
            buf_printf(out, "%s/", cwd.data);
        buf_append(out, path.data, path.size);
    }
}

/* Gemini CLI gives a call no id, but repeats its input in the after-hook. */
static void digest(const json_t *input, struct text tool, struct buf *out)
{
    AUTO_FREE char *text = json_dumps(input, JSON_SORT_KEYS | JSON_COMPACT | JSON_ENCODE_ANY);

    buf_printf(out, "%016" PRIx64,
               table_key(table_key(0, tool.data, tool.size), text, text_of(text).size));
}

static void build_request(const json_t *root, const struct hook_event *event, struct buf *out)
{
    const json_t *input = json_object_get(root, "tool_input");
    AUTO_BUF struct buf command = {0}, path = {0}, key = {0};
    const char phase = (char)event->phase;
    const char *guess = json_object_get(root, "turn_id") ? "codex" : "claude-code";
    struct text items[HOOK_ITEMS] = {
        [HOOK_PHASE] = {&phase, 1},
        [HOOK_AGENT] = text_of(event->agent ? event->agent : guess),
        [HOOK_ID] = string_at(root, "tool_use_id"),
        [HOOK_TOOL] = string_at(root, "tool_name"),
    };

    read_command(input, items[HOOK_TOOL], &command);
    read_path(root, input, &path);
    if (items[HOOK_ID].size)
        buf_append(&key, items[HOOK_ID].data, items[HOOK_ID].size);
    else
        digest(input, items[HOOK_TOOL], &key);
    items[HOOK_KEY] = (struct text){key.data, key.size};
    items[HOOK_COMMAND] = (struct text){command.data, command.size};
    items[HOOK_PATH] = (struct text){path.data, path.size};
    for (size_t i = 0; i < HOOK_ITEMS; i++)
        list_add(out, (struct text){items[i].data, MIN_OF(items[i].size, hook_item_max[i])});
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
 * refuses, as it does a byte order mark and bad UTF-8. None of them should cost the call its tag.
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

int hook_parse(struct text payload, struct hook *out, struct error *error)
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
        if (event->phase != HOOK_TURN_END && !string_at(root, "tool_name").size)
            return error_set(error, EINVAL, "the input has no tool_name");
        build_request(root, event, &out->request);
        out->reply_event = event->phase == HOOK_AFTER ? event->name : NULL;
    }
    return 0;
}

void hook_reply(const struct hook *hook, struct text context, struct buf *out)
{
    CLEANUP(json_decref_p) json_t *reply = NULL;
    AUTO_FREE char *text = NULL;

    if (!hook->reply_event || !context.size)
        return;
    reply = json_pack("{s:{s:s,s:s%}}", "hookSpecificOutput", "hookEventName", hook->reply_event,
                      "additionalContext", context.data, context.size);
    text = reply ? json_dumps(reply, JSON_COMPACT) : NULL;
    if (text)
        buf_printf(out, "%s\n", text);
}
