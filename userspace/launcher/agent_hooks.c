#include "launcher/agent_hooks.h"

#include <fcntl.h>
#include <jansson.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/list.h"
#include "base/mem.h"
#include "journal/format.h"

enum {
    /* Some agents let a call go ahead when its hook times out, and a tool can stop a process. */
    TIMEOUT_SECONDS = 86400,
    SETTINGS_MAX = 16 << 20,
    EVENTS_MAX = 4,
};

static const char opencode_plugin[] = {
#include "opencode_plugin.inc"
    0,
};

static const char gemini_preload[] = {
#include "gemini_preload.inc"
    0,
};

/* Where the hooks go, and what they run. */
struct target {
    const char *command;
    const char *folder;
    bool system;
};

struct agent {
    const char *name;
    const char *events[EVENTS_MAX]; /* the first is the one before a call */
    json_t *(*handler)(const struct target *target, bool before);
    int (*complete)(const struct target *target, json_t *settings);
    const char *file; /* in a session's folder */
    const char *system_file;
};

static int write_file(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *above = xstrdup(path);
    int r = make_folders(dirname(above), 0755);

    return r ?: replace_file(AT_FDCWD, path, 0644, text, strlen(text));
}

/* For Claude Code and Codex. */
static json_t *plain_handler(const struct target *target, bool before)
{
    return json_pack("{s:s,s:s+,s:i,s:s*}", "type", "command", "command", target->command,
                     before ? " --strict" : "", "timeout", TIMEOUT_SECONDS, "onFailure",
                     before ? "block" : NULL);
}

static json_t *plain_group(const struct target *target, bool before)
{
    return json_pack("{s:[o]}", "hooks", plain_handler(target, before));
}

/*
 * Gemini CLI lets a call go ahead if its hook is killed, so the shell turns that into a refusal.
 * Any settings file can disable a hook by name, so each session's have a name of their own.
 */
static json_t *gemini_group(const struct target *target, bool before)
{
    static const char or_refuse[] = " --strict || { echo picket could not judge it >&2; exit 2; }";

    return json_pack("{s:[{s:s,s:o,s:o,s:i}]}", "hooks", "type", "command", "name",
                     json_sprintf("picket-%s", strrchr(target->folder, '/') + 1), "command",
                     json_sprintf("%s%s", target->command, before ? or_refuse : ""), "timeout",
                     TIMEOUT_SECONDS * 1000);
}

static json_t *copilot_handler(const struct target *target, bool before)
{
    return json_pack("{s:s,s:s+,s:i}", "type", "command", "bash", target->command,
                     before ? " --strict" : "", "timeoutSec", TIMEOUT_SECONDS);
}

/* A user's settings can disable a plugin's hooks, so the plugin also checks changes to them. */
static int complete_claude(const struct target *target, json_t *settings)
{
    if (target->system)
        return 0;
    json_object_set_new(json_object_get(settings, "hooks"), "ConfigChange",
                        json_pack("[o]", plain_group(target, true)));
    return write_file(target->folder, ".claude-plugin/plugin.json", "{\"name\": \"picket\"}\n");
}

static int complete_gemini(const struct target *target, json_t *settings)
{
    json_object_set_new(settings, "hooksConfig", json_pack("{s:b}", "enabled", true));
    return target->system ? 0 : write_file(target->folder, "preload.cjs", gemini_preload);
}

static int complete_opencode(const struct target *target, json_t *settings)
{
    json_auto_t *command = json_string(target->command);
    AUTO_FREE char *quoted = json_dumps(command, JSON_ENCODE_ANY);
    AUTO_FREE char *source = xasprintf("const command = %s;\n%s", quoted, opencode_plugin);

    json_object_del(settings, "hooks");
    json_object_set_new(settings, "$schema", json_string("https://opencode.ai/config.json"));
    json_object_set_new(settings, "plugin",
                        json_pack("[o]", json_sprintf("file://%s/picket-hook.js", target->folder)));
    return write_file(target->folder, "picket-hook.js", source);
}

