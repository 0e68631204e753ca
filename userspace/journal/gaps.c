#include "journal/gaps.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "event/names.h"

#define GAPS_FILE "gaps"

enum {
    RESERVED_BYTES = 65536,
};

/* The file is a run of these, ended by a session of 0. */
struct gap_record {
    uint64_t session, ancestors[3];
    uint64_t count, first, last;
    uint32_t uid;
    int16_t cause;
    uint16_t host;
    char boot_id[40];
};
PK_ASSERT_SIZE(struct gap_record, 104);

struct gap {
    struct gap_record record;
    struct event_session *session;
};

static void free_gap(struct gap *gap)
{
    if (gap)
        free(gap->session);
    free(gap);
}

static struct gap *add_gap(struct gaps *gaps, const struct event_session *session)
{
    struct gap *gap = xcalloc(1, sizeof(*gap));

    gap->session = event_session_copy(session);
    free_gap(table_put(&gaps->by_session, session->id, gap));
    return gap;
}

static void restore(struct gaps *gaps, const struct gap_record *record,
                    struct event_session session)
{
    session.id = record->session;
    session.uid = record->uid;
    session.host = record->host;
    session.boot_id =
        (struct text){record->boot_id, strnlen(record->boot_id, sizeof(record->boot_id))};
    memcpy(session.ancestors, record->ancestors, sizeof(session.ancestors));
    add_gap(gaps, &session)->record = *record;
}

void gaps_open(struct gaps *gaps, struct store *store, const struct event_session *host)
{
    struct gap_record record;

    gaps->fd = store_open_file(store, GAPS_FILE, O_CREAT);
    while (gaps->fd >= 0 && read(gaps->fd, &record, sizeof(record)) == sizeof(record) &&
           record.session) {
        /* The writer may have died between announcing a gap and forgetting it. */
        if (record.last > store_last_sequence(store, record.session))
            restore(gaps, &record, *host);
        store_note_sequence(store, record.session, record.last);
    }
    if (gaps->fd >= 0)
        posix_fallocate(gaps->fd, 0, RESERVED_BYTES);
}

void gaps_close(struct gaps *gaps)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&gaps->by_session, &at));)
        free_gap(entry->value);
    table_free(&gaps->by_session);
    close_fd(&gaps->fd);
}

/* If even this fails, the counts in memory still hold, and the holes in the numbers remain. */
static void save(const struct gaps *gaps)
{
    AUTO_BUF struct buf records = {0};
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&gaps->by_session, &at));)
        buf_append(&records, &((const struct gap *)entry->value)->record,
                   sizeof(struct gap_record));
    buf_append(&records, &(struct gap_record){0}, sizeof(struct gap_record));
    if (gaps->fd >= 0 && lseek(gaps->fd, 0, SEEK_SET) == 0)
        write_all(gaps->fd, records.data, records.size);
}

void gaps_restore(struct gaps *gaps, const struct store *store)
{
    close_fd(&gaps->fd);
    if ((gaps->fd = store_open_file(store, GAPS_FILE, O_CREAT)) >= 0)
        posix_fallocate(gaps->fd, 0, RESERVED_BYTES);
    save(gaps);
}

void gaps_count(struct gaps *gaps, const struct block_builder *block, int cause)
{
    for (size_t i = 0; i < block->part_count; i++) {
        const struct part_builder *part = block->parts[i];
        const struct event_session *session = part->session;
        struct gap *gap = table_get(&gaps->by_session, session->id);

        if (!gap) {
            gap = add_gap(gaps, session);
            gap->record = (struct gap_record){.session = session->id,
                                              .first = part->entry.first,
                                              .uid = session->uid,
                                              .cause = (int16_t)-cause,
                                              .host = session->host};
            memcpy(gap->record.ancestors, session->ancestors, sizeof(session->ancestors));
            if (session->boot_id.size)
                memcpy(gap->record.boot_id, session->boot_id.data,
                       MIN_OF(session->boot_id.size, sizeof(gap->record.boot_id)));
        }
        gap->record.count += part->weight;
        gap->record.last = part->entry.last;
    }
    save(gaps);
}

/* It takes the number of the last event that it stands for, which nothing else will carry. */
static void announce(const struct gap *gap, struct block_builder *block)
{
    const struct gap_record *record = &gap->record;
    bool full = record->cause == ENOSPC || record->cause == EDQUOT;
    AUTO_FREE char *message = xasprintf("%" PRIu64 " events lost: cannot write the journal: %s",
                                        record->count, strerror(record->cause));
    const struct event_field fields[] = {
        field_text(FIELD_GAP_REASON, text_of(full ? "disk_full" : "write_failed")),
        field_number(FIELD_GAP_FIRST, record->first),
        field_number(FIELD_GAP_LAST, record->last),
    };
    const struct event event = {
        .type = EVENT_LOSS,
        .session = gap->session,
        .sequence = record->last,
        .time = clock_ns(CLOCK_REALTIME),
        .severity = 4,
        .count = record->count,
        .message = text_of(message),
        .fields = fields,
        .field_count = ARRAY_SIZE(fields),
    };

    if (block_builder_has_room(block, &event))
        block_builder_add(block, &event);
}

void gaps_announce(const struct gaps *gaps, struct block_builder *block)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&gaps->by_session, &at));)
        announce(entry->value, block);
}

int gaps_check_latest(int folder, const uint32_t *uid, struct error *error)
{
    AUTO_CLOSE int fd = openat(folder, GAPS_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct gap_record record;
    char id[SESSION_ID_SIZE];

    for (off_t at = 0; pread(fd, &record, sizeof(record), at) == sizeof(record) && record.session;
         at += sizeof(record)) {
        if (record.first == 1 && !record.host && !record.ancestors[0] &&
            (!uid || record.uid == *uid))
            return error_set(error, ENODATA,
                             "the journal could not be written (%s), and lacks the latest "
                             "sessions, among them %s; name an older one with --session",
                             strerror(record.cause), session_id_format(record.session, id));
    }
    return 0;
}

void gaps_forget(struct gaps *gaps, const struct block_builder *block)
{
    for (size_t i = 0; i < block->part_count; i++)
        free_gap(table_remove(&gaps->by_session, block->parts[i]->entry.session));
    save(gaps);
}
