/*
 * The journal on disk. docs/journal.md describes it.
 *
 *   segment = segment_header block...
 *   block   = block_header part_entry... payload...      (one part for each session)
 *
 * Retention replaces an old segment by a thinned one, which keeps only some of its parts.
 *
 *   thinned = segment_header thinned_header held...
 *   held    = block_header part_entry... byte... payload...   (a byte a part: 1 if it is here)
 *
 * A payload is one zstd frame, which holds:
 *
 *   payload = session workload event...
 *   event   = time_difference sequence_difference struct process_ref... field...
 *   struct  = (tag value)... 0                           (tag = member id << 2 | enum wire_type)
 *
 * Session, workload, process and field are structs that leave out their zero members. An event's
 * struct has the members that differ from the previous event's. Format 1 had no tags.
 */
#pragma once

#include <stddef.h>

#include "event/rank.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the format is these structs as they are");

#define JOURNAL_FORMAT 2
#define JOURNAL_FOLDER "journal"
#define JOURNAL_HEAD "head"
#define JOURNAL_PUBLIC_KEY "key.pub"
#define SEGMENT_MAGIC "PICKETJ\n"
#define BLOCK_MAGIC "\xb1PKB"

enum {
    HASH_SIZE = 32,
    PUBLIC_KEY_SIZE = 32,
    SIGNATURE_SIZE = 64,
    JOURNAL_ID_SIZE = 16,
    SEGMENT_NAME_SIZE = 25,
    BLOCK_PARTS_MAX = 4096,
    BLOCK_EVENTS_MAX = 8192,
    BLOCK_ITEMS_MAX = 65536, /* processes, ancestors and fields */
    BLOCK_RAW_MAX = 16 << 20,
    BLOCK_STORED_MAX = BLOCK_RAW_MAX + (1 << 20),
};

/* How a value is stored. A reader needs only this to skip a member that it does not know. */
enum wire_type {
    WIRE_NUMBER,  /* LEB128 */
    WIRE_BYTES,   /* a number, then that many bytes */
    WIRE_PROCESS, /* an enum process_reference */
};

#define WIRE_BITS 2

enum process_reference {
    PROCESS_NONE,
    PROCESS_NEW,   /* the process's struct follows */
    PROCESS_KNOWN, /* the part's latest new process; each higher number is the one before */
};

enum segment_flag {
    SEGMENT_THINNED = 1 << 0,
};

struct segment_header {
    char magic[8];
    uint32_t format;
    uint32_t flags;
    uint8_t journal[JOURNAL_ID_SIZE];
    uint64_t created;
    uint64_t block, events; /* how many came before this segment */
    uint8_t previous[HASH_SIZE];
    uint64_t session;        /* of a bundle, which has the payloads of that session alone; else 0 */
    uint64_t end_block;      /* of a bundle: the number after its last */
    uint8_t hash[HASH_SIZE]; /* of all above */
};
PK_ASSERT_SIZE(struct segment_header, 136);

/* The thinned segment replaces the chain from its header's block up to `end_block`. */
struct thinned_header {
    uint64_t level; /* how often it was thinned */
    uint64_t held;  /* events */
    uint64_t end_block, end_events;
    uint8_t end_hash[HASH_SIZE];
    uint8_t digest[HASH_SIZE]; /* of its blocks and their bytes: see thinned_digest_add() */
    uint8_t hash[HASH_SIZE];   /* of the segment's header and all above */
    uint8_t key[PUBLIC_KEY_SIZE];
    uint8_t signature[SIGNATURE_SIZE];
};
PK_ASSERT_SIZE(struct thinned_header, 224);

struct block_header {
    char magic[4];
    uint8_t hash[HASH_SIZE]; /* of all below and the part entries, so of the payloads too */
    uint32_t part_count;
    uint8_t previous[HASH_SIZE];
    uint64_t number;
    uint64_t events; /* before this block */
    uint64_t written;
    uint64_t earliest, latest; /* among its events' times */
};
PK_ASSERT_SIZE(struct block_header, 112);

struct part_entry {
    uint64_t session;
    uint64_t ancestors[3];
    uint64_t first, last; /* sequence numbers */
    uint32_t types;       /* bits, by enum event_type */
    uint16_t count;
    uint8_t severity; /* the highest */
    uint8_t host : 1;
    uint8_t workload : 1; /* format 1 only: a workload follows the session */
    uint8_t denial : 1;   /* it has a denial or an alert; may be 0 in format 1 */
    uint8_t tagged : 1;   /* the payload has format 2; bundles and thinned segments mix formats */
    uint32_t raw_size, stored_size;
    uint8_t hash[HASH_SIZE]; /* of the stored payload, which is one zstd frame */
};
PK_ASSERT_SIZE(struct part_entry, 96);
_Static_assert(PK_LAYERS_MAX - 1 == 3, "more ancestors need a new format");

/* The position just before a block. Sinks store it in their cursors. */
struct journal_position {
    uint64_t block, events; /* how many come before it */
    uint8_t previous[HASH_SIZE];
    uint64_t segment, offset;
};

void sha256(const void *data, size_t size, uint8_t out[HASH_SIZE]);
void segment_header_hash(const struct segment_header *header, uint8_t out[HASH_SIZE]);
/* `block` is a header with its `part_count` entries behind it. */
void block_hash(const void *block, uint32_t part_count, uint8_t out[HASH_SIZE]);

void thinned_header_hash(const struct segment_header *segment, const struct thinned_header *header,
                         uint8_t out[HASH_SIZE]);
/* A digest starts as zeros. `held` has a byte for each of the block's parts. */
void thinned_digest_add(uint8_t digest[HASH_SIZE], const struct block_header *block,
                        const uint8_t *held);
/* Moves a place in the chain to the end of a thinned segment. */
void thinned_skip_to_end(const struct thinned_header *header, struct journal_position *position);

/* Returns a header, with its hash, for a segment or bundle whose first block is at `position`. */
struct segment_header segment_header_at(const uint8_t journal[JOURNAL_ID_SIZE],
                                        const struct journal_position *position, uint64_t session,
                                        uint64_t end_block);

/* Returns the position in the chain at which the segment begins. */
struct journal_position segment_start(const struct segment_header *header);

static inline bool part_within(const struct part_entry *part, uint64_t session)
{
    return session && (part->session == session || part->ancestors[0] == session ||
                       part->ancestors[1] == session || part->ancestors[2] == session);
}

static inline bool part_has(const struct part_entry *part, enum event_type type)
{
    return part->types >> type & 1;
}

static inline enum event_rank part_rank(const struct part_entry *part)
{
    return rank_of(part->types, part->denial, part->severity);
}

static inline bool part_is_essential(const struct part_entry *part)
{
    return part_rank(part) > RANK_ROUTINE || part->types & types_with(TRAIT_ESSENTIAL);
}

static inline bool bundle_holds(uint64_t session, const struct part_entry *part)
{
    return part_within(part, session) || part->types == 1U << EVENT_CHECKPOINT;
}
