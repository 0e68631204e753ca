#include "policy/launchers.h"

#include <ctype.h>

#include "base/list.h"
#include "base/mem.h"
#include "policy/shipped.h"
#include "policy/words.h"

/* The most words that are looked up, since each look-up searches every profile. */
#define LOOKUPS_MAX 64

// clang-format off
const char *const launcher_names[] = {
    "sh", "ash", "dash", "bash", "zsh", "ksh", "fish", "busybox",
    "env", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "flock", "chrt",
    "taskset", "prlimit", "coreutils", "script", "tmux", "screen", "sudo", "direnv",
    "npx", "npx-cli.js", "npm", "npm-cli.js", "pnpm", "pnpx", "yarn", "bun", "bunx",
    "uv", "uvx", "pipx",
    "asdf", "mise", "volta", "volta-shim", "fnm", "nodenv", "pyenv",
    "srt", "apply-seccomp", "bwrap", "firejail", "unshare",
    NULL,
};

/* Words that come before a command: a shell's own, and launchers' subcommands. */
static const char *const lead_ins[] = {
    "exec", "command", "if", "then", "else", "while", "until", "do", "!", "{",
    "x", "dlx", "run", "tool", "new", "new-session", "node",
    NULL,
};
// clang-format on

/* The state while one simple command is being read. */
struct reading {
    const char *profile;
    unsigned lookups;
    unsigned values;  /* how many more words may belong to the last option */
    bool in_launcher; /* the words are a launcher's arguments */
    bool ended;       /* some other program is the command, and the words are its arguments */
};

/* `word` is a command or a package. Its "@version" is cut off in place. */
static const char *profile_named(struct reading *reading, char *word)
{
    char *version = strrchr(word + 1, '@');

    if (version && !strchr(version, '/'))
        *version = '\0';
    return reading->lookups++ < LOOKUPS_MAX ? shipped_agent_for(word) : NULL;
}

static void read_word(struct reading *reading, char *word)
{
    bool may_be_value = reading->values > 0;
    bool has_version = strchr(word + 1, '@') != NULL;

    reading->values -= may_be_value;
    if (*word == '-') {
        reading->values = strcmp(word, "--setenv") == 0 ? 2 : strcmp(word, "--") != 0;
        return;
    }
    if (strchr(word, '=') || is_among(word, lead_ins))
        return;
    reading->profile = profile_named(reading, word);
    if (is_among(basename(word), launcher_names))
        reading->in_launcher = true;
    else if (!reading->in_launcher)
        reading->ended = true;
    else if (!may_be_value && !has_version && !strchr(word, '/'))
        reading->ended = !isdigit((unsigned char)*word);
}

/* A launcher's argument may be a whole script, as after `sh -c`. Quotes only separate words. */
static void read_script(struct reading *reading, char *script)
{
    struct reading inner = {.lookups = reading->lookups};

    for (char *command; !inner.profile && (command = strsep(&script, ";&|()\n"));) {
        inner = (struct reading){.lookups = inner.lookups};
        for (char *word; !inner.profile && !inner.ended && (word = strsep(&command, " \t'\""));) {
            if (*word)
                read_word(&inner, word);
        }
    }
    reading->profile = inner.profile;
    reading->lookups = inner.lookups;
    reading->values = 0;
}

const char *profile_for_arguments(struct text arguments)
{
    struct reading reading = {0};

    for (struct text next; !reading.profile && !reading.ended && list_next(&arguments, &next);) {
        AUTO_FREE char *word = xmemdup(next.data, next.size);

        if (reading.in_launcher && strpbrk(word, " \t\n;&|"))
            read_script(&reading, word);
        else if (*word)
            read_word(&reading, word);
    }
    return reading.profile ?: "default";
}
