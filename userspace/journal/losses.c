#include "journal/losses.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "event/names.h"

#define LOSSES_FILE "gaps"

enum {
    RESERVED_BYTES = 65536,
};

/* The file is an array of these, which ends at a session of 0. */
struct loss_record {
    uint64_t session, ancestors[3];
    uint64_t count, first, last;
    uint32_t uid;
    int16_t cause;
    uint16_t host;
    char boot_id[40];
};
PK_ASSERT_SIZE(struct loss_record, 104);

struct loss {
    struct loss_record record;
    struct event_session *session;
};

static void free_loss(struct loss *loss)
{
    if (loss)
        free(loss->session);
    free(loss);
}

static struct loss *add_loss(struct journal_losses *losses, const struct event_session *session)
{
    struct loss *loss = xcalloc(1, sizeof(*loss));

    loss->session = event_session_copy(session);
    free_loss(table_put(&losses->by_session, session->id, loss));
    return loss;
}

static void restore(struct journal_losses *losses, const struct loss_record *record,
                    struct event_session session)
{
    session.id = record->session;
    session.uid = record->uid;
    session.host = record->host;
    session.boot_id =
        (struct text){record->boot_id, strnlen(record->boot_id, sizeof(record->boot_id))};
    memcpy(session.ancestors, record->ancestors, sizeof(session.ancestors));
    add_loss(losses, &session)->record = *record;
}

void journal_losses_open(struct journal_losses *losses, struct store *store,
                         const struct event_session *host)
{
    struct loss_record record;

    losses->fd = store_open_file(store, LOSSES_FILE, O_CREAT);
    while (losses->fd >= 0 && read(losses->fd, &record, sizeof(record)) == sizeof(record) &&
           record.session) {
        /* The writer may have died between announcing a loss and forgetting it. */
        if (record.last > store_last_sequence(store, record.session))
            restore(losses, &record, *host);
        store_note_sequence(store, record.session, record.last);
    }
    if (losses->fd >= 0)
        posix_fallocate(losses->fd, 0, RESERVED_BYTES);
}

void journal_losses_close(struct journal_losses *losses)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&losses->by_session, &at));)
        free_loss(entry->value);
    table_free(&losses->by_session);
    close_fd(&losses->fd);
}

/* If this fails too, the counts remain in memory, and the loss still shows as missing numbers. */
static void save(const struct journal_losses *losses)
{
    AUTO_BUF struct buf records = {0};
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&losses->by_session, &at));)
        buf_append(&records, &((const struct loss *)entry->value)->record,
                   sizeof(struct loss_record));
    buf_append(&records, &(struct loss_record){0}, sizeof(struct loss_record));
    if (losses->fd >= 0 && lseek(losses->fd, 0, SEEK_SET) == 0)
        write_all(losses->fd, records.data, records.size);
}

void journal_losses_restore(struct journal_losses *losses, const struct store *store)
{
    close_fd(&losses->fd);
    if ((losses->fd = store_open_file(store, LOSSES_FILE, O_CREAT)) >= 0)
        posix_fallocate(losses->fd, 0, RESERVED_BYTES);
    save(losses);
}

void journal_losses_count(struct journal_losses *losses, const struct block_builder *block,
                          int cause)
{
    for (size_t i = 0; i < block->part_count; i++) {
        const struct part_builder *part = block->parts[i];
        const struct event_session *session = part->session;
        struct loss *loss = table_get(&losses->by_session, session->id);

        if (!loss) {
            loss = add_loss(losses, session);
            loss->record = (struct loss_record){.session = session->id,
                                                .first = part->entry.first,
                                                .uid = session->uid,
                                                .cause = (int16_t)-cause,
                                                .host = session->host};
            memcpy(loss->record.ancestors, session->ancestors, sizeof(session->ancestors));
            if (session->boot_id.size)
                memcpy(loss->record.boot_id, session->boot_id.data,
                       MIN_OF(session->boot_id.size, sizeof(loss->record.boot_id)));
        }
        loss->record.count += part->weight;
        loss->record.last = part->entry.last;
    }
    save(losses);
}

/*
 * The loss event takes the sequence number of the last lost event, which no other event will use.
 */
static void announce(const struct loss *loss, struct block_builder *block)
{
    const struct loss_record *record = &loss->record;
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
        .session = loss->session,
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

void journal_losses_announce(const struct journal_losses *losses, struct block_builder *block)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&losses->by_session, &at));)
        announce(entry->value, block);
}

int journal_losses_check_latest(int folder, const uint32_t *uid, struct error *error)
{
    AUTO_CLOSE int fd = openat(folder, LOSSES_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct loss_record record;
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

void journal_losses_forget(struct journal_losses *losses, const struct block_builder *block)
{
    for (size_t i = 0; i < block->part_count; i++)
        free_loss(table_remove(&losses->by_session, block->parts[i]->entry.session));
    save(losses);
}
