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
    bool thinned_done;             /* that has been compared with the header's */
    uint64_t thinned_until;        /* the highest end of a thinned segment so far */
    /* Is called as a thinned segment is entered; or null. */
    void (*on_thinned)(const struct scanner *scanner, void *context);
    void *context;
    struct journal_position next;
    bool started; /* `next.segment` has been opened, or tried */
    bool chained; /* the next block must follow from `next` */
    uint64_t size;
    uint64_t tail; /* at the end: the bytes after the last whole block */

    /* The block that scanner_next() gave. */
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
 * Gives 1 for a block, or 0 at the present end. -EBADMSG names damage or a break in the chain, and
 * the next call goes on behind it.
 */
int scanner_next(struct scanner *scanner, struct error *error);
/* To a position that this journal is known to have had. */
void scanner_seek(struct scanner *scanner, const struct journal_position *position);
/* Closes the segment, so that its room is freed if retention takes it. The place stays. */
void scanner_let_go(struct scanner *scanner);
/* To the first block of the first segment from `segment` on. */
void scanner_restart(struct scanner *scanner, uint64_t segment);

/* A part's payload, checked against its hash. It lasts until the next call on the scanner. */
int scanner_payload(struct scanner *scanner, uint32_t part, struct text *stored,
                    struct error *error);
int scanner_decode(struct scanner *scanner, uint32_t part, struct decoded *out,
                   struct error *error);
/* A bundle lacks the payloads of other sessions, and a thinned segment those that were dropped. */
bool scanner_holds(const struct scanner *scanner, uint32_t part);

/* Sets "FILE, byte N: ..." for the block at `offset`, and gives -EBADMSG. */
__attribute__((format(printf, 4, 5))) int scanner_blame(const struct scanner *scanner,
                                                        uint64_t offset, struct error *error,
                                                        const char *format, ...);
/* Shows how far the scanner is, when that is due. */
void scanner_show_progress(const struct scanner *scanner, struct progress *progress,
                           const char *doing);
