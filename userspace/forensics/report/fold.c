#include "forensics/report/fold.h"

#include "base/list.h"
#include "forensics/report/display.h"
#include "forensics/report/report_files.h"

#define WHOLE_FOLDER_OPENED 6 /* paths */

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

/* Counts the folds one level below `fold`, and writes them to `out` unless it is null. */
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

/* A folder that the session made or removed is shown as one line, and so is a .git folder. */
static bool stays_folded(struct row *const *rows, struct fold fold)
{
    const struct row *top = rows[fold.first];
    const char *git = strstr(top->key, "/.git/");

    if (git && (size_t)(git - top->key) + strlen("/.git") <= fold.prefix)
        return true;
    return fold.count < 2 || (fold.count > WHOLE_FOLDER_OPENED && top->key_size == fold.prefix &&
                              top->marks & (MARK_OWN | MARK_GONE));
}

struct fold *fold_paths(struct row *const *rows, size_t count, size_t lines, size_t *folds)
{
    struct fold *list = xcalloc(count + 1, sizeof(*list));

    if (lines == SIZE_MAX || !count) {
        for (*folds = 0; *folds < count; ++*folds)
            list[*folds] = (struct fold){*folds, 1, rows[*folds]->key_size};
        return list;
    }
    list[0] = fold_of(rows, 0, count);
    /* Always open the top level, even if its parts exceed `lines`. */
    *folds = stays_folded(rows, list[0]) ? 1 : split(rows, list[0], list);
    while (*folds < lines) {
        size_t best = SIZE_MAX, parts;

        for (size_t i = 0; i < *folds; i++) {
            if (!stays_folded(rows, list[i]) &&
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

bool fold_is_implied(struct row *const *rows, size_t count, struct fold fold)
{
    const struct row *row = rows[fold.first];

    return fold.count == 1 && fold.first + 1 < count &&
           (row->marks & (2 * MARK_CHANGE_LAST - 1)) == MARK_CREATED &&
           path_is_within(rows[fold.first + 1]->key, row->key);
}

void fold_describe(struct buf *out, struct row *const *rows, struct fold fold, size_t skip)
{
    const struct row *row = rows[fold.first];
    AUTO_BUF struct buf words = {0};
    const char *separator = "  (";
    bool one_program = true;
    uint32_t marks = 0;
    struct text rest;

    for (size_t i = fold.first; i < fold.first + fold.count; i++) {
        marks |= rows[i]->marks;
        one_program &= strcmp(rows[i]->program, row->program) == 0;
    }
    buf_puts(out, row->marks & MARK_CUT ? "..." : "");
    display_text(out, (struct text){row->key + skip, fold.prefix - skip});
    if (fold.count > 1 || marks & MARK_FOLDER)
        buf_putc(out, '/');
    if (fold.count > 1) {
        buf_printf(out, "%s%s", separator, FORMAT_COUNT(fold.count, "path"));
        separator = ": ";
    }
    report_changes(&words, marks);
    rest = buf_contents(&words);
    for (struct text word; list_next(&rest, &word); separator = ", ")
        display_optional(out, separator, word);
    display_optional(out, " by ", text_of(one_program ? row->program : NULL));
    buf_putc(out, ')');
}
