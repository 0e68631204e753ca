#include "launcher/agent_servers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"

/* A subfolder of Claude Code's folder, with one folder of links for each session's supervisor. */
#define VIEWS "picket"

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
