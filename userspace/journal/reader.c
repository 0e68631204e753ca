#include "journal/reader.h"

#include "base/mem.h"
#include "journal/losses.h"

struct journal_reader {
    struct scanner scanner;
    struct journal_filter filter;
    struct decoded block;
    struct progress *progress;
    uint32_t part, part_count; /* the next to decode */
    size_t event;              /* the next to give */
};

bool journal_filter_takes(const struct journal_filter *filter, const struct event *event)
{
    return (!filter->session || session_within(event->session, filter->session)) &&
           (!filter->types || filter->types >> event->type & 1) &&
           MAX_OF(event->severity, 1) >= filter->severity && event->time >= filter->from &&
           (!filter->to || event->time <= filter->to);
}

bool filter_wants_part(const struct journal_filter *filter, const struct scanner *scanner,
                       uint32_t part)
{
    const struct part_entry *entry = &scanner->parts[part];

    return (!filter->session || part_within(entry, filter->session)) &&
           (!filter->types || filter->types & entry->types) &&
           MAX_OF(entry->severity, 1) >= filter->severity &&
           scanner->header.latest >= filter->from &&
           (!filter->to || scanner->header.earliest <= filter->to) && scanner_holds(scanner, part);
}

bool part_begins_session(struct scanner *scanner, uint32_t part)
{
    CLEANUP(decoded_free) struct decoded loss = {0};

    if (scanner->parts[part].types != 1U << EVENT_LOSS)
        return part_has(&scanner->parts[part], EVENT_START);
    return scanner_decode(scanner, part, &loss, NULL) == 0 && loss.count &&
           event_field_number(&loss.events[0].event, FIELD_GAP_FIRST) == 1;
}

int journal_reader_open(const char *path, const struct journal_filter *filter,
                        struct journal_reader **out, struct error *error)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = xcalloc(1, sizeof(*reader));
    int r = scanner_open(&reader->scanner, path, error);

    if (r < 0)
        return r;
    if (filter)
        reader->filter = *filter;
    *out = take_ptr(reader);
    return 0;
}

void journal_reader_close(struct journal_reader *reader)
{
    if (!reader)
        return;
    scanner_close(&reader->scanner);
    decoded_free(&reader->block);
    free(reader);
}

static int decode_wanted(struct journal_reader *reader, struct error *error)
{
    while (reader->part < reader->part_count) {
        uint32_t part = reader->part++;
        int r = 0;

        if (filter_wants_part(&reader->filter, &reader->scanner, part))
            r = scanner_decode(&reader->scanner, part, &reader->block, error);
        if (reader->part == reader->part_count)
            decoded_merge(&reader->block);
        if (r < 0)
            return r;
    }
    return 0;
}

int journal_read(struct journal_reader *reader, const struct event **event, struct error *error)
{
    for (;;) {
        int r = decode_wanted(reader, error);

        if (r < 0)
            return r;
        while (reader->event < reader->block.count) {
            *event = &reader->block.events[reader->event++].event;
            if (journal_filter_takes(&reader->filter, *event))
                return 1;
        }
        if ((r = scanner_next(&reader->scanner, error)) <= 0)
            return r;
        if (reader->progress)
            scanner_show_progress(&reader->scanner, reader->progress, "reading");
        decoded_clear(&reader->block);
        reader->event = reader->part = 0;
        reader->part_count = reader->scanner.header.part_count;
    }
}

void journal_reader_show_progress(struct journal_reader *reader, struct progress *progress)
{
    reader->progress = progress;
}

static int last_in(struct scanner *scanner, uint64_t segment, uint64_t *started, uint64_t *heard,
                   struct error *error)
{
    bool heard_later = *heard;
    int r;

    scanner_restart(scanner, segment);
    while ((r = scanner_next(scanner, error)) > 0 || r == -EBADMSG) {
        *started = scanner->segment.session ? scanner->segment.session : *started;
        if (scanner->segment.session || scanner->next.segment != segment)
            return 0;
        for (uint32_t i = 0; r > 0 && i < scanner->header.part_count; i++) {
            const struct part_entry *part = &scanner->parts[i];

            if (part->host || part->ancestors[0] || !scanner_holds(scanner, i))
                continue;
            if (part_begins_session(scanner, i))
                *started = part->session;
            if (!heard_later)
                *heard = part->session;
        }
    }
    return r;
}

int journal_last_session(const char *path, uint64_t *session, struct error *error)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    AUTO_FREE uint64_t *segments = NULL;
    uint64_t heard = 0;
    size_t count = 0;
    int r = scanner_open(&scanner, path, error);

    *session = 0;
    if (r < 0 || (r = journal_losses_check_latest(scanner.folder, NULL, error)) < 0)
        return r;
    if (scanner.folder < 0)
        r = last_in(&scanner, 0, session, &heard, error);
    else if ((r = segments_list(scanner.folder, &segments, &count)) < 0)
        return error_errno(error, r, "cannot list %s", scanner.path);
    while (count && !*session && r == 0)
        r = last_in(&scanner, segments[--count], session, &heard, error);
    *session = *session ? *session : heard;
    return r;
}
