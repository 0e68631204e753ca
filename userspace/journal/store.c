#include "journal/store.h"

#include <fcntl.h>
#include <grp.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/same_file.h"
#include "base/thread.h"
#include "journal/age.h"
#include "journal/recover.h"
#include "journal/reserve.h"

#define DRAFT "segment.new"
#define NS_PER_DAY (86400 * NS_PER_SECOND)

static int find_group(const char *name, gid_t *group, struct error *error)
{
    const struct group *entry = getgrnam(name);
    char *end;
    unsigned long number = strtoul(name, &end, 10);

    if (!entry && (end == name || *end || number >= (gid_t)-1))
        return error_set(error, EINVAL, "the journal's group '%s' does not exist", name);
    *group = entry ? entry->gr_gid : (gid_t)number;
    return 0;
}

/* If no group is named, the folder is closed to any group that was named before. */
static int open_folder(struct store *store, const struct journal_options *options,
                       struct error *error)
{
    struct stat status;
    int r = 0;

    if (mkdir(store->path, 0700) < 0 && errno != EEXIST)
        return error_errno(error, errno, "cannot make %s", store->path);
    store->folder = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder < 0 || fstat(store->folder, &status) < 0)
        return error_errno(error, errno, "cannot open %s", store->path);
    if (status.st_uid != geteuid())
        return error_set(error, EPERM, "%s belongs to uid %u, who could rewrite the record",
                         store->path, status.st_uid);
    store->group = status.st_gid;
    if (options->group && (r = find_group(options->group, &store->group, error)) < 0)
        return r;
    store->mode = options->group ? 0750 : 0700;
    if ((store->group != status.st_gid && fchown(store->folder, (uid_t)-1, store->group) < 0) ||
        fchmod(store->folder, store->mode) < 0)
        return error_errno(error, errno, "cannot set the rights of %s", store->path);
    return 0;
}

int store_open_file(const struct store *store, const char *name, int flags)
{
    AUTO_CLOSE int fd = openat(store->folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);

    if (fd < 0 || fchown(fd, (uid_t)-1, store->group) < 0 || fchmod(fd, 0640) < 0)
        return -errno;
    return take_fd(&fd);
}

uint64_t store_last_sequence(const struct store *store, uint64_t session)
{
    const uint64_t *last = table_get(&store->last_sequences, session);

    return last ? *last : 0;
}

void store_note_sequence(struct store *store, uint64_t session, uint64_t sequence)
{
    uint64_t *last = table_get(&store->last_sequences, session);

    if (!last)
        table_put(&store->last_sequences, session, last = xcalloc(1, sizeof(*last)));
    *last = MAX_OF(*last, sequence);
}

int store_open(struct store *store, const char *state, const struct journal_options *options,
               struct error *error)
{
    const uint64_t century = 36500ULL * 86400;
    int r;

    store->path = xasprintf("%s/" JOURNAL_FOLDER, state);
    store->max_bytes = options->max_bytes ? options->max_bytes : 1 << 30;
    store->max_age = options->max_age_seconds
                         ? MIN_OF(options->max_age_seconds, century) * NS_PER_SECOND
                         : 30 * NS_PER_DAY;
    store->segment_bytes =
        options->segment_bytes ? options->segment_bytes : MIN_OF(store->max_bytes / 8, 16U << 20);
    arc4random_buf(store->id, sizeof(store->id));
    if ((r = open_folder(store, options, error)) < 0 || (r = store_recover(store, error)) < 0)
        return r;
    age_open(store, options->host->boot_id);
    return 0;
}

static uint64_t events_in(const struct store *store, size_t index)
{
    const struct stored_segment *segment = &store->segments[index];
    uint64_t end = index + 1 < store->segment_count ? segment[1].from.events : store->end.events;

    return segment->thinned.level ? segment->thinned.held : end - MIN_OF(segment->from.events, end);
}

static void forget_missing(struct store *store, uint64_t *gone)
{
    char name[SEGMENT_NAME_SIZE];
    struct stat status;
    size_t kept = 0;

    for (size_t i = 0; i < store->segment_count; i++) {
        segment_name(store->segments[i].block, name);
        if (i + 1 == store->segment_count && !leads_to_file(store->folder, name, store->fd))
            close_fd(&store->fd);
        if (fstatat(store->folder, name, &status, 0) == 0 &&
            (uint64_t)status.st_size == store->segments[i].size)
            store->segments[kept++] = store->segments[i];
        else
            *gone += events_in(store, i);
    }
    store->segment_count = kept;
}

static int set_foreign_aside(const struct store *store)
{
    AUTO_FREE uint64_t *blocks = NULL;
    size_t count, known = 0;
    int r = segments_list(store->folder, &blocks, &count);

    for (size_t i = 0; r == 0 && i < count; i++) {
        char name[SEGMENT_NAME_SIZE];
        AUTO_FREE char *aside = xasprintf("%s.foreign", segment_name(blocks[i], name));

        if (known < store->segment_count && store->segments[known].block == blocks[i])
            known++;
        else if (renameat(store->folder, name, store->folder, aside) < 0)
            r = -errno;
    }
    return r;
}

