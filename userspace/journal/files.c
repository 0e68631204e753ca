#include "journal/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/io.h"
#include "base/same_file.h"
#include "journal/reserve.h"

#define KEY_FILE "journal.key"

enum {
    PEM_BYTES_MAX = 4096,
};

/* Takes `message` over. */
static void note_incident(struct journal *journal, const char *status, char *message)
{
    *ARRAY_PUSH(journal->incidents, journal->incident_count) =
        (struct journal_incident){status, message};
}

bool journal_next_incident(struct journal *journal, struct journal_incident *out)
{
    if (!journal->incident_count)
        return false;
    *out = journal->incidents[0];
    memmove(journal->incidents, journal->incidents + 1, --journal->incident_count * sizeof(*out));
    return true;
}

/* It waits in the open block, so that the sinks which start next send it. */
static void report(struct journal *journal, const char *reason, uint64_t count, const char *message)
{
    const struct event_field fields[] = {
        field_text(FIELD_GAP_REASON, text_of(reason)),
        field_number(FIELD_GAP_BYTES, journal->store.torn_bytes),
    };

    journal_add(journal, &(struct event){
                             .type = EVENT_LOSS,
                             .session = journal->host,
                             .sequence = ++journal->sequence,
                             .time = clock_ns(CLOCK_REALTIME),
                             .severity = count ? 4 : 3,
                             .count = count,
                             .message = text_of(message),
                             .fields = fields,
                             .field_count = ARRAY_SIZE(fields),
                         });
}

static void compare_with_head(struct journal *journal)
{
    const struct store *store = &journal->store;
    struct checkpoint head;
    bool known = checkpoint_read_head(store->folder, &head);
    bool same = known && memcmp(head.journal, store->id, JOURNAL_ID_SIZE) == 0;

    journal->first = same ? head.first : 0;
    journal->signed_blocks = same ? head.blocks + 1 : 0;
    if (store->torn_bytes) {
        AUTO_FREE char *message = xasprintf(
            "%" PRIu64 " bytes of an unfinished block were cut off the journal", store->torn_bytes);

        report(journal, "torn_tail", 0, message);
    }
    if (known && head.events > (same ? store->end.events : 0)) {
        uint64_t count = head.events - (same ? store->end.events : 0);
        char *message =
            xasprintf("%" PRIu64 " events that were signed are gone from the journal", count);

        journal->signed_blocks = 0;
        report(journal, "journal_cut", count, message);
        note_incident(journal, "journal_removed", message);
    }
}

