#include "launcher/agent_setup.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/mem.h"
#include "base/text.h"
#include "launcher/agent_hooks.h"
#include "launcher/agent_script.h"
#include "policy/launchers.h"

#define NOT_NAMED "it takes them only as options, and the command does not name it"
/* A subfolder of Claude Code's folder, with one folder of links for each session's supervisor. */
#define VIEWS "picket"

struct setup {
    const char *agent;
    const char *command; /* that runs the hook */
    const char *folder;  /* with the session's files */
    bool inherited;      /* the environment already leads to an outer session's files */
    char **argv;
    char **named;       /* the argument that names the agent, or null */
    char **script;      /* else the one that is a script which starts the agent, or null */
    char *disabled;     /* how a settings file switches the hooks off, or null */
    char **after;       /* the argument that the options go after */
    struct buf options; /* each NUL-terminated */
};

static bool is_option(const char *word, const char *name)
{
    return starts_with(word, name) && (!word[strlen(name)] || word[strlen(name)] == '=');
}

/* The last of the agent's own arguments that is this option, or null. */
static char **find_option(const struct setup *setup, const char *name)
{
    char **found = NULL;

    for (char **word = setup->named; word && *word && strcmp(*word, "--") != 0; word++) {
        if (is_option(*word, name))
            found = word;
    }
    return found;
}

static bool has_option(const struct setup *setup, const char *name)
{
    AUTO_FREE char *word = xasprintf(" %s", name);

    return setup->script ? strstr(*setup->script, word) != NULL : find_option(setup, name) != NULL;
}

static void set_path(const struct setup *setup, const char *variable, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", setup->folder, file);

    setenv(variable, path, 1);
}

static char *check_settings(const char *folder, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    const char *key = agent_hooks_disabled_by(path);

    return key ? xasprintf("%s sets %s", path, key) : NULL;
}

static char *check_home_settings(const char *variable, const char *usual)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", getenv("HOME") ?: "", usual);

    return check_settings(getenv(variable) ?: folder, "settings.json");
}

static char *check_claude_project(void)
{
    return check_settings(".claude", "settings.json")
               ?: check_settings(".claude", "settings.local.json");
}

/* Each supply function returns the reason why the agent will lack its hooks, or null. */

static char *supply_claude(struct setup *setup)
{
    const char *others = getenv("CLAUDE_CODE_PLUGIN_DIRS");
    AUTO_FREE char *all = xasprintf("%s:%s", setup->folder, others ?: "");
    const char *next = setup->named ? setup->named[1] : NULL;

    if (!setup->inherited)
        setenv("CLAUDE_CODE_PLUGIN_DIRS", others && *others ? all : setup->folder, 1);
    if (has_option(setup, "--bare") || has_option(setup, "--safe-mode"))
        return xstrdup("it is told to load no plugin");
    /* A background job's worker does not inherit the variable, but is given the job's options. */
    if (has_option(setup, "--bg") || has_option(setup, "--background"))
        buf_printf(&setup->options, "--plugin-dir=%s%c", setup->folder, '\0');
    /* Options outrank the files that a tool can write. A subcommand has to come first. */
    if (setup->named && !has_option(setup, "--settings") &&
        (!next || *next == '-' || strchr(next, ' '))) {
        list_add(&setup->options, text_of("--settings"));
        list_add(&setup->options, text_of("{\"disableAllHooks\":false}"));
    } else {
        setup->disabled =
            check_home_settings("CLAUDE_CONFIG_DIR", ".claude") ?: check_claude_project();
    }
    return NULL;
}

static char *supply_codex(struct setup *setup)
{
    char **own = MAX_OF(find_option(setup, "-c"), find_option(setup, "--config"));

    if (!setup->named && !setup->script)
        return xstrdup(NOT_NAMED);
    /* Settings after a subcommand replace earlier ones, so picket's go beside the user's last. */
    if (setup->script && (has_option(setup, "-c ") || has_option(setup, "--config")))
        return xstrdup("the script's own --config may replace them");
    if (own)
        setup->after = own - 1;
    agent_hooks_codex_options(setup->command, &setup->options);
    return NULL;
}

/* Gemini CLI reads two system files. The hooks take the place of one that the host lacks. */
static char *supply_gemini(struct setup *setup)
{
    static const char settings[] = "GEMINI_CLI_SYSTEM_SETTINGS_PATH";
    static const char defaults[] = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH";
    AUTO_FREE char *path = xstrdup(getenv(settings) ?: "/etc/gemini-cli/settings.json");
    bool taken = access(path, F_OK) == 0;
    AUTO_FREE char *beside = xasprintf("%s/system-defaults.json", dirname(path));

    if (setup->inherited)
        return NULL;
    if (taken && access(getenv(defaults) ?: beside, F_OK) == 0)
        return xstrdup("the host has both of its system settings files");
    setenv(defaults, beside, 0);
    set_path(setup, taken ? defaults : settings, "settings.json");
    return NULL;
}

