#include "forensics/source/topic.h"

#include <inttypes.h>

#include "base/mem.h"
#include "exporters/sink/exporter/kafka_config.h"
#include "forensics/source/lines.h"

enum {
    TIMEOUT_MS = 10000,
    PROPERTIES_MAX = 1000,
};

struct partition {
    int64_t start, end; /* as the topic was opened, so that two passes see the same */
    bool started, finished;
};

struct topic {
    rd_kafka_t *consumer;
    rd_kafka_topic_t *handle;
    rd_kafka_queue_t *queue;
    rd_kafka_message_t *message;
    struct partition *partitions;
    int32_t partition_count, unfinished;
    bool follow;
    uint64_t done, total;
    char last_error[512];
};

static const char *const defaults[] = {
    // clang-format off
    "enable.partition.eof", "true",
    "enable.auto.commit", "false",
    "auto.offset.reset", "earliest",
    "queued.max.messages.kbytes", "32768",
    "fetch.max.bytes", "1048576",
    "fetch.wait.max.ms", "100",
    NULL,
    // clang-format on
};

struct properties {
    struct kafka_property *items;
    size_t count;
};

static void properties_free(struct properties *properties)
{
    for (size_t i = 0; i < properties->count; i++)
        free((void *)properties->items[i].name);
    free(properties->items);
}

static int read_properties(const char *path, struct properties *out, struct error *error)
{
    CLEANUP(lines_close_p) struct lines *lines = NULL;
    struct line line;
    int r = lines_open(path, 0, &lines, error);

    while (r >= 0 && (r = lines_next(lines, &line, error)) > 0) {
        const char *sign = memchr(line.text.data, '=', line.text.size);
        char *name, *value;

        if (line.text.data[0] == '#')
            continue;
        if (!sign || out->count == PROPERTIES_MAX)
            return error_set(error, EINVAL, "%s, line %" PRIu64 ": expected NAME=VALUE, up to %d",
                             path, line.number, PROPERTIES_MAX);
        name = xmemdup(line.text.data, line.text.size);
        value = name + (sign - line.text.data) + 1;
        name[strcspn(name, "= \t")] = '\0';
        *ARRAY_PUSH(out->items, out->count) =
            (struct kafka_property){.name = name, .value = value + strspn(value, " \t")};
    }
    return r;
}

static void on_log(const rd_kafka_t *consumer, int level, const char *facility, const char *text)
{
    struct topic *topic = rd_kafka_opaque(consumer);

    (void)level;
    if (strcmp(facility, "CONFWARN") != 0)
        snprintf(topic->last_error, sizeof(topic->last_error), "%s", text);
}

static void on_error(rd_kafka_t *consumer, int code, const char *reason, void *opaque)
{
    (void)opaque;
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        on_log(consumer, 0, "", reason);
}

static int fail(struct topic *topic, rd_kafka_resp_err_t code, struct error *error)
{
    rd_kafka_poll(topic->consumer, 0);
    return error_set(error, EIO, "cannot read the Kafka topic %s: %s%s%s",
                     rd_kafka_topic_name(topic->handle), rd_kafka_err2str(code),
                     topic->last_error[0] ? ": " : "", topic->last_error);
}

static int find_partitions(struct topic *topic, struct error *error)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(topic->consumer, 0, topic->handle, &metadata, TIMEOUT_MS);

    if (code)
        return fail(topic, code, error);
    code = metadata->topic_cnt ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    topic->partition_count = code ? 0 : metadata->topics[0].partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    topic->partitions = xcalloc((size_t)topic->partition_count + 1, sizeof(*topic->partitions));
    for (int32_t i = 0; !code && i < topic->partition_count; i++) {
        struct partition *partition = &topic->partitions[i];

        code = rd_kafka_query_watermark_offsets(topic->consumer, rd_kafka_topic_name(topic->handle),
                                                i, &partition->start, &partition->end, TIMEOUT_MS);
        topic->total += (uint64_t)(partition->end - partition->start);
    }
    return code ? fail(topic, code, error) : 0;
}