static int complete_copilot(const struct target *target, json_t *settings)
{
    json_object_set_new(settings, "version", json_integer(1));
    if (target->system)
        return 0;
    return write_file(target->folder, "plugin.json", "{\"name\": \"picket\"}\n");
}

static const struct agent agents[] = {
    {"claude-code",
     {"PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"},
     plain_group,
     complete_claude,
     "hooks/hooks.json",
     "/etc/claude-code/managed-settings.d/picket.json"},
    {"codex",
     {"PreToolUse", "PostToolUse", "Stop"},
     plain_group,
     NULL,
     NULL,
     "/etc/codex/hooks.json"},
    {"gemini",
     {"BeforeTool", "AfterTool", "AfterAgent"},
     gemini_group,
     complete_gemini,
     "settings.json",
     "/etc/gemini-cli/settings.json"},
    {"opencode", {0}, NULL, complete_opencode, "opencode.json", "/etc/opencode/opencode.json"},
    {"copilot",
     {"PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"},
     copilot_handler,
     complete_copilot,
     "hooks.json",
     "/etc/github-copilot/policy.d/picket.json"},
};

static const struct agent *find_agent(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_SIZE(agents); i++) {
        if (strcmp(agents[i].name, name) == 0)
            return &agents[i];
    }
    return NULL;
}

bool agent_has_hooks(const char *agent)
{
    return find_agent(agent) != NULL;
}

char *agent_hook_command(const char *agent, const char *program, const char *state)
{
    struct buf out = {0};

    text_quote_for_shell(&out, text_of(program));
    buf_printf(&out, " hook --agent %s", agent);
    if (state) {
        buf_puts(&out, " --state ");
        text_quote_for_shell(&out, text_of(state));
    }
    return buf_string(&out);
}

/* Arrays are joined and objects merged. For any other key, the existing value stays. */
static void merge(json_t *into, json_t *from)
{
    const char *key;
    json_t *value;

    json_object_foreach(from, key, value)
    {
        json_t *old = json_object_get(into, key);

        if (!old)
            json_object_set(into, key, value);
        else if (json_is_object(old))
            merge(old, value);
        else
            json_array_extend(old, value);
    }
}

static int write_settings(const struct agent *agent, const struct target *target, const char *name,
                          json_t *settings, struct error *error)
{
    json_auto_t *own = json_pack("{s:{}}", "hooks");
    AUTO_FREE char *text = NULL;
    mode_t old_umask = umask(022);
    int r;

    for (size_t i = 0; i < EVENTS_MAX && agent->events[i]; i++)
        json_object_set_new(json_object_get(own, "hooks"), agent->events[i],
                            json_pack("[o]", agent->handler(target, i == 0)));
    r = agent->complete ? agent->complete(target, own) : 0;
    merge(settings, own);
    text = json_dumps(settings, JSON_INDENT(2));
    if (r == 0)
        r = text ? write_file(target->folder, name, text) : -ENOMEM;
    umask(old_umask);
    return r < 0 ? error_errno(error, r, "cannot write %s/%s", target->folder, name) : 0;
}

int agent_hooks_write(const char *agent, const char *command, const char *folder,
                      struct error *error)
{
    const struct agent *known = find_agent(agent);
    json_auto_t *settings = json_object();

    if (!known || !known->file)
        return 0;
    return write_settings(known, &(struct target){command, folder, false}, known->file, settings,
                          error);
}

/* Codex runs only hooks whose hash it trusts. It hashes the event and handler as sorted JSON. */
static void put_codex_trust(struct buf *out, const char *label, json_t *handler)
{
    json_auto_t *identity = json_pack("{s:s,s:[O]}", "event_name", label, "hooks", handler);
    AUTO_FREE char *text = NULL;
    char digits[2 * HASH_SIZE + 1];
    uint8_t hash[HASH_SIZE];

    json_object_set_new(handler, "async", json_false());
    text = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);
    sha256(text, text_of(text).size, hash);
    buf_printf(out, "%s\"/<session-flags>/config.toml:%s:0:0\"", out->size ? "," : "", label);
    buf_printf(out, "={enabled=true,trusted_hash=\"sha256:%s\"}",
               hex_format(hash, sizeof(hash), digits));
}

