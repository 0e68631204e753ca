#include "exporters/sink/exporter/segments.h"

#include "base/mem.h"
#include "exporters/sink/exporter/channel.h"

static int list_segments(void *channel, uint64_t **segments, size_t *count)
{
    AUTO_BUF struct buf answer = {0};
    int r =
        channel_ask(*(int *)channel, &(struct sink_request){.kind = ASK_SEGMENTS}, &answer, NULL);

    *segments = xmemdup(buf_string(&answer), answer.size);
    *count = answer.size / sizeof(**segments);
    return r;
}

static int open_segment(void *channel, uint64_t segment)
{
    return channel_ask_fd(*(int *)channel, ASK_SEGMENT, segment, NULL);
}

void segments_open_scanner(struct scanner *scanner, const char *path, int *channel)
{
    *scanner = (struct scanner)SCANNER_INIT;
    scanner->path = xstrdup(path);
    scanner->source = (struct segment_source){list_segments, open_segment, channel};
}

struct journal_position segments_resume(struct scanner *scanner,
                                        const struct journal_position *stored)
{
    AUTO_FREE uint64_t *segments = NULL;
    struct journal_position found = {0};
    uint64_t segment = 0;
    size_t count;
    int r;

    scanner_restart(scanner, 0);
    list_segments(scanner->source.context, &segments, &count);
    if (!count || stored->block <= segments[0])
        return *stored;
    for (size_t i = 0; i < count && segments[i] < stored->block; i++)
        segment = segments[i];
    scanner_restart(scanner, segment);
    while ((r = scanner_next(scanner, NULL)) > 0 || r == -EBADMSG) {
        if (r > 0 && !found.offset)
            found = scanner->at;
        if (r > 0 && scanner->next.block >= stored->block)
            break;
    }
    if (scanner->thinned_until >= stored->block) {
        found = *stored;
        found.segment = segment;
        found.offset = 0;
        scanner_seek(scanner, &found);
    } else if (r > 0 && memcmp(scanner->next.previous, stored->previous, HASH_SIZE) == 0) {
        found = scanner->next;
    } else {
        scanner_restart(scanner, segment);
    }
    return found;
}
