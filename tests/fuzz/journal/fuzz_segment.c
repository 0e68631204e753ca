/* A segment from someone who can compute hashes: they are set right, so that it gets past them. */
#include "../memory_file.h"
#include "base/mem.h"
#include "event/describe.h"
#include "journal/reader.h"
#include "journal/verify.h"

static void seal_block(char *block, size_t size)
{
    struct block_header header;
    size_t payload;

    memcpy(&header, block, sizeof(header));
    payload = sizeof(header) + header.part_count * sizeof(struct part_entry);
    if (payload > size)
        return;
    for (uint32_t i = 0; i < header.part_count; i++) {
        char *at = block + sizeof(header) + i * sizeof(struct part_entry);
        struct part_entry entry;

        memcpy(&entry, at, sizeof(entry));
        if (entry.stored_size > size - payload)
            break;
        sha256(block + payload, entry.stored_size, entry.hash);
        memcpy(at, &entry, sizeof(entry));
        payload += entry.stored_size;
    }
    block_hash(block, header.part_count, (uint8_t *)block + offsetof(struct block_header, hash));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    CLEANUP(verification_free) struct verification result = {0};
    AUTO_FREE char *bytes = xmemdup(data, size);
    AUTO_BUF struct buf line = {0};
    const struct event *event;
    struct error error;
    const char *path;
    int r;

    if (size >= sizeof(struct segment_header))
        segment_header_hash((struct segment_header *)bytes, ((struct segment_header *)bytes)->hash);
    for (size_t at = sizeof(struct segment_header); at + sizeof(struct block_header) <= size;
         at++) {
        if (memcmp(bytes + at, BLOCK_MAGIC, 4) == 0)
            seal_block(bytes + at, size - at);
    }
    path = memory_file(bytes, size);
    verify_journal(path, &result, &error);
    if (journal_reader_open(path, NULL, &reader, &error) < 0)
        abort();
    while ((r = journal_read(reader, &event, &error)) > 0 || r == -EBADMSG) {
        if (r > 0)
            describe_line(&line, event);
    }
    return 0;
}
