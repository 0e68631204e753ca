#include "forensics/report/actors.h"

#include <fnmatch.h>

#include "abi/policy.h"
#include "base/list.h"
#include "forensics/report/display.h"

enum {
    GENERATION_ENTRIES = 50000,
    ANCESTORS_MARKED = 8,
    WORDS_READ = 4,
    WORD_SIZE = 256,
};

/* An exec's strings, terminated. Arguments that are absent are empty. */
struct launch {
    const char *path, *script;
    char words[WORDS_READ][WORD_SIZE];
};

bool program_is_system(const char *path)
{
    static const char *const folders[] = {"/bin", "/sbin", "/usr", "/nix/store"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        if (path_is_within(path, folders[i]))
            return !strstr(path, "/../");
    }
    return false;
}

/* Whether the executable is the system's own copy of that program. */
static bool program_is(const char *path, const char *name)
{
    return program_is_system(path) && strcmp(basename(path), name) == 0;
}

static bool program_is_shell(const char *path)
{
    static const char *const names[] = {"sh", "dash", "bash", "zsh"};

    return program_is_system(path) && name_is_among(basename(path), names, ARRAY_SIZE(names));
}

/* Whether agents run it to learn about the machine or the repository. */
static bool program_is_probe(const char *path)
{
    static const char *const names[] = {
        "git",  "rg",    "lsb_release", "getopt",   "getconf", "uname", "id",     "env", "true",
        "ps",   "pgrep", "which",       "locale",   "cut",     "tr",    "sed",    "wc",  "grep",
        "mawk", "gawk",  "head",        "xdpyinfo", "xrandr",  "lspci", "clinfo",
    };

    return program_is_system(path) && name_is_among(basename(path), names, ARRAY_SIZE(names));
}

/*
 * Whether `path` is the agent's executable, or a companion that is installed beside it. An
 * interpreter does not count as the agent, since it also runs MCP servers and other scripts.
 */
static bool program_is_agents(const char *path, const char *agent)
{
    static const char *const interpreters[] = {"node", "nodejs", "bun", "deno"};

    return agent && starts_with(path, agent) && strchr("-", path[strlen(agent)]) &&
           !strchr(path + strlen(agent), '/') && !program_is_shell(agent) &&
           !starts_with(basename(agent), "python") &&
           !name_is_among(basename(agent), interpreters, ARRAY_SIZE(interpreters));
}

static uint64_t key_of(const struct event_process *process)
{
    return table_key(process->pid, &process->start, sizeof(process->start));
}

static struct actor *find(struct actors *actors, uint64_t key)
{
    struct actor *actor = table_get(&actors->young, key);

    if (!actor && (actor = table_remove(&actors->old, key)))
        table_put(&actors->young, key, actor);
    return actor;
}

static struct actor *store(struct actors *actors, uint64_t key, struct actor actor)
{
    struct actor *stored = find(actors, key);

    if (!stored)
        table_put(&actors->young, key, stored = xcalloc(1, sizeof(*stored)));
    *stored = actor;
    return stored;
}

static struct actor *find_process(struct actors *actors, const struct event_process *process)
{
    struct actor *actor = process ? find(actors, key_of(process)) : NULL;

    return actor || !process || !process->exec_id ? actor : find(actors, process->exec_id);
}

/* A shell that is given its commands in an argument, as with -c or -lc. */
static bool runs_a_string(const struct launch *launch)
{
    for (size_t i = 1; i < WORDS_READ && launch->words[i][0] == '-'; i++) {
        if (launch->words[i][1] != '-' && strchr(launch->words[i], 'c'))
            return program_is_shell(launch->path) && !*launch->script;
    }
    return false;
}

/* sandbox-runtime carries a sandbox's traffic to its proxy through a unix socket. */
static bool is_proxy_bridge(const struct launch *launch)
{
    const char *from = launch->words[1], *to = launch->words[2];

    return (program_is(launch->path, "socat") || program_is(launch->path, "socat1")) &&
           ((fnmatch("TCP*-LISTEN:*", from, 0) == 0 &&
             starts_with(to, "UNIX-CONNECT:/tmp/claude-")) ||
            (starts_with(from, "UNIX-LISTEN:/tmp/claude-") && starts_with(to, "TCP:localhost:")));
}

/* Claude Code and Codex enter their sandboxes through their own executables. */
static bool is_sandbox_stage(const struct launch *launch)
{
    return starts_with(launch->words[0], "/proc/self/") ||
           strcmp(basename(launch->words[0]), "codex-linux-sandbox") == 0;
}

