#include "journal/scanner.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "event/names.h"

enum {
    WINDOW_SIZE = 16384,
    FALSE_STARTS_MAX = 1000, /* each can cost the hash of a large table */
};

enum found {
    FOUND_BLOCK,
    FOUND_END,
    FOUND_SHORT, /* a sound header, and too few bytes behind it */
    FOUND_STUB,  /* too few bytes to tell */
    FOUND_DAMAGE,
};

int scanner_open(struct scanner *scanner, const char *path, struct error *error)
{
    *scanner = (struct scanner)SCANNER_INIT;
    scanner->path = xstrdup(path);
    return journal_locate(&scanner->path, &scanner->folder, error);
}

void scanner_close(struct scanner *scanner)
{
    close_fd(&scanner->folder);
    close_fd(&scanner->fd);
    buf_free(&scanner->window);
    free(scanner->path);
    free(scanner->parts);
    free(scanner->held);
    free(scanner->payloads);
    *scanner = (struct scanner)SCANNER_INIT;
}

static char *file_name(const struct scanner *scanner)
{
    char name[SEGMENT_NAME_SIZE];

    if (scanner_reads_one_file(scanner))
        return xstrdup(scanner->path);
    return xasprintf("%s/%s", scanner->path, segment_name(scanner->next.segment, name));
}

int scanner_blame(const struct scanner *scanner, uint64_t offset, struct error *error,
                  const char *format, ...)
{
    AUTO_FREE char *name = file_name(scanner);
    AUTO_BUF struct buf what = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&what, format, arguments);
    va_end(arguments);
    return error_set(error, EBADMSG, "%s, byte %" PRIu64 ": %s", name, offset, buf_string(&what));
}

/* Returns null if the bytes cannot be read, or lie past the size that refresh() saw. */
static const char *peek(struct scanner *scanner, uint64_t offset, size_t size)
{
    struct buf *window = &scanner->window;

    if (offset > scanner->size || size > scanner->size - offset)
        return NULL;
    if (!window->size || offset < scanner->window_offset ||
        offset + size > scanner->window_offset + window->size) {
        size_t wanted = MIN_OF(MAX_OF(size, (size_t)WINDOW_SIZE), scanner->size - offset);
        ssize_t n;

        window->size = 0;
        n = TEMP_FAILURE_RETRY(
            pread(scanner->fd, buf_reserve(window, wanted), wanted, (off_t)offset));
        if (n < (ssize_t)size)
            return NULL;
        window->size = (size_t)n;
        scanner->window_offset = offset;
    }
    return window->data + (offset - scanner->window_offset);
}