/* The lock is on the key, which unlike the folder no reader can open. Gives 1 for an old key. */
static int lock_key(struct journal *journal, struct error *error)
{
    AUTO_FREE char *path = NULL;
    bool is_old;
    int r;

    if ((r = make_folders(journal->given, 0755)) < 0)
        return error_errno(error, r, "cannot make %s", journal->given);
    journal->state = realpath(journal->given, NULL) ?: xstrdup(journal->given);
    path = xasprintf("%s/" KEY_FILE, journal->state);
    if ((journal->key_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
        return error_errno(error, errno, "cannot open %s", path);
    if (flock(journal->key_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, EBUSY, "another process writes the journal in %s", journal->state);
    is_old = pread(journal->key_fd, &(char){0}, 1, 0) == 1;
    if ((r = signing_key_load(journal->key_fd, &journal->key, error)) < 0)
        error_prefix(error, "%s", path);
    return r < 0 ? r : is_old;
}

static void compare_with_public_key(struct journal *journal, bool key_is_old)
{
    uint8_t before[PUBLIC_KEY_SIZE], now[PUBLIC_KEY_SIZE];
    char digits[2][PUBLIC_KEY_SIZE * 2 + 1];
    AUTO_BUF struct buf published = {0};
    AUTO_BUF struct buf pem = {0};
    struct checkpoint head;

    read_file(journal->store.folder, JOURNAL_PUBLIC_KEY, PEM_BYTES_MAX, &published);
    if (checkpoint_read_head(journal->store.folder, &head)) {
        memcpy(before, head.key, PUBLIC_KEY_SIZE);
    } else if (!public_key_parse((struct text){published.data, published.size}, before)) {
        if (key_is_old && !journal->store.segment_count)
            note_incident(
                journal, "journal_removed",
                xasprintf("%s has a key and no journal, so a new journal begins", journal->state));
        return;
    }
    signing_key_publish(journal->key, &pem);
    if (!public_key_parse((struct text){pem.data, pem.size}, now) ||
        memcmp(before, now, PUBLIC_KEY_SIZE) == 0)
        return;
    note_incident(journal, "key_replaced",
                  xasprintf("%s/" KEY_FILE " was %s: the journal was signed with %s, and is now "
                            "signed with %s",
                            journal->state, key_is_old ? "replaced" : "empty or missing",
                            hex_format(before, PUBLIC_KEY_SIZE, digits[0]),
                            hex_format(now, PUBLIC_KEY_SIZE, digits[1])));
}

static int open_head(struct journal *journal)
{
    AUTO_CLOSE int fd = store_open_file(&journal->store, JOURNAL_PUBLIC_KEY, O_CREAT);
    AUTO_BUF struct buf pem = {0};
    int r;

    signing_key_publish(journal->key, &pem);
    if (fd < 0)
        return fd;
    /* A full copy-on-write filesystem refuses even to write the same key again. */
    if ((r = write_all(fd, pem.data, pem.size)) < 0 && lseek(fd, 0, SEEK_END) <= 0)
        return r;
    if ((r = store_open_file(&journal->store, JOURNAL_HEAD, O_CREAT)) < 0)
        return r;
    close_fd(&journal->head_fd);
    journal->head_fd = r;
    posix_fallocate(journal->head_fd, 0, sizeof(struct checkpoint));
    return 0;
}

int files_open(struct journal *journal, const struct journal_options *options, struct error *error)
{
    int key_is_old = lock_key(journal, error);
    int r;

    if (key_is_old < 0)
        return key_is_old;
    if ((r = store_open(&journal->store, journal->state, options, error)) < 0)
        return r;
    reserve_resume(&journal->store);
    compare_with_public_key(journal, key_is_old);
    if ((r = open_head(journal)) < 0)
        return error_errno(error, r, "cannot write to %s", journal->store.path);
    gaps_open(&journal->gaps, &journal->store, journal->host);
    compare_with_head(journal);
    return 0;
}

/* Another key that root has put there is left for the next start, which announces it. */
static void restore_key(struct journal *journal, int state)
{
    AUTO_CLOSE int fd = -1;
    struct stat status;

    if (fstatat(state, KEY_FILE, &status, 0) == 0 && status.st_size)
        return;
    fd = openat(state, KEY_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || signing_key_save(fd, journal->key) < 0)
        return;
    close_fd(&journal->key_fd);
    journal->key_fd = take_fd(&fd);
    flock(journal->key_fd, LOCK_EX | LOCK_NB);
    note_incident(journal, "key_restored",
                  xasprintf("%s/" KEY_FILE " was emptied or removed; the same key is back in it",
                            journal->state));
}

void files_restore(struct journal *journal)
{
    AUTO_CLOSE int state = open(journal->given, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t gone;
    char *message;

    if (state < 0)
        return;
    restore_key(journal, state);
    if (leads_to_file(state, JOURNAL_FOLDER "/" JOURNAL_HEAD, journal->head_fd) ||
        store_restore(&journal->store, state, &journal->removed) < 0 || open_head(journal) < 0)
        return;
    gaps_restore(&journal->gaps, &journal->store);
    journal->checkpoint_due = journal->signed_blocks = 0;
    gone = journal->removed;
    journal->removed = 0;
    message = xasprintf("files of %s were removed, with %" PRIu64 " events; the journal goes on",
                        journal->store.path, gone);
    note_incident(journal, "journal_removed", message);
    if (gone)
        report(journal, "journal_cut", gone, message);
    if (gone && journal->lost)
        journal->lost(journal->context, 0, gone);
}
