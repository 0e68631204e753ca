/* Running sinks, and reading back what they wrote. */
#pragma once

#include "../scratch.h"
#include "base/io.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_decode.h"
#include "exporters/sink/exporter/exporter.h"
#include "exporters/sink/protocol.h"
#include "exporters/sink/supervisor.h"

/* A test program is its own exporter. The C library passes main()'s arguments to a constructor. */
__attribute__((constructor)) static void become_exporter(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], EXPORTER_COMMAND) == 0)
        _exit(exporter_main());
    atexit(exporter_stop);
}

/* The exporter is the child of another thread. Returns 0 if there is none. */
static inline pid_t exporter_pid(void)
{
    AUTO_CLOSEDIR DIR *threads = opendir("/proc/self/task");

    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        AUTO_FREE char *path = xasprintf("%s/children", entry->d_name);
        AUTO_BUF struct buf children = {0};

        if (read_file(dirfd(threads), path, 4096, &children) == 0 && children.size)
            return (pid_t)strtol(buf_string(&children), NULL, 10);
    }
    return 0;
}

struct received {
    uint64_t next[16]; /* by session: the last number, which must rise by one but for losses */
    uint64_t events, repeats, checkpoints, lost;
    char reason[32];
};

static inline void receive_line(struct received *got, struct text line)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    const struct event *event = &decoder.event;
    struct error error;

    assert_ok(ocsf_decode(&decoder, line, &error));
    if (event->type == EVENT_LOSS) {
        struct text reason = event_field_text(event, FIELD_GAP_REASON);

        got->lost += event->count;
        snprintf(got->reason, sizeof(got->reason), "%.*s", (int)reason.size, reason.data);
    } else if (event->type == EVENT_CHECKPOINT) {
        got->checkpoints++;
    } else if (event->sequence <= got->next[event->session->id]) {
        got->repeats++;
    } else {
        assert_true(got->lost || event->sequence == got->next[event->session->id] + 1);
        got->next[event->session->id] = event->sequence;
        got->events++;
    }
}

static inline void receive_text(struct received *got, const struct buf *text)
{
    for (size_t at = 0; at < text->size;) {
        const char *end = memchr(text->data + at, '\n', text->size - at);

        assert_non_null(end);
        receive_line(got, (struct text){text->data + at, (size_t)(end - text->data) - at});
        at = (size_t)(end - text->data) + 1;
    }
}

static inline struct received receive_file(struct received got, const char *path)
{
    AUTO_BUF struct buf text = slurp(path);

    receive_text(&got, &text);
    return got;
}

static inline struct sink *start(struct scratch *s, struct sink_options options)
{
    struct sink *sink = NULL;
    struct error error;

    assert_ok(sink_start(s->journal, &options, &sink, &error));
    return sink;
}

static inline struct sink_status status_of(struct sink *sink)
{
    struct sink_status status;

    sink_status(sink, &status);
    return status;
}

static inline void finish(struct sink *sink)
{
    WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
    sink_stop(sink, 60000);
}
