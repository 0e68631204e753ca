#include "journal/files.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/same_file.h"
#include "journal/reserve.h"

#define KEY_FILE "journal.key"

enum {
    PEM_BYTES_MAX = 4096,
};

void files_note_incident(struct journal_files *files, const char *status, char *message)
{
    *ARRAY_PUSH(files->incidents, files->incident_count) =
        (struct journal_incident){status, message};
}

bool files_next_incident(struct journal_files *files, struct journal_incident *out)
{
    if (!files->incident_count)
        return false;
    *out = files->incidents[0];
    memmove(files->incidents, files->incidents + 1, --files->incident_count * sizeof(*out));
    return true;
}

/*
 * The lock is on the key, because a reader could open the folder and hold a lock there. Returns 1
 * if the key already existed, and 0 if it is new.
 */
static int lock_key(struct journal_files *files, struct error *error)
{
    AUTO_FREE char *path = NULL;
    bool is_old;
    int r;

    if ((r = make_folders(files->given, 0755)) < 0)
        return error_errno(error, r, "cannot make %s", files->given);
    files->state = realpath(files->given, NULL) ?: xstrdup(files->given);
    path = xasprintf("%s/" KEY_FILE, files->state);
    if ((files->key_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
        return error_errno(error, errno, "cannot open %s", path);
    if (flock(files->key_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, EBUSY, "another process writes the journal in %s", files->state);
    is_old = pread(files->key_fd, &(char){0}, 1, 0) == 1;
    if ((r = signing_key_load(files->key_fd, &files->key, error)) < 0)
        error_prefix(error, "%s", path);
    return r < 0 ? r : is_old;
}

static void compare_with_public_key(struct journal_files *files, const struct store *store,
                                    bool key_is_old)
{
    uint8_t before[PUBLIC_KEY_SIZE], now[PUBLIC_KEY_SIZE];
    char digits[2][PUBLIC_KEY_SIZE * 2 + 1];
    AUTO_BUF struct buf published = {0};
    AUTO_BUF struct buf pem = {0};
    struct checkpoint head;

    read_file(store->folder, JOURNAL_PUBLIC_KEY, PEM_BYTES_MAX, &published);
    if (checkpoint_read_head(store->folder, &head)) {
        memcpy(before, head.key, PUBLIC_KEY_SIZE);
    } else if (!public_key_parse((struct text){published.data, published.size}, before)) {
        if (key_is_old && !store->segment_count)
            files_note_incident(
                files, "journal_removed",
                xasprintf("%s has a key and no journal, so a new journal begins", files->state));
        return;
    }
    signing_key_publish(files->key, &pem);
    if (!public_key_parse((struct text){pem.data, pem.size}, now) ||
        memcmp(before, now, PUBLIC_KEY_SIZE) == 0)
        return;
    files_note_incident(files, "key_replaced",
                        xasprintf("%s/" KEY_FILE
                                  " was %s: the journal was signed with %s, and is now "
                                  "signed with %s",
                                  files->state, key_is_old ? "replaced" : "empty or missing",
                                  hex_format(before, PUBLIC_KEY_SIZE, digits[0]),
                                  hex_format(now, PUBLIC_KEY_SIZE, digits[1])));
}

static int open_head(struct journal_files *files, const struct store *store)
{
    AUTO_CLOSE int fd = store_open_file(store, JOURNAL_PUBLIC_KEY, O_CREAT);
    AUTO_BUF struct buf pem = {0};
    int r;

    signing_key_publish(files->key, &pem);
    if (fd < 0)
        return fd;
    /* A full copy-on-write filesystem refuses even to write the same key again. */
    if ((r = write_all(fd, pem.data, pem.size)) < 0 && lseek(fd, 0, SEEK_END) <= 0)
        return r;
    if ((r = store_open_file(store, JOURNAL_HEAD, O_CREAT)) < 0)
        return r;
    close_fd(&files->head_fd);
    files->head_fd = r;
    posix_fallocate(files->head_fd, 0, sizeof(struct checkpoint));
    return 0;
}

int files_open(struct journal_files *files, struct store *store,
               const struct journal_options *options, struct error *error)
{
    int key_is_old, r;

    *files = (struct journal_files){.given = xstrdup(options->state), .key_fd = -1, .head_fd = -1};
    if ((key_is_old = lock_key(files, error)) < 0)
        return key_is_old;
    if ((r = store_open(store, files->state, options, error)) < 0)
        return r;
    reserve_resume(store);
    compare_with_public_key(files, store, key_is_old);
    if ((r = open_head(files, store)) < 0)
        return error_errno(error, r, "cannot write to %s", store->path);
    return 0;
}

/* If root has put another key in its place, that key stays, and the next start announces it. */
static void restore_key(struct journal_files *files, int state)
{
    AUTO_CLOSE int fd = -1;
    struct stat status;

    if (fstatat(state, KEY_FILE, &status, 0) == 0 && status.st_size)
        return;
    fd = openat(state, KEY_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || signing_key_save(fd, files->key) < 0)
        return;
    close_fd(&files->key_fd);
    files->key_fd = take_fd(&fd);
    flock(files->key_fd, LOCK_EX | LOCK_NB);
    files_note_incident(files, "key_restored",
                        xasprintf("%s/" KEY_FILE
                                  " was emptied or removed; the same key is back in it",
                                  files->state));
}

bool files_restore(struct journal_files *files, struct store *store, uint64_t *gone)
{
    AUTO_CLOSE int state = open(files->given, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (state < 0)
        return false;
    restore_key(files, state);
    if (leads_to_file(state, JOURNAL_FOLDER "/" JOURNAL_HEAD, files->head_fd) ||
        store_restore(store, state, &files->removed) < 0 || open_head(files, store) < 0)
        return false;
    *gone = files->removed;
    files->removed = 0;
    return true;
}

void files_close(struct journal_files *files)
{
    signing_key_free(files->key);
    close_fd(&files->head_fd);
    close_fd(&files->key_fd);
    while (files->incident_count)
        free(files->incidents[--files->incident_count].message);
    free(files->incidents);
    free(files->given);
    free(files->state);
}