static char *supply_opencode(struct setup *setup)
{
    AUTO_FREE char *content =
        xasprintf("{\"plugin\":[\"file://%s/picket-hook.js\"]}", setup->folder);

    if (has_option(setup, "--pure") || getenv("OPENCODE_PURE"))
        return xstrdup("it is told to load no plugin");
    if (setup->inherited)
        return NULL;
    /*
     * opencode waits for an npm install before it loads a plugin, and offline that retries for over
     * a minute. The plugin removes this setting again.
     */
    if (!getenv("npm_config_fetch_retries")) {
        setenv("npm_config_fetch_retries", "0", 1);
        setenv("PICKET_NPM_RETRIES", "1", 1);
    }
    if (!getenv("OPENCODE_CONFIG_CONTENT"))
        setenv("OPENCODE_CONFIG_CONTENT", content, 1);
    else if (!getenv("OPENCODE_CONFIG"))
        set_path(setup, "OPENCODE_CONFIG", "opencode.json");
    else
        return xstrdup("OPENCODE_CONFIG and OPENCODE_CONFIG_CONTENT are both in use");
    return NULL;
}

static char *supply_copilot(struct setup *setup)
{
    if (!setup->named && !setup->script)
        return xstrdup(NOT_NAMED);
    buf_printf(&setup->options, "--plugin-dir=%s%c", setup->folder, '\0');
    setup->disabled = check_home_settings("COPILOT_HOME", ".copilot")
               ?: check_settings(".github/copilot", "settings.json")
               ?: check_settings(".github/copilot", "settings.local.json")
               ?: check_claude_project();
    return NULL;
}

/* The preload script is needed even if the hooks are installed system-wide. */
static void preload_gemini(const struct setup *setup)
{
    AUTO_FREE char *options =
        xasprintf("--require %s/preload.cjs %s", setup->folder, getenv("NODE_OPTIONS") ?: "");

    setenv("NODE_OPTIONS", options, 1);
}

static const struct agent {
    const char *name;
    char *(*supply_hooks)(struct setup *setup);
} agents[] = {
    {"claude-code", supply_claude}, {"codex", supply_codex},     {"gemini", supply_gemini},
    {"opencode", supply_opencode},  {"copilot", supply_copilot},
};

/* Whether `word` is the script of a shell, as in `bash -lc SCRIPT`. */
static bool is_script(char **argv, char **word)
{
    return word - argv >= 2 && word[-1][0] == '-' && word[-1][1] != '-' && strchr(word[-1], 'c');
}

/* Wrappers such as env, timeout and npx pass on what follows the agent's name. */
static void find_agent(struct setup *setup)
{
    for (char **word = setup->argv; *word && !setup->named && !setup->script; word++) {
        bool is_value =
            word > setup->argv && (strpbrk(*word, "= ") || !strcmp(word[-1], "-p") ||
                                   !strcmp(word[-1], "--package") || !strcmp(word[-1], "-C"));

        if (is_script(setup->argv, word)) {
            AUTO_FREE char *script = agent_script_with_options(*word, setup->agent, text_of(""));

            setup->script = script ? word : NULL;
        } else if (!is_value && strcmp(profile_for_arguments(text_of(*word)), setup->agent) == 0) {
            setup->after = setup->named = word;
        }
    }
}

static char **with_options(const struct setup *setup)
{
    struct text rest = {xmemdup(setup->options.data, setup->options.size), setup->options.size};
    char **argv = NULL;
    size_t count = 0;
    struct text option;

    for (char **word = setup->argv; *word; word++) {
        *ARRAY_PUSH(argv, count) =
            word == setup->script ? agent_script_with_options(*word, setup->agent, rest) : *word;
        while (word == setup->after && list_next(&rest, &option))
            *ARRAY_PUSH(argv, count) = (char *)option.data;
    }
    *ARRAY_PUSH(argv, count) = NULL;
    return argv;
}

static void supply_hooks(const struct agent *agent, struct setup *setup, const char *refusal)
{
    AUTO_FREE char *trouble = NULL;

    if (!agent_hooks_installed(agent->name))
        trouble = setup->folder ? agent->supply_hooks(setup) : xstrdup(refusal ?: "no answer came");
    if (trouble)
        say("%s runs without picket's hooks, so its own file tools can read its login: %s. "
            "To add them for every run: sudo picket hooks install %s",
            agent->name, trouble, agent->name);
    else
        setenv(AGENT_HOOKS_VARIABLE, agent->name, 1);
}

