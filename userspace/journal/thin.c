#include "journal/thin.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "journal/scanner.h"

#define DRAFT "thinned.new"

enum {
    /* Events of the trimmed rank may fill one part in this many of a full segment. */
    TRIMMED_SHARE = 8,
};

/* Level 0 is a whole segment. */
static const struct level {
    enum event_rank least; /* lower ranks are dropped */
    bool trims;            /* only the quietest sessions keep that rank */
    unsigned share;        /* the level may fill 1/share of the journal */
} levels[] = {
    [1] = {RANK_ROUTINE, true, 8},
    [2] = {RANK_CONTEXT, true, 8},
    [3] = {RANK_DENIAL, false, 4},
    [4] = {RANK_DENIAL, true, 8},
};

#define LEVEL_LAST (ARRAY_SIZE(levels) - 1)

/* How many bytes of the trimmed rank an outermost session has. */
struct load {
    uint64_t bytes;
    bool kept;
};

struct thinning {
    const struct level *level;
    uint64_t segment;
    struct scanner scanner;
    struct table loads;
    struct thinned_header header;
    struct buf blocks;
};

static void thinning_free(struct thinning *thinning)
{
    scanner_close(&thinning->scanner);
    table_free_values(&thinning->loads);
    buf_free(&thinning->blocks);
}

static uint64_t outermost(const struct part_entry *part)
{
    uint64_t id = part->session;

    for (size_t i = 0; i < ARRAY_SIZE(part->ancestors) && part->ancestors[i]; i++)
        id = part->ancestors[i];
    return id;
}

/* Checkpoints are dropped, since the thinned segment has a signature of its own. */
static bool is_candidate(const struct thinning *thinning, uint32_t part)
{
    const struct part_entry *entry = &thinning->scanner.parts[part];

    return scanner_holds(&thinning->scanner, part) && entry->types != 1U << EVENT_CHECKPOINT &&
           part_rank(entry) >= thinning->level->least;
}

static bool is_trimmed(const struct thinning *thinning, const struct part_entry *entry)
{
    return thinning->level->trims && part_rank(entry) == thinning->level->least;
}

/* Blocks that cannot be read are left out. */
static int each_block(struct thinning *thinning, void (*visit)(struct thinning *))
{
    struct scanner *scanner = &thinning->scanner;
    int r;

    scanner_restart(scanner, thinning->segment);
    while (((r = scanner_next(scanner, NULL)) > 0 || r == -EBADMSG) &&
           scanner->next.segment == thinning->segment) {
        if (r > 0)
            visit(thinning);
    }
    return r == -EBADMSG ? 0 : MIN_OF(r, 0);
}

static void measure_block(struct thinning *thinning)
{
    for (uint32_t i = 0; i < thinning->scanner.header.part_count; i++) {
        const struct part_entry *entry = &thinning->scanner.parts[i];
        struct load *load = table_get(&thinning->loads, outermost(entry));

        if (!is_candidate(thinning, i) || !is_trimmed(thinning, entry))
            continue;
        if (!load)
            table_put(&thinning->loads, outermost(entry), load = xcalloc(1, sizeof(*load)));
        load->bytes += sizeof(struct block_header) + sizeof(*entry) + entry->stored_size;
    }
}

static int by_bytes(const void *one, const void *other)
{
    uint64_t a = (*(struct load *const *)one)->bytes, b = (*(struct load *const *)other)->bytes;

    return (a > b) - (a < b);
}

static void choose_lightest(struct table *loads, uint64_t room)
{
    AUTO_FREE struct load **sorted = xcalloc(loads->count + 1, sizeof(struct load *));
    const struct table_entry *entry;
    size_t count = 0;

    for (size_t at = 0; (entry = table_next(loads, &at));)
        sorted[count++] = entry->value;
    qsort(sorted, count, sizeof(struct load *), by_bytes);
    for (size_t i = 0; i < count && sorted[i]->bytes <= room; i++) {
        sorted[i]->kept = true;
        room -= sorted[i]->bytes;
    }
}

static bool is_kept(const struct thinning *thinning, uint32_t part)
{
    const struct part_entry *entry = &thinning->scanner.parts[part];
    const struct load *load = table_get(&thinning->loads, outermost(entry));

    return is_candidate(thinning, part) && (!is_trimmed(thinning, entry) || (load && load->kept));
}

