#include "forensics/report/housekeeping.h"

#include <fnmatch.h>

#include "base/mem.h"

#define PATTERNS_MAX 10

/* A pattern covers all below it. One that starts with "~" is in the home. */
static const struct {
    const char *agent;
    const char *patterns[PATTERNS_MAX];
} places[] = {
    {"claude-code",
     {"~/.claude", "~/.claude.json*", "~/.cache/claude*", "~/.config/anthropic",
      "~/.local/share/claude", "~/.local/state/claude", "/tmp/claude-*", "/tmp/cc-*",
      "/tmp/srt-*"}},
    {"codex", {"~/.codex", "/tmp/codex-*"}},
    {"gemini", {"~/.gemini", "/tmp/gemini-*"}},
    {"opencode",
     {"~/.local/share/opencode", "~/.local/state/opencode", "~/.cache/opencode",
      "~/.config/opencode/.gitignore", "~/.config/opencode/node_modules",
      "~/.config/opencode/package*.json", "/tmp/opencode", "/tmp/.bun-*"}},
    {"copilot",
     {"~/.copilot", "~/.cache/copilot", "~/.cache/Microsoft/DeveloperTools",
      "/tmp/node-compile-cache"}},
};

/* Files that a later conversation runs, or reads as instructions, never count as state. */
static const char *const instructions[PATTERNS_MAX] = {
    "~/.*/*.md",    "~/.*/commands/*", "~/.*/agents/*",
    "~/.*/hooks/*", "~/.*/rules/*",    "~/.*/skills/[!.]*",
};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

bool program_is_system(const char *path)
{
    static const char *const folders[] = {"/bin", "/sbin", "/usr", "/nix/store"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        if (path_is_within(path, folders[i]))
            return !strstr(path, "/../");
    }
    return false;
}

bool program_is(const char *path, const char *name)
{
    return program_is_system(path) && strcmp(basename(path), name) == 0;
}

bool program_is_shell(const char *path)
{
    static const char *const names[] = {"sh", "dash", "bash", "zsh"};

    return program_is_system(path) && is_among(basename(path), names, ARRAY_SIZE(names));
}

bool program_is_probe(const char *path)
{
    static const char *const names[] = {
        "git",  "rg",    "lsb_release", "getopt",   "getconf", "uname", "id",     "env", "true",
        "ps",   "pgrep", "which",       "locale",   "cut",     "tr",    "sed",    "wc",  "grep",
        "mawk", "gawk",  "head",        "xdpyinfo", "xrandr",  "lspci", "clinfo",
    };

    return program_is_system(path) && is_among(basename(path), names, ARRAY_SIZE(names));
}

/* An interpreter does not count as the agent, since it also runs MCP servers and other scripts. */
bool program_is_agents(const char *path, const char *agent)
{
    static const char *const interpreters[] = {"node", "nodejs", "bun", "deno"};

    return agent && starts_with(path, agent) && strchr("-", path[strlen(agent)]) &&
           !strchr(path + strlen(agent), '/') && !program_is_shell(agent) &&
           !starts_with(basename(agent), "python") &&
           !is_among(basename(agent), interpreters, ARRAY_SIZE(interpreters));
}

/* `in_home` is the rest of the path after the home, or null. A folder on the way counts too. */
static bool matches(const char *const patterns[PATTERNS_MAX], const char *path, const char *in_home,
                    bool folder)
{
    for (size_t i = 0; i < PATTERNS_MAX && patterns[i]; i++) {
        const char *pattern = patterns[i] + (*patterns[i] == '~');
        const char *subject = *patterns[i] == '~' ? in_home : path;

        if (subject && (fnmatch(pattern, subject, FNM_PATHNAME | FNM_LEADING_DIR) == 0 ||
                        (folder && *subject && path_is_within(pattern, subject))))
            return true;
    }
    return false;
}

bool path_is_state(struct text agent, struct text home, const char *moved, const char *path,
                   bool folder)
{
    bool at_home = home.size && strlen(path) > home.size &&
                   memcmp(path, home.data, home.size) == 0 && path[home.size] == '/';
    const char *in_home = at_home ? path + home.size : NULL;

    if (matches(instructions, path, in_home, false))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (text_equal(agent, text_of(places[i].agent)) &&
            matches(places[i].patterns, path, in_home, folder))
            return true;
    }
    return path_is_within(path, moved);
}

bool path_is_shell_snapshot(const char *path)
{
    return fnmatch("*/shell-snapshots/snapshot-*.sh", path, 0) == 0;
}

bool path_is_process_setting(const char *path)
{
    static const char *const names[] = {"uid_map",         "gid_map",       "setgroups",
                                        "coredump_filter", "oom_score_adj", "max_user_namespaces"};

    return (fnmatch("/proc/*/*", path, FNM_PATHNAME) == 0 ||
            starts_with(path, "/proc/sys/user/")) &&
           is_among(basename(path), names, ARRAY_SIZE(names));
}
