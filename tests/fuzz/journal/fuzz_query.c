/* A stranger's query, answered from a journal of two users: no part of the other's may come out. */
#include <sys/mman.h>

#include "base/io.h"
#include "journal/encode.h"
#include "journal/query.h"

enum {
    ASKER = 1000,
    OWN_SESSION = 1,
};

static const char *journal_path(void)
{
    static const struct event_session sessions[] = {
        {.id = OWN_SESSION, .uid = ASKER},
        {.id = 2, .uid = ASKER + 1},
        {.id = 3, .uid = ASKER, .host = true},
    };
    static char *path;
    CLEANUP(block_builder_free) struct block_builder builder = {0};
    const struct journal_position start = {0};
    struct segment_header header;
    AUTO_BUF struct buf file = {0};
    int fd;

    if (path)
        return path;
    header = segment_header_at((const uint8_t[JOURNAL_ID_SIZE]){0}, &start, 0, 0);
    buf_append(&file, &header, sizeof(header));
    for (size_t i = 0; i < ARRAY_SIZE(sessions); i++)
        block_builder_add(&builder, &(struct event){.type = EVENT_START,
                                                    .session = &sessions[i],
                                                    .sequence = 1,
                                                    .time = 100});
    fd = memfd_create("journal", 0);
    if (block_builder_finish(&builder, &start, &file) < 0 ||
        write_all(fd, file.data, file.size) < 0)
        abort();
    return path = xasprintf("/proc/self/fd/%d", fd);
}

static void check_answer(int fd)
{
    struct query_frame frame;
    uint64_t session;

    for (off_t at = 0; pread(fd, &frame, sizeof(frame), at) == sizeof(frame); at += frame.size) {
        at += sizeof(frame);
        if (frame.kind == FRAME_DAMAGE || frame.kind == FRAME_FAILURE)
            abort();
        /* Both start with a session's id. */
        if ((frame.kind == FRAME_PART || frame.kind == FRAME_SESSION) &&
            (pread(fd, &session, sizeof(session), at) != sizeof(session) || session > OWN_SESSION))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    AUTO_CLOSE int fd = -1;
    struct journal_query query;
    struct error error;

    if (journal_query_parse((struct text){(const char *)data, size}, &query, &error) < 0)
        return 0;
    query.flags &= ~(uint32_t)QUERY_FOLLOW;
    fd = memfd_create("answer", 0);
    if (scanner_open(&scanner, journal_path(), &error) < 0 ||
        journal_query_answer(&scanner, &query, ASKER, fd, 0) < 0)
        abort();
    check_answer(fd);
    return 0;
}
