#include "journal/recover.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"
#include "journal/scanner.h"

#define TAIL_CHECKED (1 << 20)

/* If the header cannot be read, the segment is taken to begin where the previous one does. */
static void read_start(const struct store *store, struct stored_segment *segment)
{
    AUTO_CLOSE int fd = segment_open(store->folder, segment->block);
    struct segment_header header = {0};
    struct thinned_header thinned;
    uint8_t hash[HASH_SIZE];

    segment->from.block = segment->block;
    segment->from.events = segment > store->segments ? segment[-1].from.events : 0;
    if (read(fd, &header, sizeof(header)) != sizeof(header))
        return;
    segment_header_hash(&header, hash);
    if (memcmp(hash, header.hash, HASH_SIZE) != 0)
        return;
    segment->from = segment_start(&header);
    if (!(header.flags & SEGMENT_THINNED) || read(fd, &thinned, sizeof(thinned)) != sizeof(thinned))
        return;
    thinned_header_hash(&header, &thinned, hash);
    if (memcmp(hash, thinned.hash, HASH_SIZE) == 0)
        segment->thinned = thinned;
}

static int list_segments(struct store *store, struct error *error)
{
    AUTO_FREE uint64_t *blocks = NULL;
    char name[SEGMENT_NAME_SIZE];
    struct stat status;
    size_t count;
    int r = segments_list(store->folder, &blocks, &count);

    if (r < 0)
        return error_errno(error, r, "cannot list %s", store->path);
    for (size_t i = 0; i < count; i++) {
        if (fstatat(store->folder, segment_name(blocks[i], name), &status, 0) < 0 ||
            (status.st_gid != store->group &&
             fchownat(store->folder, name, (uid_t)-1, store->group, AT_SYMLINK_NOFOLLOW) < 0))
            return error_errno(error, errno, "cannot use %s/%s", store->path, name);
        *ARRAY_PUSH(store->segments, store->segment_count) =
            (struct stored_segment){.block = blocks[i],
                                    .size = (uint64_t)status.st_size,
                                    .changed = (uint64_t)status.st_mtime * NS_PER_SECOND};
        read_start(store, &store->segments[store->segment_count - 1]);
    }
    return 0;
}

/* After a power cut, a block near the end may have its header and its length but not its bytes. */
static bool is_whole(struct scanner *scanner)
{
    struct text stored;

    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (scanner->size - scanner->next.offset < TAIL_CHECKED && scanner_holds(scanner, i) &&
            scanner_payload(scanner, i, &stored, NULL) < 0)
            return false;
    }
    return true;
}

static void note_segment(struct store *store, const struct scanner *scanner)
{
    const struct segment_header *header = &scanner->segment;

    memcpy(store->id, header->journal, JOURNAL_ID_SIZE);
    store->created = header->created;
    store->format = header->format;
    if (store->end.offset && store->end.segment == scanner->next.segment)
        return;
    store->end = segment_start(header);
    store->end.segment = scanner->next.segment;
    store->end.offset = sizeof(*header);
}

/* Sets `end` after the last sound block. Returns whether the last segment's header is sound. */
static int find_end(struct store *store, struct error *error)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    int r = scanner_open(&scanner, store->path, error);

    if (r < 0)
        return r;
    scanner_restart(&scanner, store->segments[MAX_OF(store->segment_count, 2U) - 2].block);
    do {
        r = scanner_next(&scanner, error);
        if (scanner.segment.format)
            note_segment(store, &scanner);
        if (r <= 0 || !is_whole(&scanner))
            continue;
        store->end = scanner.next;
        for (uint32_t i = 0; i < scanner.header.part_count; i++)
            store_note_sequence(store, scanner.parts[i].session, scanner.parts[i].last);
    } while (r > 0 || r == -EBADMSG);
    return r < 0 ? r : scanner.segment.format != 0;
}

static int reopen_last(struct store *store, struct error *error)
{
    struct stored_segment *last = &store->segments[store->segment_count - 1];
    char name[SEGMENT_NAME_SIZE];
    int sound = find_end(store, error);

    if (sound < 0)
        return sound;
    /* A thinned segment is the last only if later ones were removed. Nothing is appended to it. */
    if (last->thinned.level) {
        thinned_skip_to_end(&last->thinned, &store->end);
        return 0;
    }
    segment_name(last->block, name);
    if (store->end.segment != last->block || !store->end.offset) {
        /* The segment is unreadable. It is renamed, since the next segment may need its name. */
        AUTO_FREE char *aside = xasprintf("%s.damaged", name);

        store->torn_bytes = last->size;
        if (--store->segment_count && last[-1].thinned.level && store->end.segment != last->block)
            thinned_skip_to_end(&last[-1].thinned, &store->end);
        if (renameat(store->folder, name, store->folder, aside) < 0)
            return error_errno(error, errno, "cannot rename %s/%s", store->path, name);
        return 0;
    }
    if ((store->fd = store_open_file(store, name, O_APPEND)) < 0)
        return error_errno(error, store->fd, "cannot open %s/%s", store->path, name);
    store->torn_bytes = last->size - store->end.offset;
    if (store->torn_bytes && ftruncate(store->fd, (off_t)store->end.offset) < 0)
        return error_errno(error, errno, "cannot cut the torn tail off %s/%s", store->path, name);
    last->size = store->end.offset;
    if (!sound)
        close_fd(&store->fd);
    return 0;
}

int store_recover(struct store *store, struct error *error)
{
    int r = list_segments(store, error);

    return r < 0 || !store->segment_count ? r : reopen_last(store, error);
}
