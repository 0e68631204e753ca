/*
 * picket hook: tells the collector of an agent's tool call, refuses a built-in tool what a tool
 * process would be denied, and tells the model and the user what was denied.
 */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "abi/policy.h"
#include "base/hex.h"
#include "base/io.h"
#include "base/list.h"
#include "base/mem.h"
#include "cli/client.h"
#include "ingest/hook.h"
#include "launcher/agent_hooks.h"

/* Every agent refuses the call if its before-hook exits with this status. */
#define EXIT_REFUSED 2

enum {
    LINKS_MAX = 40,
    PATIENCE_SECONDS = 2,
};

struct check {
    const struct hook *hook;
    const char *state; /* null once the collector has failed to answer */
    char *denied;
};

/* Where each agent keeps its login. The kernel lets the agent read it, but not a tool. */
static const struct login_folder {
    const char *agent, *variable, *below_variable, *below_home;
} login_folders[] = {
    {"gemini-cli", "GEMINI_CLI_HOME", ".gemini", ".gemini"},
    {"opencode", "XDG_DATA_HOME", "opencode", ".local/share/opencode"},
    {"copilot", "COPILOT_HOME", ".", ".copilot"},
};

/* Waits only briefly, since the agent is waiting too. `fd` is sent along unless it is negative. */
static int hook_ask(struct link *link, const char *state, const struct buf *request, int fd,
                    struct message *reply)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int r = link_create(link, NULL);

    if (r == 0 && setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
        r = -errno;
    if (r == 0)
        r = state_connect(state, link->fd, NULL);
    if (r == 0)
        r = link_send(link, request, fd, NULL);
    return r < 0 ? r : link_receive(link, PATIENCE_SECONDS * 1000, reply, NULL);
}

/* Opens the file, or else the nearest folder that exists, and leaves the rest in `missing`. */
static int open_nearest(const char *path, struct buf *missing)
{
    AUTO_FREE char *at = xstrdup(path);
    char target[PATH_MAX];
    int fd;

    for (int links = 0; (fd = open(at, O_PATH | O_CLOEXEC)) < 0 && errno == ENOENT;) {
        ssize_t size = readlink(at, target, sizeof(target));
        char *slash = strrchr(at, '/');
        AUTO_FREE char *old = NULL;

        if (!slash || links == LINKS_MAX)
            break;
        if (size > 0) {
            old = at;
            at = xasprintf("%.*s%.*s", *target == '/' ? 0 : (int)(slash + 1 - old), old, (int)size,
                           target);
            links++;
            continue;
        }
        old = xstrdup(buf_string(missing));
        missing->size = 0;
        buf_printf(missing, "%s%s%s", slash + 1, *old && slash[1] ? "/" : "", old);
        slash[slash == at] = '\0';
    }
    return fd;
}

/* The hook runs as a tool, so the kernel gives it a tool's verdict. */
static bool open_is_denied(const char *path, uint8_t access)
{
    int mode = access == PK_ACCESS_READ ? O_RDONLY : access & PK_ACCESS_READ ? O_RDWR : O_WRONLY;
    AUTO_CLOSE int fd = -1;
    struct stat info;

    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    fd = open(path, mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 && errno == EPERM;
}

static void check_file(struct check *check, const char *path, uint8_t access)
{
    AUTO_BUF struct buf missing = {0}, request = {0};
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_CLOSE int fd = open_nearest(path, &missing);
    struct message reply;

    if (check->denied || (missing.size && !(access & PK_ACCESS_WRITE)))
        return;
    message_begin(&request, MESSAGE_HOOK);
    message_put_number(&request, TAG_HOOK_ACCESS, missing.size ? PK_ACCESS_WRITE : access);
    message_put_string(&request, TAG_TARGET, buf_string(&missing));
    if (fd >= 0 && check->state && hook_ask(&link, check->state, &request, fd, &reply) < 0)
        check->state = NULL;
    if (fd >= 0 && check->state ? message_number(&reply, TAG_STATUS, 0) != 0
                                : open_is_denied(path, access))
        check->denied = xstrdup(path);
}

static void check_matches(struct check *check, const char *pattern)
{
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_BRACE | GLOB_PERIOD | GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && !check->denied; i++)
        check_file(check, found.gl_pathv[i], PK_ACCESS_READ);
}

static void check_logins_below(struct check *check, const char *folder, const char *searched)
{
    AUTO_CLOSEDIR DIR *all = opendir(folder);
    size_t size = searched[1] ? strlen(searched) : 0;

    for (const struct dirent *entry; all && (entry = readdir(all));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
        AUTO_FREE char *real = entry->d_type == DT_DIR ? NULL : realpath(path, NULL);

        if (real && strncmp(real, searched, size) == 0 && real[size] == '/')
            check_file(check, real, PK_ACCESS_READ);
    }
}