void agent_hooks_codex_options(const char *command, struct buf *out)
{
    static const char *const labels[] = {"pre_tool_use", "post_tool_use", "stop"};
    const struct agent *codex = find_agent("codex");
    AUTO_BUF struct buf trust = {0};

    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        json_auto_t *handler = plain_handler(&(struct target){.command = command}, i == 0);
        const char *key;
        json_t *value;

        buf_printf(out, "--config=hooks.%s=[{hooks=[{", codex->events[i]);
        json_object_foreach(handler, key, value)
        {
            AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

            buf_printf(out, "%s%s=%s", out->data[out->size - 1] == '{' ? "" : ",", key, text);
        }
        list_add(out, text_of("}]}]"));
        put_codex_trust(&trust, labels[i], handler);
    }
    buf_printf(out, "--config=hooks.state={%s}%c", buf_string(&trust), '\0');
    list_add(out, text_of("--config=features.hooks=true"));
}

bool agent_hooks_installed(const char *agent)
{
    const struct agent *known = find_agent(agent);
    AUTO_BUF struct buf text = {0};

    return known && read_file(AT_FDCWD, known->system_file, SETTINGS_MAX, &text) == 0 &&
           (strstr(buf_string(&text), "' hook --agent ") || strstr(text.data, "/picket-hook.js"));
}

int agent_hooks_install(const char *agent, const char *program, const char **path,
                        struct error *error)
{
    const struct agent *known = find_agent(agent);
    AUTO_BUF struct buf command = {0};
    json_auto_t *settings = NULL;
    AUTO_FREE char *folder = NULL;
    AUTO_FREE char *hook = NULL;
    json_error_t failure = {0};

    if (!known)
        return error_set(error, EINVAL,
                         "picket has no hooks for '%s': name claude-code, codex, gemini, opencode "
                         "or copilot",
                         agent);
    *path = known->system_file;
    if (agent_hooks_installed(agent))
        return 0;
    settings = access(*path, F_OK) == 0 ? json_load_file(*path, 0, &failure) : json_object();
    if (!json_is_object(settings))
        return error_set(error, EINVAL, "%s is left as it is, since it is no plain JSON object: %s",
                         *path, failure.text);
    /* A failing hook blocks the call, so the command does nothing once picket is uninstalled. */
    hook = agent_hook_command(agent, program, NULL);
    buf_puts(&command, "[ ! -x ");
    text_quote_for_shell(&command, text_of(program));
    buf_printf(&command, " ] || %s", hook);
    folder = xstrdup(*path);
    return write_settings(known, &(struct target){buf_string(&command), dirname(folder), true},
                          strrchr(*path, '/') + 1, settings, error);
}

const char *agent_hooks_disabled_by(const char *path)
{
    /* These unload the plugin, or run other code in the hook's place. */
    static const char *const variables[] = {
        "CLAUDE_CODE_PLUGIN_DIRS",
        "CLAUDE_CODE_SIMPLE",
        "CLAUDE_CODE_SAFE_MODE",
        "CLAUDE_CODE_SHELL_PREFIX",
        "LD_PRELOAD",
        "CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS",
    };
    json_auto_t *settings = NULL;
    AUTO_BUF struct buf text = {0};
    struct stat info;

    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        read_file(AT_FDCWD, path, SETTINGS_MAX, &text) < 0)
        return NULL;
    settings = json_loadb(buf_string(&text), text.size, JSON_DECODE_INT_AS_REAL, NULL);
    /* The agent may accept what is not strictly JSON. */
    if (settings ? json_is_true(json_object_get(settings, "disableAllHooks"))
                 : strstr(text.data, "disableAllHooks") != NULL)
        return "disableAllHooks";
    if (json_is_false(
            json_object_get(json_object_get(settings, "enabledPlugins"), "picket@inline")))
        return "enabledPlugins";
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        if (json_object_get(json_object_get(settings, "env"), variables[i]))
            return variables[i];
    }
    return NULL;
}