char **agent_setup(const struct message *supplied, char **argv, struct error *error)
{
    struct setup setup = {
        .agent = message_string(supplied, TAG_PROFILE) ?: "",
        .command = message_string(supplied, TAG_COMMAND),
        .folder = message_string(supplied, TAG_TARGET),
        .argv = argv,
    };

    for (const struct agent *agent = agents; agent < agents + ARRAY_SIZE(agents); agent++) {
        if (strcmp(agent->name, setup.agent) != 0)
            continue;
        setup.inherited = strcmp(getenv(AGENT_HOOKS_VARIABLE) ?: "", agent->name) == 0;
        find_agent(&setup);
        /* Claude Code would otherwise run a plain `cat` itself, with the agent's rights. */
        if (agent->supply_hooks == supply_claude)
            setenv("CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS", "1", 1);
        if (agent->supply_hooks == supply_gemini && setup.folder)
            preload_gemini(&setup);
        supply_hooks(agent, &setup, message_string(supplied, TAG_TEXT));
    }
    /* A tool of an earlier session may have written the setting. */
    if (setup.disabled) {
        error_format(error, 0,
                     "%s, so %s's own file tools could read its login. Remove that, or give it "
                     "hooks that the setting leaves on: sudo picket hooks install %s",
                     setup.disabled, setup.agent, setup.agent);
        argv = NULL;
    } else if (setup.options.size) {
        argv = with_options(&setup);
    }
    free(setup.disabled);
    buf_free(&setup.options);
    return argv;
}

/* The option may stand inside a script, as after `sh -c`. */
static bool needs_supervisor(char *const *argv)
{
    for (; *argv; argv++) {
        AUTO_FREE char *copy = xstrdup(*argv);
        char *rest = copy;

        if (strcmp(*argv, "agents") == 0)
            return true;
        for (const char *word; (word = strsep(&rest, " \t\n'\";&|)"));) {
            if (strcmp(word, "--bg") == 0 || strcmp(word, "--background") == 0)
                return true;
        }
    }
    return false;
}

static bool is_shared_entry(const char *name)
{
    return !starts_with(name, "daemon") && strcmp(name, "jobs") != 0 && strcmp(name, VIEWS) != 0 &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static int link_entry(int view, const char *folder, const char *name)
{
    AUTO_FREE char *target = xasprintf("%s/%s", folder, name);

    return symlinkat(target, view, name) < 0 && errno != EEXIST ? -errno : 0;
}

/* Also links entries that do not exist yet, so that they are created in the real folder. */
static int link_entries(int view, const char *folder)
{
    static const char *const folders[] = {"projects", "plans", "file-history"};
    static const char *const files[] = {".credentials.json", "settings.json", "history.jsonl",
                                        "CLAUDE.md"};
    AUTO_CLOSEDIR DIR *entries = opendir(folder);
    int r = 0;

    if (!entries)
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, folders[i]);

        mkdir(path, 0700);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(files); i++)
        r = link_entry(view, folder, files[i]);
    for (const struct dirent *entry; r == 0 && (entry = readdir(entries));) {
        if (is_shared_entry(entry->d_name))
            r = link_entry(view, folder, entry->d_name);
    }
    return r;
}

/*
 * Claude Code keeps one supervisor for each configuration folder. A folder of links to the real one
 * has the same login, settings and history, and a supervisor that only this session uses.
 */
static int use_own_supervisor(struct error *error)
{
    const char *home = getenv("HOME") ?: "", *given = getenv("CLAUDE_CONFIG_DIR");
    bool moved = given && *given;
    AUTO_FREE char *spelled = moved ? xstrdup(given) : xasprintf("%s/.claude", home);
    AUTO_FREE char *views = xasprintf("%s/" VIEWS, spelled);
    AUTO_FREE char *folder = NULL, *path = NULL;
    AUTO_CLOSE int view = -1;
    int r = make_folders(views, 0700);

    if (r < 0 || !(folder = realpath(spelled, NULL)))
        return error_errno(error, r ?: errno, "cannot make %s", views);
    path = xasprintf("%s/" VIEWS "/XXXXXX", folder);
    if (!mkdtemp(path) || (view = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(error, errno, "cannot make a folder in %s", views);
    if ((r = link_entry(view, moved ? folder : home, ".claude.json")) < 0 ||
        (r = link_entries(view, folder)) < 0)
        return error_errno(error, r, "cannot link %s into %s", folder, path);
    setenv("CLAUDE_SECURESTORAGE_CONFIG_DIR", folder, 0);
    setenv("CLAUDE_CONFIG_DIR", path, 1);
    say("this session has a supervisor of its own; to reach its jobs, put CLAUDE_CONFIG_DIR=%s "
        "before 'claude attach' and the like",
        path);
    return 0;
}

int agent_servers_avoid(const char *agent, char *const *argv, struct error *error)
{
    if (strcmp(agent, "claude-code") == 0) {
        if (needs_supervisor(argv))
            return use_own_supervisor(error);
        setenv("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1", 1);
    }
    /* If this is set, Codex runs its server in-process. An empty value means local. */
    if (strcmp(agent, "codex") == 0)
        setenv("CODEX_EXEC_SERVER_URL", "", 0);
    return 0;
}
