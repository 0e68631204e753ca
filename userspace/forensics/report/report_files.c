#include "forensics/report/report_files.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "abi/policy.h"
#include "base/list.h"
#include "base/paths.h"
#include "forensics/report/display.h"
#include "forensics/report/report_task.h"

#define PATTERNS_MAX 10
#define SHELL_SNAPSHOT "*/shell-snapshots/snapshot-*.sh" /* Claude Code has a shell write it */
#define TAKES_NAME (MARK_DELETED | MARK_MOVED_AWAY)
#define TEMPORARY (MARK_OWN | MARK_GONE)
#define SANDBOX_ROOT "/newroot" /* where bubblewrap builds a sandbox's files */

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

/* Whether `path` is where `agent` keeps its state. `moved` is its relocated folder, or null. */
static bool path_is_state(struct text agent, struct text home, const char *moved, const char *path,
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

/* Whether `path` is one of the files in /proc with which a process sets itself up. */
static bool path_is_process_setting(const char *path)
{
    static const char *const names[] = {"uid_map",         "gid_map",       "setgroups",
                                        "coredump_filter", "oom_score_adj", "max_user_namespaces"};

    return (fnmatch("/proc/*/*", path, FNM_PATHNAME) == 0 ||
            starts_with(path, "/proc/sys/user/")) &&
           name_is_among(basename(path), names, ARRAY_SIZE(names));
}

static enum section section_for(const struct report *report, const char *path)
{
    if (path_is_within(path, report->workspace))
        return SECTION_WORKSPACE;
    if (path_is_within(path, "/tmp") || path_is_within(path, "/var/tmp") ||
        path_is_within(path, "/dev/shm"))
        return SECTION_TEMPORARY;
    return SECTION_OUTSIDE;
}

struct row *report_find_file(const struct report *report, const char *path)
{
    return rowset_find(&report->sections[section_for(report, path)], text_of(path));
}

/* compat may record a path as it was spelled, and "workspace/../x" is outside the workspace. */
static char *path_of(const struct action *action, struct text given)
{
    AUTO_FREE char *spelled = text_dup(given);
    const char *path = spelled;

    if (action->actor->bubblewrap && starts_with(path, SANDBOX_ROOT "/"))
        path += strlen(SANDBOX_ROOT);
    return *path == '/' ? path_plain(path) : xstrdup(path);
}

/* A patch call names no path, so any change that a rule records counts as asked for. */
static bool was_asked_for(const struct action *action, const char *path)
{
    const struct step *step = action->step;

    if (!step || step->kind != STEP_CALL)
        return false;
    if (report_is_by_file_tool(action->event))
        return true;
    if (step->tool && strstr(step->tool, "patch"))
        return action->event->rule.size;
    return step->asked && strcmp(step->asked, path) == 0;
}

static bool is_state(const struct report *report, const struct action *action, const char *path)
{
    const struct event *event = action->event;
    const struct actor *actor = action->actor;

    if (path_is_process_setting(path))
        return !event->rule.size;
    if (!actor->own || !event->session->agent.size || was_asked_for(action, path))
        return false;
    /* The name that the kernel gives a file which is opened with O_TMPFILE. */
    if (*basename(path) == '#' && section_for(report, path) == SECTION_TEMPORARY)
        return actor->kind == ACTOR_AGENT;
    /* Claude Code makes this folder in the project too. */
    if (actor->kind == ACTOR_AGENT && S_ISDIR(event->mode) && event->op == PK_FILE_CREATE &&
        (!fnmatch("*/.claude", path, 0) || !fnmatch("*/.claude/.cc-writes", path, 0)))
        return true;
    /* `git status` refreshes the index. */
    if (actor->kind == ACTOR_HELPER && !actor->in_shell && fnmatch("*/.git/index*", path, 0) == 0)
        return true;
    if (!actor->as_agent &&
        (event->rule.size || (actor->in_shell && fnmatch(SHELL_SNAPSHOT, path, 0) != 0)))
        return false;
    return path_is_state(event->session->agent, coverage_start_text(&report->coverage, FIELD_HOME),
                         report->moved_state, path, S_ISDIR(event->mode));
}

/* Whether the change only makes or removes a sandbox's mount point, rather than a real file. */
static bool is_placeholder_change(const struct action *action, const struct row *row, uint32_t mark)
{
    const struct actor *actor = action->actor;

    if (actor->bubblewrap && mark & (MARK_CREATED | MARK_MOUNT))
        return true;
    if (!row || !(row->marks & MARK_PLACEHOLDER))
        return false;
    return actor->bubblewrap ||
           (mark == MARK_DELETED && (actor->kind == ACTOR_AGENT || actor->has_sandbox));
}

static void mark_row(struct row *row, uint32_t marks)
{
    if (!row)
        return;
    if (row->count == 1 && marks & (MARK_CREATED | MARK_LINKED))
        row->marks |= MARK_OWN;
    row->marks = (row->marks & ~MARK_GONE) | marks | (marks & TAKES_NAME ? MARK_GONE : 0);
}

/* Returns the marks that it set. */
static uint32_t change(struct report *report, const struct action *action, const char *path,
                       bool cut, uint32_t mark)
{
    const struct event *event = action->event;
    uint32_t marks = mark | (cut ? MARK_CUT : 0) | (S_ISDIR(event->mode) ? MARK_FOLDER : 0);
    struct row *row;

    if (!*path)
        return 0;
    row = rowset_add(&report->sections[section_for(report, path)], text_of(path), event);
    if (is_placeholder_change(action, row, mark)) {
        mark_row(row, marks | (row && row->marks & MARK_WORK ? 0 : MARK_PLACEHOLDER));
        return marks | MARK_PLACEHOLDER;
    }
    /* The mount point may have been on a tmpfs that hid a real file, so start afresh. */
    if (row && row->marks & MARK_PLACEHOLDER)
        row->marks = mark == MARK_CREATED ? MARK_OWN : 0;
    if (!is_state(report, action, path))
        marks |= MARK_WORK;
    mark_row(row, marks);
    if (!(marks & MARK_WORK))
        return marks;
    mark_row(steps_note(&report->steps, action->step, STEP_CHANGED, text_of(path), event), marks);
    if (!row || !(row->marks & MARK_OWN))
        report_unfold(report, action);
    return marks;
}

static void note_watched_file(struct report *report, const struct action *action, const char *path,
                              uint32_t marks)
{
    const struct event *event = action->event;
    struct row *row;

    if (!event->rule.size || event->outcome >= PK_ALERTED || !marks)
        return;
    if ((row = rowset_keep(&report->sections[SECTION_WATCHED], text_of(path), event)))
        row->marks |= marks;
    if (marks & MARK_WORK)
        report_flag(report, action, "changed a watched file", path);
}

/* Programs often set the mode of a file that they made, so only a set-id bit is reported. */
static bool is_part_of_creation(const struct report *report, const struct event *event,
                                const char *path)
{
    const struct row *row = report_find_file(report, path);

    return event->op == PK_FILE_ATTRIBUTES && row && row->marks & MARK_OWN &&
           (S_ISDIR(event->mode) || !(event->mode & (S_ISUID | S_ISGID)));
}

void report_add_file(struct report *report, const struct action *action)
{
    static const uint32_t marks[] = {
        [PK_FILE_OPEN] = MARK_WRITTEN,      [PK_FILE_CREATE] = MARK_CREATED,
        [PK_FILE_TRUNCATE] = MARK_WRITTEN,  [PK_FILE_DELETE] = MARK_DELETED,
        [PK_FILE_RENAME] = MARK_MOVED_AWAY, [PK_FILE_ATTRIBUTES] = MARK_ATTRIBUTES,
        [PK_FILE_MOUNT] = MARK_MOUNT,       [PK_FILE_UNMOUNT] = MARK_MOUNT,
    };
    const struct event *event = action->event;
    AUTO_FREE char *path = NULL, *second = NULL;
    uint32_t arrival = event->op == PK_FILE_LINK ? MARK_LINKED : MARK_MOVED_IN, made = 0;
    const struct row *source;

    /* Writing to /dev/null, a terminal or a pipe changes no file. */
    if (event->op >= ARRAY_SIZE(marks) ||
        (event->op == PK_FILE_OPEN &&
         (!(event->access & PK_ACCESS_WRITE) || S_ISCHR(event->mode) || S_ISFIFO(event->mode))))
        return;
    path = path_of(action, event->target);
    if (event->op != PK_FILE_RENAME && event->op != PK_FILE_LINK) {
        if (is_part_of_creation(report, event, path))
            return;
        note_watched_file(report, action, path,
                          change(report, action, path, event->target_cut, marks[event->op]));
        return;
    }
    second = path_of(action, event->second);
    if (event->op == PK_FILE_RENAME) {
        made = change(report, action, path, event->target_cut, MARK_MOVED_AWAY);
        /* Writing a new file and renaming it counts as writing the final file. */
        if ((source = report_find_file(report, path)) && source->marks & MARK_OWN &&
            !(source->marks & MARK_FOLDER)) {
            arrival = MARK_WRITTEN;
            made = 0;
        }
    }
    /* The record does not say which of the two names the rule is about. */
    note_watched_file(report, action, path, made);
    note_watched_file(report, action, second,
                      change(report, action, second, event->second_cut, arrival));
}

void report_changes(struct buf *out, uint32_t marks)
{
    static const char *const words[] = {"created",    "written", "moved here", "linked",
                                        "attributes", "mount",   "moved away", "deleted"};

    _Static_assert(1 << (ARRAY_SIZE(words) - 1) == MARK_CHANGE_LAST, "a word for each change");
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (marks & 1U << i)
            list_add(out, text_of(words[i]));
    }
}

