#include "forensics/source/logs.h"

#include "base/mem.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_decode.h"

enum {
    OPENING_LINES_MAX = 100,
};

struct log {
    struct lines *lines;
    size_t given;            /* its place among the paths */
    uint64_t time, sequence; /* of its first event */
    uint64_t last_line;
};

struct logs {
    struct log *items;
    size_t count, current;
};

/* A file with no event yet is the one that rotation has just made, so it goes last. */
static int find_first_event(struct log *log, struct error *error)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    struct line line;
    int r = 0;

    log->time = UINT64_MAX;
    for (int i = 0; i < OPENING_LINES_MAX && (r = lines_next(log->lines, &line, error)) > 0; i++) {
        if (ocsf_decode(&decoder, line.text, NULL) == 0) {
            log->time = decoder.event.time;
            log->sequence = decoder.event.sequence;
            break;
        }
    }
    return r < 0 ? r : lines_rewind(log->lines, error);
}

static int compare_logs(const void *left, const void *right)
{
    const struct log *a = left, *b = right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    return (a->given > b->given) - (a->given < b->given);
}

int logs_open(char *const *paths, size_t count, unsigned flags, struct logs **out,
              struct error *error)
{
    CLEANUP(logs_close_p) struct logs *logs = xcalloc(1, sizeof(*logs));
    unsigned each = count > 1 ? LINES_REWIND : flags & LINES_REWIND;

    logs->items = xcalloc(count, sizeof(*logs->items));
    logs->count = count;
    for (size_t i = 0; i < count; i++) {
        struct log *log = &logs->items[i];
        int r = lines_open(paths[i], each, &log->lines, error);

        log->given = i;
        if (r < 0 || (count > 1 && (r = find_first_event(log, error)) < 0))
            return r;
    }
    qsort(logs->items, count, sizeof(*logs->items), compare_logs);
    if (flags & LINES_FOLLOW)
        lines_follow(logs->items[count - 1].lines);
    *out = take_ptr(logs);
    return 0;
}

void logs_close(struct logs *logs)
{
    if (!logs)
        return;
    for (size_t i = 0; i < logs->count; i++)
        lines_close(logs->items[i].lines);
    free(logs->items);
    free(logs);
}

int logs_next(struct logs *logs, struct line *line, struct error *error)
{
    int r;

    while ((r = lines_next(logs->items[logs->current].lines, line, error)) == 0 &&
           logs->current + 1 < logs->count)
        logs->current++;
    if (r > 0)
        logs->items[logs->current].last_line = line->number;
    return r;
}

int logs_rewind(struct logs *logs, struct error *error)
{
    int r = 0;

    logs->current = 0;
    for (size_t i = 0; i < logs->count && r == 0; i++)
        r = lines_rewind(logs->items[i].lines, error);
    return r;
}

void logs_progress(const struct logs *logs, uint64_t *done, uint64_t *total)
{
    *done = *total = 0;
    for (size_t i = 0; i < logs->count; i++) {
        uint64_t read, size;

        lines_progress(logs->items[i].lines, &read, &size);
        *done += read;
        *total += size;
    }
}

const char *logs_name(const struct logs *logs)
{
    return lines_name(logs->items[logs->current].lines);
}

const char *logs_torn(const struct logs *logs, uint64_t *last_line)
{
    for (size_t i = 0; i < logs->count; i++) {
        *last_line = logs->items[i].last_line;
        if (lines_torn(logs->items[i].lines))
            return lines_name(logs->items[i].lines);
    }
    return NULL;
}