/* The writer truncates a block that it could not finish, so the cached bytes are dropped too. */
static void refresh(struct scanner *scanner)
{
    struct stat status;

    scanner->size = fstat(scanner->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    scanner->window.size = 0;
}

bool scanner_holds(const struct scanner *scanner, uint32_t part)
{
    if (scanner->thinned.level)
        return scanner->held[part];
    return !scanner->segment.session ||
           bundle_holds(scanner->segment.session, &scanner->parts[part]);
}

/* Reads the block at `offset` into the scanner, and sets `after` to the position behind it. */
static enum found examine(struct scanner *scanner, uint64_t offset, struct journal_position *after)
{
    struct block_header *header = &scanner->header;
    const char *bytes = peek(scanner, offset, sizeof(*header));
    uint64_t raw = 0, stored = 0, events = 0, table;
    uint8_t hash[HASH_SIZE];

    if (!bytes)
        return offset >= scanner->size ? FOUND_END : FOUND_STUB;
    memcpy(header, bytes, sizeof(*header));
    if (memcmp(header->magic, BLOCK_MAGIC, sizeof(header->magic)) != 0 || !header->part_count ||
        header->part_count > BLOCK_PARTS_MAX)
        return FOUND_DAMAGE;
    table = header->part_count * sizeof(*scanner->parts);
    if (!(bytes = peek(scanner, offset, sizeof(*header) + table)))
        return FOUND_STUB;
    block_hash(bytes, header->part_count, hash);
    if (memcmp(hash, header->hash, HASH_SIZE) != 0)
        return FOUND_DAMAGE;

    scanner->parts =
        memcpy(xreallocarray(scanner->parts, 1, table), bytes + sizeof(*header), table);
    scanner->payloads = xreallocarray(scanner->payloads, header->part_count, sizeof(uint64_t));
    offset += sizeof(*header) + table;
    if (scanner->thinned.level) {
        if (!(bytes = peek(scanner, offset, header->part_count)))
            return FOUND_STUB;
        scanner->held =
            memcpy(xreallocarray(scanner->held, 1, header->part_count), bytes, header->part_count);
        offset += header->part_count;
    }
    for (uint32_t i = 0; i < header->part_count; i++) {
        scanner->payloads[i] = offset + stored;
        stored += scanner_holds(scanner, i) ? scanner->parts[i].stored_size : 0;
        raw += scanner->parts[i].raw_size;
        events += scanner->parts[i].count;
    }
    if (raw > BLOCK_RAW_MAX || stored > BLOCK_STORED_MAX || events > BLOCK_EVENTS_MAX)
        return FOUND_DAMAGE;
    *after = (struct journal_position){.block = header->number + 1,
                                       .events = header->events + events,
                                       .segment = scanner->next.segment,
                                       .offset = offset + stored};
    memcpy(after->previous, hash, HASH_SIZE);
    return after->offset <= scanner->size ? FOUND_BLOCK : FOUND_SHORT;
}

/* Returns the offset of the next sound block after damage, or 0. */
static uint64_t resynchronise(struct scanner *scanner)
{
    struct journal_position after;
    unsigned false_starts = 0;
    const char *bytes;

    for (uint64_t at = scanner->next.offset + 1; (bytes = peek(scanner, at, 4)); at++) {
        if (memcmp(bytes, BLOCK_MAGIC, 4) != 0)
            continue;
        if (examine(scanner, at, &after) == FOUND_BLOCK)
            return at;
        if (++false_starts == FALSE_STARTS_MAX)
            break;
    }
    return 0;
}

/* Finds the first segment numbered `least` or higher. Returns 1, or 0 if there is none. */
static int find_segment(struct scanner *scanner, uint64_t least, uint64_t *found,
                        struct error *error)
{
    AUTO_FREE uint64_t *segments = NULL;
    size_t count;
    int r;

    *found = 0;
    if (scanner_reads_one_file(scanner))
        return least == 0;
    if (scanner->source.list) {
        r = scanner->source.list(scanner->source.context, &segments, &count);
    } else {
        journal_follow_folder(scanner->path, &scanner->folder);
        r = segments_list(scanner->folder, &segments, &count);
    }
    if (r < 0)
        return journal_refuse(-r, scanner->path, error);
    for (size_t i = 0; i < count; i++) {
        if (segments[i] >= least) {
            *found = segments[i];
            return 1;
        }
    }
    return 0;
}

/* Thinning invalidates earlier offsets, so a thinned segment is always read from its start. */
static int enter_thinned(struct scanner *scanner, struct error *error)
{
    const char *bytes = peek(scanner, sizeof(scanner->segment), sizeof(scanner->thinned));
    const struct segment_header *segment = &scanner->segment;
    struct thinned_header header = {0};
    uint8_t hash[HASH_SIZE];

    if (bytes)
        memcpy(&header, bytes, sizeof(header));
    thinned_header_hash(segment, &header, hash);
    if (memcmp(hash, header.hash, HASH_SIZE) != 0 || !header.level || segment->session) {
        scanner->next.offset = scanner->size;
        scanner->chained = false;
        return scanner_blame(scanner, 0, error, "the thinned segment's header is damaged");
    }
    scanner->thinned = header;
    scanner->thinned_until = MAX_OF(scanner->thinned_until, header.end_block);
    scanner->thinned_done = false;
    memset(scanner->digest, 0, HASH_SIZE);
    scanner->next.offset = sizeof(*segment) + sizeof(header);
    if (scanner->on_thinned)
        scanner->on_thinned(scanner, scanner->context);
    if (segment->block <= scanner->next.block)
        return 1;
    return scanner_blame(scanner, 0, error,
                         "blocks %" PRIu64 " to %" PRIu64 " are missing before this segment",
                         scanner->next.block, segment->block - 1);
}

static int leave_thinned(struct scanner *scanner, struct error *error)
{
    scanner->thinned_done = scanner->chained = true;
    if (scanner->next.block <= scanner->thinned.end_block)
        thinned_skip_to_end(&scanner->thinned, &scanner->next);
    if (memcmp(scanner->digest, scanner->thinned.digest, HASH_SIZE) == 0)
        return 0;
    return scanner_blame(scanner, 0, error, "the thinned segment was edited or cut");
}

static int read_segment_header(struct scanner *scanner, struct error *error)
{
    const char *bytes = peek(scanner, 0, sizeof(scanner->segment));
    AUTO_FREE char *name = file_name(scanner);
    struct segment_header header = {0};
    uint8_t hash[HASH_SIZE];

    scanner->thinned = (struct thinned_header){0};
    if (bytes)
        memcpy(&header, bytes, sizeof(header));
    segment_header_hash(&header, hash);
    if (memcmp(hash, header.hash, HASH_SIZE) != 0) {
        scanner->segment.session = scanner->segment.format = 0;
        if (!scanner_reads_one_file(scanner))
            return scanner_blame(scanner, 0, error, "the segment's header is damaged");
        return error_set(error, EINVAL, "%s is not a picket bundle, or its header is damaged",
                         name);
    }
    if (!header.format || header.format > JOURNAL_FORMAT)
        return error_set(error, EPROTONOSUPPORT,
                         "%s has format %" PRIu32 ", and this picket reads formats up to %d", name,
                         header.format, JOURNAL_FORMAT);
    scanner->segment = header;
    if (!scanner->chained) {
        scanner->next.block = header.block;
        scanner->next.events = header.events;
        memcpy(scanner->next.previous, header.previous, HASH_SIZE);
        scanner->chained = true;
    }
    return header.flags & SEGMENT_THINNED ? enter_thinned(scanner, error) : 1;
}

static int open_segment(const struct scanner *scanner, uint64_t segment)
{
    int fd;

    if (scanner->source.open)
        return scanner->source.open(scanner->source.context, segment);
    if (scanner->folder >= 0)
        return segment_open(scanner->folder, segment);
    fd = open(scanner->path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Opens the segment of `next`, or else the first after it. Returns 1, or 0 if there is none. */
static int enter_segment(struct scanner *scanner, struct error *error)
{
    uint64_t found;

    /* Retention may remove a segment between the listing and the open. */
    for (uint64_t least = scanner->next.segment + scanner->started; scanner->fd < 0;
         least = found + 1) {
        int r = find_segment(scanner, least, &found, error);

        if (r <= 0)
            return r;
        if ((r = open_segment(scanner, found)) >= 0)
            scanner->fd = r;
        else if (r != -ENOENT || scanner_reads_one_file(scanner))
            return journal_refuse(-r, scanner->path, error);
    }
    if (found != scanner->next.segment || !scanner->next.offset)
        scanner->next.offset = sizeof(struct segment_header);
    scanner->next.segment = found;
    scanner->started = true;
    refresh(scanner);
    return read_segment_header(scanner, error);
}

/* Returns 0 to skip a block of a thinned segment that lies before the scanner's position. */
static int accept_block(struct scanner *scanner, const struct journal_position *after,
                        struct error *error)
{
    const struct block_header *header = &scanner->header;
    const struct journal_position *next = &scanner->next;
    bool chained = scanner->chained && !scanner->thinned.level;

    if (scanner->thinned.level) {
        thinned_digest_add(scanner->digest, header, scanner->held);
        if (header->number < next->block) {
            scanner->next.offset = after->offset;
            return 0;
        }
    }
    scanner->chained = false;
    if (chained && header->number > next->block)
        return scanner_blame(scanner, next->offset, error,
                             "blocks %" PRIu64 " to %" PRIu64 " (%" PRIu64
                             " events) are missing before this one",
                             next->block, header->number - 1, header->events - next->events);
    if (chained && header->number < next->block)
        return scanner_blame(scanner, next->offset, error,
                             "block %" PRIu64 " is out of order: block %" PRIu64 " belongs here",
                             header->number, next->block);
    if (chained && memcmp(header->previous, next->previous, HASH_SIZE) != 0)
        return scanner_blame(scanner, next->offset, error,
                             "block %" PRIu64 " does not follow from the one before it: one of "
                             "the two was rewritten",
                             header->number);
    scanner->at =
        (struct journal_position){header->number, header->events, {0}, next->segment, next->offset};
    memcpy(scanner->at.previous, header->previous, HASH_SIZE);
    scanner->next = *after;
    scanner->chained = true;
    scanner->tail = 0;
    return 1;
}

static int skip_damage(struct scanner *scanner, uint64_t end, const char *what, struct error *error)
{
    uint64_t start = scanner->next.offset;

    scanner->next.offset = end;
    scanner->chained = false;
    return scanner_blame(scanner, start, error,
                         "block %" PRIu64 " is %s; %" PRIu64 " bytes skipped", scanner->next.block,
                         what, end - start);
}

/* A bundle is not being written, so its end is final. */
static int end_of_bundle(struct scanner *scanner, struct error *error)
{
    if (scanner->tail)
        return skip_damage(scanner, scanner->size, "cut off or damaged", error);
    if (!scanner->chained || scanner->next.block >= scanner->segment.end_block)
        return 0;
    scanner->chained = false;
    return scanner_blame(scanner, scanner->size, error,
                         "the bundle is cut off: blocks %" PRIu64 " to %" PRIu64 " are missing",
                         scanner->next.block, scanner->segment.end_block - 1);
}

int scanner_next(struct scanner *scanner, struct error *error)
{
    for (;;) {
        struct journal_position after;
        enum found found;
        uint64_t later, sound;
        int r, more;

        if (scanner->fd < 0 && (r = enter_segment(scanner, error)) <= 0)
            return r;
        if ((found = examine(scanner, scanner->next.offset, &after)) == FOUND_BLOCK) {
            if ((r = accept_block(scanner, &after, error)) != 0)
                return r;
            continue;
        }
        if (found == FOUND_END && scanner->thinned.level && !scanner->thinned_done &&
            (r = leave_thinned(scanner, error)) < 0)
            return r;

        /*
         * List the segments before checking the size: once a later one exists, this one is final.
         */
        if ((more = find_segment(scanner, scanner->next.segment + 1, &later, error)) < 0)
            return more;
        refresh(scanner);
        if ((found = examine(scanner, scanner->next.offset, &after)) == FOUND_BLOCK)
            continue;
        if (found >= FOUND_STUB && (sound = resynchronise(scanner)))
            return skip_damage(scanner, sound, "damaged", error);
        scanner->tail = found == FOUND_END ? 0 : scanner->size - scanner->next.offset;
        if (!more && found == FOUND_DAMAGE)
            return skip_damage(scanner, scanner->size, "damaged", error);
        if (!more)
            return scanner->segment.session ? end_of_bundle(scanner, error) : 0;
        if (scanner->tail)
            return skip_damage(scanner, scanner->size, "cut off or damaged", error);
        close_fd(&scanner->fd);
    }
}

void scanner_release(struct scanner *scanner)
{
    if (scanner->fd >= 0)
        scanner->started = false;
    close_fd(&scanner->fd);
}

void scanner_seek(struct scanner *scanner, const struct journal_position *position)
{
    if (scanner->fd < 0 || position->segment != scanner->next.segment || scanner->thinned.level) {
        close_fd(&scanner->fd);
        scanner->started = false;
    }
    scanner->next = *position;
    scanner->chained = true;
}

void scanner_restart(struct scanner *scanner, uint64_t segment)
{
    close_fd(&scanner->fd);
    scanner->next = (struct journal_position){.segment = segment};
    scanner->started = scanner->chained = false;
}

static int blame_part(const struct scanner *scanner, uint32_t part, const char *what,
                      struct error *error)
{
    const struct part_entry *entry = &scanner->parts[part];
    char id[SESSION_ID_SIZE];

    return scanner_blame(scanner, scanner->payloads[part], error,
                         "events %" PRIu64 " to %" PRIu64 " of %s, in block %" PRIu64 ", %s",
                         entry->first, entry->last, session_id_format(entry->session, id),
                         scanner->header.number, what);
}

int scanner_payload(struct scanner *scanner, uint32_t part, struct text *stored,
                    struct error *error)
{
    const struct part_entry *entry = &scanner->parts[part];
    uint8_t hash[HASH_SIZE];

    *stored = (struct text){peek(scanner, scanner->payloads[part], entry->stored_size),
                            entry->stored_size};
    if (!stored->data)
        return blame_part(scanner, part, "cannot be read", error);
    sha256(stored->data, stored->size, hash);
    if (memcmp(hash, entry->hash, HASH_SIZE) != 0)
        return blame_part(scanner, part, "were edited or damaged", error);
    return 0;
}

int scanner_decode(struct scanner *scanner, uint32_t part, struct decoded *out, struct error *error)
{
    struct text stored;
    int r = scanner_payload(scanner, part, &stored, error);

    if (r == 0 && decode_part(out, &scanner->parts[part], stored) < 0)
        return blame_part(scanner, part, "cannot be decoded", error);
    return r;
}

void scanner_show_progress(const struct scanner *scanner, struct progress *progress,
                           const char *doing)
{
    uint64_t done = scanner->next.offset, total = scanner->folder < 0 ? scanner->size : 0;

    if (!progress_due(progress))
        return;
    if (scanner->folder >= 0)
        segments_measure(scanner->folder, scanner->next.segment, &done, &total);
    progress_show(progress, doing, done, total);
}
