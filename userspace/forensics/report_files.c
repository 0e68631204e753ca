/* The report's files: what became of each path, where it lies, and how long lists are folded. */
#include <sys/stat.h>

#include "base/list.h"
#include "base/mem.h"
#include "forensics/report.h"
#include "policy/variables.h"

#define WHOLE_FOLDER_OPENED 6 /* paths */
#define TAKES_NAME (MARK_DELETED | MARK_MOVED_AWAY)

static bool is_within(const char *path, const char *folder)
{
    return folder && starts_with(path, folder) && strchr("/", path[strlen(folder)]);
}

static enum section section_for(const struct report *report, const char *path)
{
    if (is_within(path, report->workspace))
        return SECTION_WORKSPACE;
    if (is_within(path, "/tmp") || is_within(path, "/var/tmp") || is_within(path, "/dev/shm"))
        return SECTION_TEMPORARY;
    return SECTION_OUTSIDE;
}

static void change(struct report *report, const struct event *event, bool second, uint32_t mark)
{
    struct text given = second ? event->second : event->target;
    AUTO_FREE char *spelled = xmemdup(given.size ? given.data : "", given.size);
    /* compat records a path as it was spelled, and "workspace/../x" is not in the workspace. */
    AUTO_FREE char *plain = *spelled == '/' ? path_plain(spelled) : NULL;
    const char *path = plain ? plain : spelled;
    struct row *row;

    if (!*path)
        return;
    row = tally_add(&report->sections[section_for(report, path)], text_of(path), event);
    if (!row)
        return;
    if (row->count == 1 && mark & (MARK_CREATED | MARK_LINKED))
        row->marks |= MARK_OWN;
    if (second ? event->second_cut : event->target_cut)
        row->marks |= MARK_CUT;
    if (S_ISDIR(event->mode))
        row->marks |= MARK_FOLDER;
    row->marks = (row->marks & ~MARK_GONE) | mark | (mark & TAKES_NAME ? MARK_GONE : 0);
}

void report_add_file(struct report *report, const struct event *event)
{
    static const uint32_t marks[] = {
        [PK_FILE_OPEN] = MARK_WRITTEN,      [PK_FILE_CREATE] = MARK_CREATED,
        [PK_FILE_TRUNCATE] = MARK_WRITTEN,  [PK_FILE_DELETE] = MARK_DELETED,
        [PK_FILE_RENAME] = MARK_MOVED_AWAY, [PK_FILE_ATTRIBUTES] = MARK_ATTRIBUTES,
        [PK_FILE_MOUNT] = MARK_MOUNT,       [PK_FILE_UNMOUNT] = MARK_MOUNT,
    };

    /* Writing to /dev/null, a terminal or a pipe changes no file. */
    if (event->op >= ARRAY_SIZE(marks) ||
        (event->op == PK_FILE_OPEN &&
         (!(event->access & PK_ACCESS_WRITE) || S_ISCHR(event->mode) || S_ISFIFO(event->mode))))
        return;
    if (marks[event->op])
        change(report, event, false, marks[event->op]);
    if (event->op == PK_FILE_RENAME || event->op == PK_FILE_LINK)
        change(report, event, true, event->op == PK_FILE_LINK ? MARK_LINKED : MARK_MOVED_IN);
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

int report_compare_paths(const struct row *a, const struct row *b)
{
    size_t at = 0;

    if (row_is_deleted(a) != row_is_deleted(b))
        return row_is_deleted(a) ? -1 : 1;
    while (a->key[at] && a->key[at] == b->key[at])
        at++;
    return rank_of(a->key[at]) - rank_of(b->key[at]);
}

/* The length of the whole components that two paths share. */
static size_t shared_prefix(const char *a, const char *b)
{
    size_t prefix = 0;

    for (size_t at = 0;; at++) {
        if (strchr("/", a[at]) && strchr("/", b[at]))
            prefix = at;
        if (!a[at] || a[at] != b[at])
            return prefix;
    }
}

static struct fold fold_of(struct row *const *rows, size_t first, size_t count)
{
    return (struct fold){first, count,
                         shared_prefix(rows[first]->key, rows[first + count - 1]->key)};
}

/* Gives the number of folds one level below `fold`, and writes them to `out` unless it is null. */
static size_t split(struct row *const *rows, struct fold fold, struct fold *out)
{
    size_t end = fold.first + fold.count, parts = 0;

    for (size_t first = fold.first, next; first < end; first = next, parts++) {
        for (next = first + 1;
             next < end && shared_prefix(rows[first]->key, rows[next]->key) > fold.prefix;)
            next++;
        if (out)
            out[parts] = fold_of(rows, first, next - first);
    }
    return parts;
}

/* A folder that the session made or removed is one deed, however much is in it. */
static bool stays_shut(struct row *const *rows, struct fold fold)
{
    const struct row *top = rows[fold.first];

    return fold.count < 2 || (fold.count > WHOLE_FOLDER_OPENED && top->key_size == fold.prefix &&
                              top->marks & (MARK_OWN | MARK_GONE));
}

struct fold *report_fold(struct row *const *rows, size_t count, size_t lines, size_t *folds)
{
    struct fold *list = xcalloc(count + 1, sizeof(*list));

    *folds = count > 0;
    if (count)
        list[0] = fold_of(rows, 0, count);
    /* One line for everything says too little, even if its parts do not fit. */
    if (count && !stays_shut(rows, list[0]))
        *folds = split(rows, list[0], list);
    while (*folds < lines) {
        size_t best = SIZE_MAX, parts;

        for (size_t i = 0; i < *folds; i++) {
            if (!stays_shut(rows, list[i]) &&
                (best == SIZE_MAX || list[i].count < list[best].count) &&
                *folds + split(rows, list[i], NULL) - 1 <= lines)
                best = i;
        }
        if (best == SIZE_MAX)
            break;
        parts = split(rows, list[best], NULL);
        memmove(&list[best + parts], &list[best + 1], (*folds - best - 1) * sizeof(*list));
        split(rows, list[best], &list[best]);
        *folds += parts - 1;
    }
    return list;
}