static void copy_block(struct thinning *thinning)
{
    struct scanner *scanner = &thinning->scanner;
    const uint32_t count = scanner->header.part_count;
    AUTO_FREE uint8_t *held = xcalloc(count, 1);
    AUTO_BUF struct buf payloads = {0};

    for (uint32_t i = 0; i < count; i++) {
        struct text stored;

        if (!is_kept(thinning, i) || scanner_payload(scanner, i, &stored, NULL) < 0)
            continue;
        held[i] = 1;
        thinning->header.held += scanner->parts[i].count;
        buf_append(&payloads, stored.data, stored.size);
    }
    if (!payloads.size)
        return;
    thinned_digest_add(thinning->header.digest, &scanner->header, held);
    buf_append(&thinning->blocks, &scanner->header, sizeof(scanner->header));
    buf_append(&thinning->blocks, scanner->parts, count * sizeof(*scanner->parts));
    buf_append(&thinning->blocks, held, count);
    buf_append(&thinning->blocks, payloads.data, payloads.size);
}

static int choose_blocks(const struct store *store, struct thinning *thinning)
{
    int r;

    thinning->scanner.path = xstrdup(store->path);
    if ((thinning->scanner.folder = fcntl(store->folder, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    if ((r = each_block(thinning, measure_block)) < 0)
        return r;
    choose_lightest(&thinning->loads, store->segment_bytes / TRIMMED_SHARE);
    return each_block(thinning, copy_block);
}

/* The new file is synced first, because the rename removes the only other copy. */
static int replace_segment(const struct store *store, const struct segment_header *start,
                           const struct thinning *thinning)
{
    AUTO_CLOSE int fd = store_open_file(store, DRAFT, O_CREAT | O_TRUNC);
    char name[SEGMENT_NAME_SIZE];
    struct stat old;
    int r;

    if (fd < 0)
        return fd;
    if ((r = write_all(fd, start, sizeof(*start))) == 0 &&
        (r = write_all(fd, &thinning->header, sizeof(thinning->header))) == 0)
        r = write_all(fd, thinning->blocks.data, thinning->blocks.size);
    /* The modification time is the segment's age, so it is carried over. */
    if (fstatat(store->folder, segment_name(thinning->segment, name), &old, 0) == 0)
        futimens(fd, (struct timespec[]){old.st_atim, old.st_mtim});
    if (r == 0 && (fdatasync(fd) < 0 || renameat(store->folder, DRAFT, store->folder, name) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(store->folder, DRAFT, 0);
    return r;
}

/* If the previous segment is empty, this one absorbs it, so that a flood leaves no empty files. */
static int thin_segment(struct store *store, size_t index, struct evp_pkey_st *key)
{
    struct stored_segment *segment = &store->segments[index];
    const bool absorbs = index && segment[-1].thinned.level && !segment[-1].thinned.held;
    const struct journal_position from = segment[absorbs ? -1 : 0].from, end = segment[1].from;
    const uint64_t level = MIN_OF(segment->thinned.level + 1, LEVEL_LAST);
    struct segment_header start = segment_header_at(store->id, &from, 0, 0);
    CLEANUP(thinning_free)
    struct thinning thinning = {
        .level = &levels[level],
        .segment = segment->block,
        .scanner = SCANNER_INIT,
        .header = {.level = level, .end_block = end.block, .end_events = end.events},
    };
    int r = choose_blocks(store, &thinning);

    start.flags = SEGMENT_THINNED;
    segment_header_hash(&start, start.hash);
    memcpy(thinning.header.end_hash, end.previous, HASH_SIZE);
    thinned_header_hash(&start, &thinning.header, thinning.header.hash);
    if (r < 0 || (r = thinned_sign(&thinning.header, key)) < 0 ||
        (r = replace_segment(store, &start, &thinning)) < 0)
        return r;
    segment->from = from;
    segment->thinned = thinning.header;
    segment->size = sizeof(start) + sizeof(thinning.header) + thinning.blocks.size;
    if (absorbs)
        store_remove(store, index - 1, 1);
    return 0;
}

/*
 * Returns the oldest segment of the highest level that exceeds its share. If no level does, it
 * returns the oldest whole segment.
 */
static size_t next_to_thin(const struct store *store)
{
    uint64_t bytes[ARRAY_SIZE(levels)] = {0};
    size_t oldest[ARRAY_SIZE(levels)] = {store->segment_count - 1};
    size_t level = LEVEL_LAST;

    for (size_t i = store->segment_count - 1; i--;) {
        size_t own = MIN_OF(store->segments[i].thinned.level, LEVEL_LAST);

        bytes[own] += store->segments[i].size;
        oldest[own] = i;
    }
    while (level && bytes[level] <= store->max_bytes / levels[level].share)
        level--;
    return oldest[level];
}

bool thin_to_fit(struct store *store, struct evp_pkey_st *key)
{
    while (store->segment_count > 1 && store_bytes(store) > store->max_bytes) {
        size_t index = next_to_thin(store);

        if (index == store->segment_count - 1)
            return false;
        if (store->segments[index].thinned.level >= LEVEL_LAST)
            return true;
        /* The next tick tries again. At twice its limit, the journal drops a segment instead. */
        if (thin_segment(store, index, key) < 0)
            return store_bytes(store) / 2 > store->max_bytes;
    }
    return false;
}