/* A slash sorts first, so that a folder's contents follow it directly. */
static int rank_of(char byte)
{
    return byte == '/' ? 1 : byte ? (unsigned char)byte + 1 : 0;
}

static int by_path(const struct row *a, const struct row *b)
{
    size_t at = 0;

    if ((a->marks ^ b->marks) & MARK_FOLDED)
        return a->marks & MARK_FOLDED ? 1 : -1;
    if (row_is_deleted(a) != row_is_deleted(b))
        return row_is_deleted(a) ? -1 : 1;
    while (a->key[at] && a->key[at] == b->key[at])
        at++;
    return rank_of(a->key[at]) - rank_of(b->key[at]);
}

enum folded report_why_folded(const struct row *row)
{
    if (row->marks & MARK_PLACEHOLDER)
        return FOLDED_PLACEHOLDERS;
    return row->marks & MARK_WORK ? FOLDED_TEMPORARY : FOLDED_STATE;
}

/* bubblewrap mostly writes to a tmpfs that vanishes with it, but files in these places persist. */
static bool is_left_behind(const struct report *report, const struct row *row)
{
    struct text home = coverage_start_text(&report->coverage, FIELD_HOME);

    return !(row->marks & (MARK_GONE | MARK_FOLDER)) &&
           (path_is_within(row->key, report->workspace) ||
            (home.size && row->key_size > home.size && !memcmp(row->key, home.data, home.size)) ||
            rowset_find(&report->sections[SECTION_WATCHED], row_key(row)));
}

