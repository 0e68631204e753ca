#include "journal/format.h"

#include <openssl/evp.h>
#include <pthread.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/mem.h"

static EVP_MD *algorithm;

static void fetch_algorithm(void)
{
    /* A sink that is stuck in a write outlives main(), so libcrypto must not be torn down. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
}

void sha256(const void *data, size_t size, uint8_t out[HASH_SIZE])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fetch_algorithm);
    if (!algorithm || !EVP_Digest(data, size, out, NULL, algorithm, NULL)) {
        say("libcrypto cannot compute SHA-256; check its configuration");
        _exit(EXIT_PICKET_FAILED);
    }
}

void segment_header_hash(const struct segment_header *header, uint8_t out[HASH_SIZE])
{
    sha256(header, offsetof(struct segment_header, hash), out);
}

void block_hash(const void *block, uint32_t part_count, uint8_t out[HASH_SIZE])
{
    const size_t skipped = offsetof(struct block_header, part_count);

    sha256((const char *)block + skipped,
           sizeof(struct block_header) - skipped + part_count * sizeof(struct part_entry), out);
}

void thinned_header_hash(const struct segment_header *segment, const struct thinned_header *header,
                         uint8_t out[HASH_SIZE])
{
    uint8_t bytes[HASH_SIZE + offsetof(struct thinned_header, hash)];

    memcpy(bytes, segment->hash, HASH_SIZE);
    memcpy(bytes + HASH_SIZE, header, sizeof(bytes) - HASH_SIZE);
    sha256(bytes, sizeof(bytes), out);
}

void thinned_digest_add(uint8_t digest[HASH_SIZE], const struct block_header *block,
                        const uint8_t *held)
{
    AUTO_BUF struct buf bytes = {0};

    buf_append(&bytes, digest, HASH_SIZE);
    buf_append(&bytes, block->hash, HASH_SIZE);
    buf_append(&bytes, held, block->part_count);
    sha256(bytes.data, bytes.size, digest);
}

void thinned_skip_to_end(const struct thinned_header *header, struct journal_position *position)
{
    position->block = header->end_block;
    position->events = header->end_events;
    memcpy(position->previous, header->end_hash, HASH_SIZE);
}

struct segment_header segment_header_at(const uint8_t journal[JOURNAL_ID_SIZE],
                                        const struct journal_position *position, uint64_t session,
                                        uint64_t end_block)
{
    struct segment_header header = {
        .format = JOURNAL_FORMAT,
        .created = clock_ns(CLOCK_REALTIME),
        .block = position->block,
        .events = position->events,
        .session = session,
        .end_block = end_block,
    };

    memcpy(header.magic, SEGMENT_MAGIC, sizeof(header.magic));
    memcpy(header.journal, journal, JOURNAL_ID_SIZE);
    memcpy(header.previous, position->previous, HASH_SIZE);
    segment_header_hash(&header, header.hash);
    return header;
}

struct journal_position segment_start(const struct segment_header *header)
{
    struct journal_position start = {.block = header->block, .events = header->events};

    memcpy(start.previous, header->previous, HASH_SIZE);
    return start;
}