int store_restore(struct store *store, int state, uint64_t *gone)
{
    AUTO_CLOSE int folder = -1;

    if ((mkdirat(state, JOURNAL_FOLDER, 0700) < 0 && errno != EEXIST) ||
        (folder = openat(state, JOURNAL_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fchown(folder, geteuid(), store->group) < 0 || fchmod(folder, store->mode) < 0)
        return -errno;
    close(store->folder);
    store->folder = take_fd(&folder);
    forget_missing(store, gone);
    return set_foreign_aside(store);
}

void store_close(struct store *store)
{
    if (store->fd >= 0 && store->dirty)
        fdatasync(store->fd);
    close_fd(&store->fd);
    close_fd(&store->folder);
    table_free_values(&store->last_sequences);
    free(store->segments);
    free(store->path);
}

static atomic_int flushing;

static void *flush_and_close(void *argument)
{
    AUTO_CLOSE int fd = (int)(intptr_t)argument;

    fdatasync(fd);
    flushing--;
    return NULL;
}

static void start_flush(struct store *store)
{
    AUTO_CLOSE int fd = store->dirty ? fcntl(store->fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_t thread;

    if (fd < 0 || thread_start(&thread, flush_and_close, (void *)(intptr_t)fd) < 0)
        return;
    take_fd(&fd);
    pthread_detach(thread);
    flushing++;
    store->dirty = false;
}

void store_flush(struct store *store)
{
    if (flushing <= 0)
        start_flush(store);
}

/* The rename means that no reader sees a segment without its header and first block. */
static int start_segment(struct store *store, struct text block)
{
    struct segment_header header = segment_header_at(store->id, &store->end, 0, 0);
    AUTO_CLOSE int fd = store_open_file(store, DRAFT, O_CREAT | O_TRUNC | O_APPEND);
    char name[SEGMENT_NAME_SIZE];
    int r = fd < 0 ? fd : write_all(fd, &header, sizeof(header));

    if (r == 0)
        r = write_all(fd, block.data, block.size);
    if (r == 0 &&
        renameat(store->folder, DRAFT, store->folder, segment_name(header.block, name)) < 0)
        r = -errno;
    if (r < 0) {
        unlinkat(store->folder, DRAFT, 0);
        return r;
    }
    reserve_release(store);
    start_flush(store);
    close_fd(&store->fd);
    store->fd = take_fd(&fd);
    store->created = header.created;
    store->format = header.format;
    store->end.segment = header.block;
    store->end.offset = sizeof(header);
    *ARRAY_PUSH(store->segments, store->segment_count) =
        (struct stored_segment){.block = header.block, .from = store->end};
    return 0;
}

bool store_lost_segment(const struct store *store)
{
    struct stat status;

    return store->fd >= 0 && fstat(store->fd, &status) == 0 &&
           (status.st_nlink == 0 || (uint64_t)status.st_size != store->end.offset);
}

static bool needs_segment(const struct store *store, uint64_t now)
{
    if (store->fd < 0)
        return true;
    if (store->end.block == store->end.segment)
        return false;
    if (store_lost_segment(store))
        return true;
    if (store->no_room)
        return false;
    return store->format != JOURNAL_FORMAT || store->end.offset >= store->segment_bytes ||
           now > store->created + MIN_OF(store->max_age / 8, NS_PER_DAY);
}

static int extend_segment(struct store *store, struct text block)
{
    int r;

    /* Truncating a failed write would free the rest of the reserve, so do not attempt it. */
    if (reserve_is_spent(store, block.size))
        return store->no_room;
    if ((r = write_all(store->fd, block.data, block.size)) == 0)
        return 0;
    store->reserved_end = 0;
    if (ftruncate(store->fd, (off_t)store->end.offset) < 0)
        close_fd(&store->fd);
    return r;
}

int store_append(struct store *store, struct text block, uint64_t events,
                 struct journal_position *at)
{
    uint64_t now = age_now(store);
    int r;

    if (!needs_segment(store, now)) {
        r = extend_segment(store, block);
    } else if (((r = start_segment(store, block)) == -ENOSPC || r == -EDQUOT) && store->fd >= 0 &&
               !store_lost_segment(store)) {
        store->no_room = r;
        r = extend_segment(store, block);
    }
    if (r < 0)
        return r;
    *at = store->end;
    store->end.block++;
    store->end.events += events;
    store->end.offset += block.size;
    memcpy(store->end.previous, block.data + offsetof(struct block_header, hash), HASH_SIZE);
    store->segments[store->segment_count - 1].size = store->end.offset;
    store->segments[store->segment_count - 1].changed = now;
    store->dirty = true;
    reserve_extend(store, 0);
    return 0;
}

uint64_t store_bytes(const struct store *store)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < store->segment_count; i++)
        bytes += store->segments[i].size;
    return bytes;
}

uint64_t store_events_gone(const struct store *store, uint64_t from, bool with_own_segment)
{
    uint64_t first = store->segment_count ? store->segments[0].from.events : 0;
    uint64_t gone = with_own_segment && first > from ? first - from : 0;

    for (size_t i = 0; i < store->segment_count; i++) {
        const struct stored_segment *segment = &store->segments[i];
        uint64_t kept_or_passed = MAX_OF(segment->from.events, from) + segment->thinned.held;

        if ((with_own_segment || segment->from.events >= from) &&
            segment->thinned.end_events > kept_or_passed)
            gone += segment->thinned.end_events - kept_or_passed;
    }
    return gone;
}

size_t store_expired(const struct store *store, uint64_t now)
{
    size_t count = 0;

    while (count + 1 < store->segment_count &&
           store->segments[count].changed + store->max_age < now)
        count++;
    return count;
}

void store_remove(struct store *store, size_t first, size_t count)
{
    char name[SEGMENT_NAME_SIZE];

    for (size_t i = first; i < first + count; i++)
        unlinkat(store->folder, segment_name(store->segments[i].block, name), 0);
    store->segment_count -= count;
    memmove(store->segments + first, store->segments + first + count,
            (store->segment_count - first) * sizeof(*store->segments));
    memset(store->segments + store->segment_count, 0, count * sizeof(*store->segments));
}
