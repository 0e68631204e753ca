#include "exporters/sink/cursor.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/same_file.h"

struct stored_cursor {
    uint8_t journal[JOURNAL_ID_SIZE];
    struct journal_position position;
    uint8_t hash[HASH_SIZE];
};
PK_ASSERT_SIZE(struct stored_cursor, 112);

static struct stored_cursor stored_form(const uint8_t *journal, const struct journal_position *at)
{
    struct stored_cursor stored = {.position = *at};

    memcpy(stored.journal, journal, JOURNAL_ID_SIZE);
    sha256(&stored, offsetof(struct stored_cursor, hash), stored.hash);
    return stored;
}

int cursor_save(const struct cursor *cursor, const struct journal_position *position)
{
    struct stored_cursor stored = stored_form(cursor->journal, position);

    if (cursor->fd >= 0 && pwrite(cursor->fd, &stored, sizeof(stored), 0) < 0)
        return -errno;
    return 0;
}

int cursor_open(struct cursor *cursor, const struct journal_view *view, const char *name,
                struct journal_position *position, struct error *error)
{
    AUTO_FREE char *folder = xasprintf("%s/cursors", view->state);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name ? name : "");
    struct stored_cursor stored = {0}, expected;
    ssize_t n;
    int r;

    *position = view->end;
    cursor->fd = -1;
    memcpy(cursor->journal, view->id, JOURNAL_ID_SIZE);
    if (!name)
        return 0;
    if (!*name || *name == '.' || strchr(name, '/'))
        return error_set(error, EINVAL, "a sink cannot be named '%s'", name);
    if ((mkdir(folder, 0700) < 0 && errno != EEXIST) ||
        (cursor->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0 ||
        (n = read(cursor->fd, &stored, sizeof(stored))) < 0)
        return error_errno(error, errno, "cannot open %s", path);
    if (n == 0)
        return (r = cursor_save(cursor, &view->end)) < 0
                   ? error_errno(error, r, "cannot write %s", path)
                   : 0;
    expected = stored_form(view->id, &stored.position);
    *position = memcmp(&stored, &expected, sizeof(stored)) == 0 ? stored.position
                                                                : (struct journal_position){0};
    return 0;
}

int cursor_restore(const struct cursor *cursor, const char *name, struct error *error)
{
    const struct stored_cursor start = stored_form(cursor->journal, &(struct journal_position){0});
    AUTO_FREE char *path = xasprintf("cursors/%s", name);
    AUTO_CLOSE int fd = -1;

    if (leads_to_file(AT_FDCWD, path, cursor->fd))
        return 0;
    if ((mkdir("cursors", 0700) < 0 && errno != EEXIST) ||
        (fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0 ||
        write(fd, &start, sizeof(start)) < 0 || dup3(fd, cursor->fd, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot write %s", path);
    return 0;
}