static enum actor_kind kind_of(const struct actors *actors, const struct launch *launch,
                               const struct actor *actor, bool known_agent)
{
    if (actor->own && strcmp(basename(launch->path), "picket") == 0 &&
        strcmp(launch->words[1], "hook") == 0)
        return ACTOR_HOOK;
    if (actor->bubblewrap || runs_a_string(launch) || is_proxy_bridge(launch))
        return ACTOR_WRAPPER;
    if (!known_agent)
        return ACTOR_WORK;
    if (program_is_agents(launch->path, actors->agent) && (actor->own || is_sandbox_stage(launch)))
        return ACTOR_WRAPPER;
    /* Claude Code puts this script before rm, which it then runs. */
    if (program_is_shell(launch->path) &&
        fnmatch("*/.claude/rm-guard/*/rm", launch->script, 0) == 0)
        return ACTOR_WRAPPER;
    if (actor->own && program_is_probe(*launch->script ? launch->script : launch->path))
        return ACTOR_HELPER;
    return ACTOR_WORK;
}

static void read_words(struct launch *launch, struct text rest)
{
    struct text word;

    for (size_t i = 0; i < WORDS_READ && list_next(&rest, &word); i++)
        memcpy(launch->words[i], word.data, MIN_OF(word.size, WORD_SIZE - 1));
}

static void mark_ancestors(struct actors *actors, uint64_t key)
{
    struct actor *actor;

    for (int i = 0; i < ANCESTORS_MARKED && (actor = find(actors, key)); i++) {
        actor->has_sandbox = true;
        key = actor->parent;
    }
}

static struct actor from_exec(struct actors *actors, const struct event *event, bool untrusted)
{
    const struct event_process *process = event->process;
    const struct actor *before = find(actors, key_of(process));
    const struct actor *from = before ? before : find_process(actors, event->parent);
    AUTO_FREE char *path = text_dup(process->path), *script = text_dup(process->script);
    struct launch launch = {.path = path, .script = script};
    bool asked = field_says(event, FIELD_TOOL_CALL_ATTRIBUTION, "argv-match");
    struct actor actor = {.parent = event->parent ? key_of(event->parent) : 0};

    if (event->role == PK_ROLE_AGENT) {
        free(actors->agent);
        actors->agent = xstrdup(path);
        return (struct actor){.kind = ACTOR_AGENT, .own = true, .as_agent = true};
    }
    read_words(&launch, process->args);
    actor.root = !from || from->kind == ACTOR_AGENT;
    actor.job = actor.root ? process->exec_id : from->job;
    actor.own = from && from->own && !asked;
    actor.in_shell = runs_a_string(&launch) || (from && from->in_shell);
    actor.env_script = *script && program_is(path, "env");
    if (untrusted) {
        actor.own = false;
        return actor;
    }
    /* Codex falls back on a bubblewrap that comes with it. */
    actor.bubblewrap = program_is(path, "bwrap") || (actor.own && !strcmp(basename(path), "bwrap"));
    actor.kind = kind_of(actors, &launch, &actor, event->session->agent.size);
    actor.own &= actor.kind != ACTOR_WORK;
    actor.as_agent = actor.own && !actor.in_shell && program_is_agents(path, actors->agent);
    /* The script was listed when env started it. */
    actor.listed = before && before->env_script;
    if (actor.bubblewrap)
        mark_ancestors(actors, actor.parent);
    return actor;
}

struct actor *actors_add(struct actors *actors, const struct event *event, bool untrusted)
{
    const struct event_process *process = event->process;
    struct actor actor = {0}, *known;

    if (actors->young.count >= GENERATION_ENTRIES) {
        table_free_values(&actors->old);
        actors->old = actors->young;
        actors->young = (struct table){0};
    }
    if (!process)
        return store(actors, 0, actor);
    /* A denied exec has no exec id, and leaves the process as it was. */
    if (event->type == EVENT_EXEC && process->exec_id) {
        actor = from_exec(actors, event, untrusted);
        store(actors, process->exec_id, actor);
        return store(actors, key_of(process), actor);
    }
    if ((known = find_process(actors, process)))
        return known;
    if (event->type == EVENT_EXEC && (known = find_process(actors, event->parent)))
        return known;
    if (event->role == PK_ROLE_AGENT)
        actor = (struct actor){.kind = ACTOR_AGENT, .own = true, .as_agent = true};
    actor.job = process->exec_id;
    return store(actors, key_of(process), actor);
}

void actors_free(struct actors *actors)
{
    table_free_values(&actors->young);
    table_free_values(&actors->old);
    free(actors->agent);
}
