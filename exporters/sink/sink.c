#include "exporters/sink/sink.h"

#include "base/mem.h"
#include "exporters/format/encoder.h"
#include "exporters/format/ocsf.h"
#include "exporters/sink/proxy.h"

enum {
    STOP_GRACE_MS = 1000, /* for the worker to flush its file and report its last position */
};

struct sink {
    struct journal_subscriber subscriber;
    struct journal *journal;
    struct proxy *proxy;
    struct sink_queue *queue; /* the proxy owns it */
};

static const struct {
    const char *name;
    uint32_t class;
} class_names[] = {
    {"file", CLASS_FILE},       {"process", CLASS_PROCESS}, {"finding", CLASS_FINDING},
    {"network", CLASS_NETWORK}, {"dns", CLASS_DNS},         {"lifecycle", CLASS_LIFECYCLE},
    {"api", CLASS_API},         {"error", CLASS_ERROR},
};

int sink_parse_class(const char *name, uint32_t *types, struct error *error)
{
    AUTO_BUF struct buf known = {0};

    for (size_t i = 0; i < ARRAY_SIZE(class_names); i++) {
        AUTO_FREE char *number = xasprintf("%u", class_names[i].class);

        buf_printf(&known, "%s%s (%s)", i ? ", " : "", class_names[i].name, number);
        if (strcasecmp(name, class_names[i].name) != 0 && strcmp(name, number) != 0)
            continue;
        for (enum event_type type = EVENT_NONE + 1; type < EVENT_TYPE_COUNT; type++)
            *types |= (uint32_t)(ocsf_class(type) == class_names[i].class) << type;
        return 0;
    }
    return error_set(error, EINVAL, "there is no class '%s'; there are %s", name,
                     buf_string(&known));
}

static void on_written(struct journal_subscriber *subscriber, const struct journal_position *at,
                       const struct journal_position *after)
{
    sink_queue_add_blocks(((struct sink *)subscriber)->queue, at, after);
}

static void on_unstored(struct journal_subscriber *subscriber, const struct event *event,
                        const struct journal_position *end)
{
    if (!subscriber->session || session_within(event->session, subscriber->session))
        sink_queue_add_unstored(((struct sink *)subscriber)->queue, event, end);
}

int sink_start(struct journal *journal, const struct sink_options *options, struct sink **out,
               struct error *error)
{
    const struct journal_view view = journal_view(journal);
    const struct encoder *encoder;
    struct proxy *proxy;
    int r;

    if ((r = encoder_find(options->format, &encoder, error)) < 0 ||
        (r = proxy_start(&view, options, &proxy, error)) < 0)
        return r;
    *out = xcalloc(1, sizeof(**out));
    **out = (struct sink){
        .subscriber = {.session = options->session, .written = on_written, .unstored = on_unstored},
        .journal = journal,
        .proxy = proxy,
        .queue = proxy_queue(proxy),
    };
    journal_subscribe(journal, &(*out)->subscriber);
    return 0;
}

void sink_status(struct sink *sink, struct sink_status *out)
{
    /* What retention took of the whole journal says nothing about one session. */
    sink_queue_status(sink->queue, sink->subscriber.session ? NULL : sink->journal, out);
}

void sink_reopen(struct sink *sink)
{
    sink_queue_reopen(sink->queue);
}

int sink_restore_cursor(struct sink *sink, const char *name, struct error *error)
{
    return cursor_restore(proxy_cursor(sink->proxy), name, error);
}

void sink_stop(struct sink *sink, unsigned wait_ms)
{
    if (!sink)
        return;
    journal_unsubscribe(sink->journal, &sink->subscriber);
    sink_queue_wait_until_empty(sink->queue, wait_ms);
    proxy_stop(sink->proxy, wait_ms ? STOP_GRACE_MS : 0);
    free(sink);
}