static void stop(struct topic *topic)
{
    if (topic->message)
        rd_kafka_message_destroy(take_ptr(topic->message));
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (topic->partitions[i].started)
            rd_kafka_consume_stop(topic->handle, i);
        topic->partitions[i].started = false;
    }
    if (topic->queue)
        rd_kafka_queue_destroy(take_ptr(topic->queue));
}

int topic_rewind(struct topic *topic, struct error *error)
{
    stop(topic);
    topic->queue = rd_kafka_queue_new(topic->consumer);
    topic->done = 0;
    topic->unfinished = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct partition *partition = &topic->partitions[i];

        partition->finished = partition->start >= partition->end;
        topic->unfinished += !partition->finished;
        if (partition->finished && !topic->follow)
            continue;
        if (rd_kafka_consume_start_queue(topic->handle, i, partition->start, topic->queue) < 0)
            return fail(topic, rd_kafka_last_error(), error);
        partition->started = true;
    }
    return 0;
}

void topic_close(struct topic *topic)
{
    if (!topic)
        return;
    stop(topic);
    if (topic->handle)
        rd_kafka_topic_destroy(topic->handle);
    if (topic->consumer)
        rd_kafka_destroy(topic->consumer);
    free(topic->partitions);
    free(topic);
}
DEFINE_CLEANUP(struct topic *, topic_close)

int topic_open(const char *brokers, const char *name, const char *config, bool follow,
               struct topic **out, struct error *error)
{
    CLEANUP(topic_close_p) struct topic *topic = xcalloc(1, sizeof(*topic));
    CLEANUP(properties_free) struct properties properties = {0};
    rd_kafka_conf_t *conf = NULL;
    int r = config ? read_properties(config, &properties, error) : 0;

    if (r == 0)
        r = kafka_configure(
            &(struct kafka_options){brokers, name, properties.items, properties.count}, defaults,
            &conf, error);
    if (r < 0)
        return r;
    topic->follow = follow;
    rd_kafka_conf_set_opaque(conf, topic);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    if ((r = kafka_connect(RD_KAFKA_CONSUMER, conf, &topic->consumer, error)) < 0)
        return r;
    if (!(topic->handle = rd_kafka_topic_new(topic->consumer, name, NULL)))
        return error_set(error, EINVAL, "cannot use the Kafka topic %s: %s", name,
                         rd_kafka_err2str(rd_kafka_last_error()));
    if ((r = find_partitions(topic, error)) < 0 || (r = topic_rewind(topic, error)) < 0)
        return r;
    *out = take_ptr(topic);
    return 0;
}

/* Notes the end of a partition. Returns whether to pass the message to the caller. */
static bool note_message(struct topic *topic, const rd_kafka_message_t *message)
{
    struct partition *partition;

    if (message->partition < 0 || message->partition >= topic->partition_count)
        return false;
    partition = &topic->partitions[message->partition];
    if (!partition->finished && (message->err || message->offset + 1 >= partition->end)) {
        partition->finished = true;
        topic->unfinished--;
    }
    return !message->err && message->len && (topic->follow || message->offset < partition->end);
}

int topic_next(struct topic *topic, struct topic_message *out, struct error *error)
{
    for (;;) {
        const rd_kafka_message_t *message;

        if (topic->message)
            rd_kafka_message_destroy(take_ptr(topic->message));
        if (!topic->unfinished && !topic->follow)
            return 0;
        message = topic->message =
            rd_kafka_consume_queue(topic->queue, topic->follow ? 100 : 3 * TIMEOUT_MS);
        if (!message && topic->follow) {
            rd_kafka_poll(topic->consumer, 0);
            return -EAGAIN;
        }
        if (!message)
            return fail(topic, RD_KAFKA_RESP_ERR__TIMED_OUT, error);
        if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return fail(topic, message->err, error);
        if (note_message(topic, message)) {
            *out = (struct topic_message){
                {message->payload, message->len}, message->partition, message->offset};
            topic->done++;
            return 1;
        }
    }
}

void topic_progress(const struct topic *topic, uint64_t *done, uint64_t *total)
{
    *done = topic->done;
    *total = topic->total;
}