/*
 * When the agent searches a folder, the kernel already denies it everything that it denies a tool,
 * except the agent's own login. So only the login's files are checked here, and a large tree costs
 * nothing.
 */
static void check_search(struct check *check, const char *path)
{
    AUTO_FREE char *searched = realpath(path, NULL);

    for (size_t i = 0; searched && i < ARRAY_SIZE(login_folders); i++) {
        const struct login_folder *login = &login_folders[i];
        const char *base = getenv(login->variable);
        AUTO_FREE char *folder = xasprintf("%s/%s", base ?: getenv("HOME") ?: "",
                                           base ? login->below_variable : login->below_home);

        if (strcmp(login->agent, check->hook->agent) == 0)
            check_logins_below(check, folder, searched);
    }
}

/* A pattern that the C library cannot expand counts as a search of the folder where it starts. */
static void check_pattern(struct check *check, const char *pattern)
{
    AUTO_FREE char *start = xmemdup(pattern, strcspn(pattern, "*?[{(!"));

    if (strcmp(start, pattern) == 0)
        return;
    check_matches(check, pattern);
    strrchr(start, '/')[1] = '\0';
    if (strstr(pattern, "**") || strpbrk(pattern, "{("))
        check_search(check, start);
}

static void check_path(struct check *check, const char *path, enum hook_use use)
{
    static const uint8_t access[] = {
        [HOOK_READS] = PK_ACCESS_READ,
        [HOOK_SEARCHES] = PK_ACCESS_READ,
        [HOOK_WRITES] = PK_ACCESS_WRITE,
        [HOOK_EDITS] = PK_ACCESS_READ | PK_ACCESS_WRITE,
        [HOOK_DELETES] = PK_ACCESS_READ | PK_ACCESS_DELETE,
    };

    check_file(check, path, access[use]);
    if (use == HOOK_SEARCHES) {
        check_search(check, path);
        check_pattern(check, path);
    }
}

static void check_spelling(struct check *check, const char *spelled, enum hook_use use)
{
    AUTO_FREE char *path =
        *spelled == '/' ? xstrdup(spelled) : xasprintf("%s/%s", check->hook->cwd, spelled);
    /* Node's path.resolve() also drops the name before ".." without looking at the disk. */
    AUTO_FREE char *normal = path_plain(path);

    check_path(check, normal, use);
    if (strstr(path, ".."))
        check_path(check, path, use);
}

static size_t space_at(const char *text)
{
    uint32_t c = 0;
    size_t size = *text ? utf8_decode(text, strnlen(text, 4), &c) : 0;
    bool wide = c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
                c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000 || c == 0xfeff;

    return c <= ' ' || wide ? size : 0;
}

/* Rewrites a path as an agent may: trims it, drops @ and file://, and expands %XX, ~ and $HOME. */
static char *tidy(const char *path)
{
    struct buf out = {0};
    size_t end;

    while (space_at(path))
        path += space_at(path);
    path += *path == '@';
    path += starts_with(path, "file://localhost/") ? 16 : starts_with(path, "file://") ? 7 : 0;
    if ((*path == '~' && (!path[1] || path[1] == '/')) || starts_with(path, "$HOME/")) {
        buf_puts(&out, getenv("HOME") ?: "");
        path += strcspn(path, "/");
    }
    for (end = out.size; *path;) {
        size_t space = space_at(path);
        char byte;

        if (*path == '%' && hex_parse((struct text){path + 1, strnlen(path + 1, 2)}, &byte, 1)) {
            buf_append(&out, &byte, byte != '\0');
            path += 3;
        } else {
            buf_append(&out, path, space ?: 1);
            path += space ?: 1;
        }
        if (!space)
            end = out.size;
    }
    out.size = end;
    return buf_string(&out);
}

/* Returns the first path that a tool would be denied, or null. Without `state` it asks the kernel.
 */
static char *hook_find_denied(const struct hook *hook, const char *state)
{
    struct check check = {hook, state, NULL};
    struct text rest = {hook->files.data, hook->files.size};
    struct text item;

    while (!check.denied && list_next(&rest, &item)) {
        enum hook_use use = (enum hook_use)item.data[0];
        AUTO_FREE char *tidied = tidy(item.data + 1);

        check_spelling(&check, tidied, use);
        if (strcmp(tidied, item.data + 1) != 0)
            check_spelling(&check, item.data + 1, use);
    }
    return check.denied;
}

