/* Walks the blocks of a journal or a bundle, and checks each header and the chain between them. */
#pragma once

#include "base/progress.h"
#include "journal/decode.h"
#include "journal/folder.h"

/* Supplies the segments of a journal to a process that may not open its folder. */
struct segment_source {
    /* As segments_list(). */
    int (*list)(void *context, uint64_t **segments, size_t *count);
    /* Returns a descriptor for reading, or a negative errno. */
    int (*open)(void *context, uint64_t segment);
    void *context;
};

struct scanner {
    char *path;
    struct segment_source source; /* if set, it stands in for `folder` */
    int folder;                   /* -1 for a single file */
    int fd;                       /* -1 before the first segment */
    struct segment_header segment;
    struct thinned_header thinned; /* zeros for a segment that is whole */
    uint8_t digest[HASH_SIZE];     /* of its blocks so far */
    bool thinned_done;             /* the digest has been checked */
    uint64_t thinned_until;        /* the highest end of a thinned segment so far */
    /* Called on entering a thinned segment. May be null. */
    void (*on_thinned)(const struct scanner *scanner, void *context);
    void *context;
    struct journal_position next;
    bool started; /* `next.segment` has been opened, or tried */
    bool chained; /* the next block must follow from `next` */
    uint64_t size;
    uint64_t tail; /* at the end: the bytes after the last whole block */

    /* The block that scanner_next() returned. */
    struct journal_position at;
    struct block_header header;
    struct part_entry *parts;
    uint8_t *held;      /* in a thinned segment: whether each part is there */
    uint64_t *payloads; /* where each part's is */

    struct buf window;
    uint64_t window_offset;
};

#define SCANNER_INIT {.folder = -1, .fd = -1}

static inline bool scanner_reads_one_file(const struct scanner *scanner)
{
    return scanner->folder < 0 && !scanner->source.list;
}

/* `path` is a state folder, a journal folder, a segment or a bundle. */
int scanner_open(struct scanner *scanner, const char *path, struct error *error);
void scanner_close(struct scanner *scanner);

/*
 * Returns 1 for a block, or 0 at the current end. -EBADMSG names damage or a break in the chain,
 * and the next call continues after it.
 */
int scanner_next(struct scanner *scanner, struct error *error);
/* Moves to a position that this journal is known to have had. */
void scanner_seek(struct scanner *scanner, const struct journal_position *position);
/* Closes the segment, so that its space is freed if retention removes it. The position stays. */
void scanner_release(struct scanner *scanner);
/* Moves to the first block of the first segment numbered `segment` or higher. */
void scanner_restart(struct scanner *scanner, uint64_t segment);

/* Reads a part's payload and checks its hash. It lasts until the next call on the scanner. */
int scanner_payload(struct scanner *scanner, uint32_t part, struct text *stored,
                    struct error *error);
int scanner_decode(struct scanner *scanner, uint32_t part, struct decoded *out,
                   struct error *error);
/*
 * Whether the part's payload is present. A bundle lacks those of other sessions, and a thinned
 * segment lacks those that retention dropped.
 */
bool scanner_holds(const struct scanner *scanner, uint32_t part);

/* Sets the error "FILE, byte N: ..." for the block at `offset`, and returns -EBADMSG. */
__attribute__((format(printf, 4, 5))) int scanner_blame(const struct scanner *scanner,
                                                        uint64_t offset, struct error *error,
                                                        const char *format, ...);
/* Shows the scanner's progress, if an update is due. */
void scanner_show_progress(const struct scanner *scanner, struct progress *progress,
                           const char *doing);