static bool folds(const struct report *report, const struct row *row)
{
    if (row->marks & MARK_PLACEHOLDER)
        return !is_left_behind(report, row);
    return !(row->marks & MARK_WORK) || (row->marks & TEMPORARY) == TEMPORARY;
}

/* If one call made a file and a later one removed it, both list it, unless it was temporary. */
static void finish_step(const struct report *report, struct rowset *changed)
{
    for (size_t i = 0; i < changed->count; i++) {
        struct row *row = changed->rows[i];
        const struct row *whole = report_find_file(report, row->key);

        if ((row->marks & TEMPORARY) == TEMPORARY ||
            (whole && whole->marks & MARK_FOLDED &&
             section_for(report, row->key) == SECTION_TEMPORARY))
            row->marks |= MARK_FOLDED;
    }
    rowset_sort(changed, by_path);
}

void report_finish_files(struct report *report)
{
    struct rowset *watched = &report->sections[SECTION_WATCHED];

    for (size_t section = SECTION_OUTSIDE; section <= SECTION_TEMPORARY; section++) {
        struct rowset *rowset = &report->sections[section];

        for (size_t i = 0; i < rowset->count; i++) {
            if (!folds(report, rowset->rows[i]))
                continue;
            rowset->rows[i]->marks |= MARK_FOLDED;
            report->folded[report_why_folded(rowset->rows[i])]++;
        }
        rowset_sort(rowset, by_path);
    }
    for (size_t i = 0; i < watched->count; i++) {
        struct row *row = watched->rows[i];
        const struct row *whole = report_find_file(report, row->key);

        if ((row->marks & (MARK_PLACEHOLDER | MARK_WORK)) == MARK_PLACEHOLDER)
            row->marks |= whole && whole->marks & MARK_FOLDED ? MARK_FOLDED : MARK_WORK;
    }
    rowset_sort(watched, by_path);
    for (size_t i = 0; i < report->steps.count; i++)
        finish_step(report, &report->steps.items[i]->lists[STEP_CHANGED]);
}