/* An agent may take a closed pipe for a failure, so input past the limit is read and dropped. */
static int read_payload(struct buf *payload, struct error *error)
{
    char rest[65536];
    int r = read_fd(STDIN_FILENO, HOOK_PAYLOAD_MAX, payload);

    if (r != -EFBIG)
        return r < 0 ? error_errno(error, r, "cannot read standard input") : 0;
    while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
        ;
    return error_set(error, r, "the input is larger than %d MiB", HOOK_PAYLOAD_MAX >> 20);
}

/* Announces the call and appends the reply. Returns false if no collector answers. */
static bool claim(const char *state, const struct hook *hook, struct buf *told)
{
    AUTO_BUF struct buf request = {0};
    AUTO_LINK struct link link = LINK_NONE;
    struct message reply;
    int r;

    message_begin(&request, MESSAGE_HOOK);
    message_put(&request, TAG_TEXT, hook->request.data, hook->request.size);
    r = hook_ask(&link, state, &request, -1, &reply);
    if (r == 0)
        buf_puts(told, message_string(&reply, TAG_TEXT) ?: "");
    return r == 0 || r == -EREMOTE;
}

static void before_call(const char *state, struct hook *hook, struct buf *told)
{
    bool answers = claim(state, hook, told);
    AUTO_FREE char *denied = hook_find_denied(hook, answers ? state : NULL);

    if (!denied)
        return;
    hook->request.data[0] = HOOK_REFUSED;
    if (answers)
        claim(state, hook, told);
    if (told->size)
        return;
    buf_puts(told, HOOK_HEADING "- ");
    text_escape(told, denied, strlen(denied));
    buf_puts(told, "; `picket allow` with this path may lift that\n" HOOK_ADVICE);
}

static void before_reload(const struct hook *hook, struct buf *told)
{
    const char *key = hook->files.size ? agent_hooks_disabled_by(hook->files.data + 1) : NULL;

    if (key)
        buf_printf(told, "picket kept changed settings from loading: %s would disable its hooks",
                   key);
}

/* If picket supplied this agent's hooks, one that the user added by hand is redundant. */
static bool is_supplied(const struct hook *hook)
{
    const char *profile = getenv(AGENT_HOOKS_VARIABLE);

    return profile && *profile && starts_with(hook->agent, profile);
}

static int run(const struct command *command, int argc, char **argv)
{
    const char *state = state_default(), *agent = NULL;
    bool strict = false;
    const struct cli_option options[] = {
        {"agent", "claude-code|codex|gemini|opencode|copilot",
         "Whose hook this is (default: by the input's form)", &agent},
        {"strict", NULL, "Refuse the call if the input cannot be read", NULL, &strict},
        STATE_OPTION(state),
        {0},
    };
    AUTO_BUF struct buf payload = {0}, told = {0}, output = {0};
    CLEANUP(hook_free) struct hook hook = {0};
    struct error error;

    cli_parse_options(command, options, argc, argv);
    if (isatty(STDIN_FILENO))
        return cli_misuse(command, "an agent runs this, with a hook's JSON on standard input");
    if (read_payload(&payload, &error) < 0 ||
        hook_parse((struct text){payload.data, payload.size}, agent, &hook, &error) < 0) {
        say("hook: %s", error.message);
        return strict ? EXIT_REFUSED : 0;
    }
    if (!hook.event || (!agent && is_supplied(&hook)))
        return 0;
    if (hook.phase == HOOK_BEFORE)
        before_call(state, &hook, &told);
    else if (hook.phase == HOOK_SETTINGS)
        before_reload(&hook, &told);
    else
        claim(state, &hook, &told);
    hook_reply(&hook, (struct text){told.data, told.size}, &output);
    write_all(STDOUT_FILENO, output.data, output.size);
    return 0;
}

COMMAND(hook, "hook", "[OPTIONS] < JSON", "Tag and judge tool calls, as an agent's hook", run);

static int install_main(const struct command *command, int argc, char **argv)
{
    const struct cli_option options[] = {{0}};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    int first = cli_parse(command, options, false, argc, argv);
    struct error error;
    const char *path;

    if (first == argc)
        return cli_misuse(command,
                          "name an agent: claude-code, codex, gemini, opencode or copilot");
    if (geteuid() != 0 || !program) {
        say("only root can change an agent's system settings: use sudo");
        return EXIT_PICKET_FAILED;
    }
    for (int i = first; i < argc; i++) {
        if (agent_hooks_install(argv[i], program, &path, &error) < 0)
            return cli_fail(&error, EXIT_PICKET_FAILED);
        printf("%s has the hooks\n", path);
    }
    return 0;
}

COMMAND(hook_install, "hooks install", "AGENT...",
        "Add picket's hooks to an agent's system settings", install_main);
