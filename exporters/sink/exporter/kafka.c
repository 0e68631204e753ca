/*
 * One batch is in flight at a time, which bounds librdkafka's queue. After any failed message the
 * producer is made anew, and resumes from that message.
 */
#include "exporters/sink/exporter/kafka.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/mem.h"
#include "event/names.h"
#include "exporters/sink/exporter/channel.h"
#include "exporters/sink/exporter/kafka_config.h"

#define PATIENCE (2 * NS_PER_SECOND)
#define SCRAM_FIXED_VERSION 0x02060100

struct kafka {
    struct transport transport;
    int channel;
    const struct kafka_options *options;
    rd_kafka_conf_t *conf;
    rd_kafka_t *producer; /* or null */
    int *tls_files;       /* the copies that the producer's configuration names */
    size_t tls_file_count;

    bool *acknowledged; /* by line; null between batches */
    size_t sent;
    bool singly; /* to find the one message that the broker calls too large */
    rd_kafka_resp_err_t failure;
    char last_error[512];
};

// clang-format off
#define COMMON_DEFAULTS \
    "acks", "all", \
    "message.timeout.ms", "0", \
    "compression.type", "zstd", \
    "partitioner", "murmur2_random", \
    "linger.ms", "5", \
    "reconnect.backoff.max.ms", "2000", \
    "socket.keepalive.enable", "true"

static const char *const idempotent[] = {
    "enable.idempotence", "true",
    "enable.gapless.guarantee", "true", /* or later messages would pass a failed one */
    "max.in.flight", "5",               /* the most that idempotence allows */
    COMMON_DEFAULTS, NULL,
};

/* Without idempotence, a retry keeps its place only if no other request is in flight. */
static const char *const one_at_a_time[] = {"max.in.flight", "1", COMMON_DEFAULTS, NULL};
// clang-format on

static const char *setting(const rd_kafka_conf_t *conf, const char *name, char out[static 32])
{
    size_t size = 32;

    return rd_kafka_conf_get(conf, name, out, &size) == RD_KAFKA_CONF_OK ? out : "";
}

static bool suits_idempotence(const rd_kafka_conf_t *conf)
{
    char value[32];

    return strcmp(setting(conf, "enable.idempotence", value), "true") == 0 &&
           strcmp(setting(conf, "request.required.acks", value), "-1") == 0 &&
           strcmp(setting(conf, "message.send.max.retries", value), "0") != 0 &&
           strtol(setting(conf, "max.in.flight.requests.per.connection", value), NULL, 10) <= 5;
}

/* If the properties rule idempotence out, librdkafka would refuse the usual defaults. */
static int configure(const struct kafka_options *options, rd_kafka_conf_t **out,
                     struct error *error)
{
    int r = kafka_configure(options, idempotent, out, error);

    if (r < 0 || suits_idempotence(*out))
        return r;
    rd_kafka_conf_destroy(take_ptr(*out));
    return kafka_configure(options, one_at_a_time, out, error);
}

static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque)
{
    struct kafka *kafka = opaque;

    (void)producer;
    if (!message->err)
        kafka->acknowledged[(uintptr_t)message->_private] = true;
    else if (!kafka->failure || message->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
        kafka->failure = message->err;
}

static void on_log(const rd_kafka_t *producer, int level, const char *facility, const char *text)
{
    struct kafka *kafka = rd_kafka_opaque(producer);

    (void)level;
    (void)facility;
    snprintf(kafka->last_error, sizeof(kafka->last_error), "%s", text);
}

static void on_error(rd_kafka_t *producer, int code, const char *reason, void *opaque)
{
    const struct kafka *kafka = opaque;

    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || !kafka->last_error[0])
        on_log(producer, 0, NULL, reason);
}

static void disconnect(struct kafka *kafka)
{
    if (kafka->producer) {
        rd_kafka_purge(kafka->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(kafka->producer, 0);
        rd_kafka_destroy(take_ptr(kafka->producer));
    }
    free(take_ptr(kafka->acknowledged));
    while (kafka->tls_file_count)
        close(kafka->tls_files[--kafka->tls_file_count]);
    free(take_ptr(kafka->tls_files));
}

/*
 * The exporter may not open a private key, so each path is replaced by that of a copy from the
 * collector. Every new producer gets new copies, and so finds a certificate that was renewed.
 */
static int borrow_tls_files(struct kafka *kafka, rd_kafka_conf_t *conf, struct error *error)
{
    char value[32];

    if (!strstr(setting(conf, "security.protocol", value), "ssl"))
        return 0;
    for (size_t i = 0; i < kafka->options->property_count; i++) {
        const struct kafka_property *property = &kafka->options->properties[i];
        int fd;

        if (!kafka_property_is_location(property))
            continue;
        if ((fd = channel_ask_fd(kafka->channel, ASK_KAFKA_FILE, i, error)) < 0)
            return fd;
        *ARRAY_PUSH(kafka->tls_files, kafka->tls_file_count) = fd;
        snprintf(value, sizeof(value), "/proc/self/fd/%d", fd);
        rd_kafka_conf_set(conf, property->name, value, NULL, 0);
    }
    return 0;
}

/*
 * librdkafka would log in to Kerberos by running kinit, which the exporter may not do. The Kerberos
 * library can instead get and renew tickets itself, from a keytab that the environment names. That
 * is this descriptor, for the whole process. It is /dev/null until a sink has a keytab.
 */
static int keytab_slot = -1;

int kafka_prepare_kerberos(struct error *error)
{
    AUTO_FREE char *name = NULL;

    keytab_slot = open("/dev/null", O_RDONLY | O_CLOEXEC);
    name = xasprintf("FILE:/proc/self/fd/%d", keytab_slot);
    if (keytab_slot < 0 || setenv("KRB5_CLIENT_KTNAME", name, false) < 0 ||
        setenv("KRB5CCNAME", "MEMORY:picket", false) < 0)
        return error_errno(error, errno, "cannot prepare for Kerberos");
    return 0;
}

/* The keytab may be written or replaced later, so a sink that waits asks for it again. */
static int load_keytab(const struct kafka *kafka, struct error *error)
{
    AUTO_CLOSE int fd = -1;
    char value[32];

    if (!starts_with(setting(kafka->conf, "security.protocol", value), "sasl") ||
        strcmp(setting(kafka->conf, "sasl.mechanisms", value), "GSSAPI") != 0 ||
        !kafka_property_value(kafka->options, KAFKA_KEYTAB))
        return 0;
    if ((fd = channel_ask_fd(kafka->channel, ASK_KAFKA_KEYTAB, 0, error)) < 0)
        return fd;
    if (dup3(fd, keytab_slot, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot use the keytab");
    return 0;
}

static int connect_producer(struct kafka *kafka, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_p) rd_kafka_conf_t *conf = rd_kafka_conf_dup(kafka->conf);
    int r;

    /* This keeps librdkafka from running kinit. It fails in a build without SASL. */
    rd_kafka_conf_set(conf, "sasl.kerberos.min.time.before.relogin", "0", NULL, 0);
    load_keytab(kafka, NULL);
    r = borrow_tls_files(kafka, conf, error)
            ?: kafka_connect(RD_KAFKA_PRODUCER, take_ptr(conf), &kafka->producer, error);
    if (r < 0)
        disconnect(kafka);
    return r;
}

static void send_lines(struct kafka *kafka, const struct batch *batch)
{
    size_t limit = kafka->singly ? batch->done + 1 : batch->count;

    for (; !kafka->failure && kafka->sent < limit; kafka->sent++) {
        size_t start = batch_offset(batch, kafka->sent);
        char key[SESSION_ID_SIZE];
        rd_kafka_resp_err_t code;

        session_id_format(batch->lines[kafka->sent].session, key);
        code = rd_kafka_producev(
            kafka->producer, RD_KAFKA_V_TOPIC(kafka->options->topic),
            RD_KAFKA_V_KEY(key, strlen(key)),
            RD_KAFKA_V_VALUE(batch->text.data + start, batch->lines[kafka->sent].end - start - 1),
            RD_KAFKA_V_OPAQUE((void *)(uintptr_t)kafka->sent), RD_KAFKA_V_END);
        if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && kafka->sent > batch->done)
            return;
        kafka->failure = code;
    }
}

static int explain(const struct kafka *kafka, int code, struct error *error)
{
    bool old_scram = strstr(kafka->last_error, "SCRAM") && rd_kafka_version() < SCRAM_FIXED_VERSION;

    return error_set(error, code, "Kafka topic %s: %s%s", kafka->options->topic,
                     kafka->last_error[0] ? kafka->last_error : "no answer yet",
                     old_scram ? "; Kafka 4 refuses SCRAM from librdkafka before 2.6.1" : "");
}

static int fail(struct kafka *kafka, struct error *error)
{
    char fatal[sizeof(kafka->last_error)] = "";
    bool large, alone = kafka->singly;

    rd_kafka_fatal_error(kafka->producer, fatal, sizeof(fatal));
    /* A fatal error purges the queue, and the report that names the cause may come after that. */
    disconnect(kafka);
    large = kafka->failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    kafka->singly |= large;
    snprintf(kafka->last_error, sizeof(kafka->last_error), "%s",
             fatal[0] && !large ? fatal : rd_kafka_err2str(kafka->failure));
    return explain(kafka, large && alone ? EMSGSIZE : EIO, error);
}

static int kafka_deliver(struct transport *transport, struct batch *batch, struct error *error)
{
    struct kafka *kafka = (struct kafka *)transport;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE;
    int r;

    if (!kafka->producer && (r = connect_producer(kafka, error)) < 0)
        return r;
    if (!kafka->acknowledged) {
        kafka->acknowledged = xcalloc(batch->count, sizeof(bool));
        kafka->sent = batch->done;
        kafka->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    }
    while (batch->done < batch->count) {
        send_lines(kafka, batch);
        rd_kafka_poll(kafka->producer, 100);
        /* Reports from different partitions come out of order. */
        for (; batch->done < batch->count && kafka->acknowledged[batch->done]; batch->done++) {
            deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE;
            kafka->last_error[0] = '\0';
        }
        if (batch->done == batch->count)
            break;
        if (kafka->failure || rd_kafka_fatal_error(kafka->producer, NULL, 0))
            return fail(kafka, error);
        /* The messages stay in flight. Returning only lets the status say why they wait. */
        if (channel_is_closed(kafka->channel) || clock_ns(CLOCK_MONOTONIC) > deadline)
            return load_keytab(kafka, error) ?: explain(kafka, ETIMEDOUT, error);
    }
    free(take_ptr(kafka->acknowledged));
    kafka->singly = false;
    return 0;
}

/* Errors and log lines pile up in memory unless they are polled, also while there are no events. */
static void kafka_idle(struct transport *transport)
{
    const struct kafka *kafka = (const struct kafka *)transport;

    if (kafka->producer)
        rd_kafka_poll(kafka->producer, 0);
}

static void kafka_close(struct transport *transport)
{
    struct kafka *kafka = (struct kafka *)transport;

    disconnect(kafka);
    rd_kafka_conf_destroy_p(&kafka->conf);
    free(kafka);
}

int kafka_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                         struct error *error)
{
    struct kafka *kafka = xcalloc(1, sizeof(*kafka));
    int r = configure(&setup->options.kafka, &kafka->conf, error);

    kafka->channel = channel;
    kafka->options = &setup->options.kafka;
    kafka->transport = (struct transport){
        .batch_bytes = 4 << 20, .deliver = kafka_deliver, .idle = kafka_idle, .close = kafka_close};
    if (r == 0) {
        rd_kafka_conf_set_opaque(kafka->conf, kafka);
        rd_kafka_conf_set_dr_msg_cb(kafka->conf, on_delivery);
        rd_kafka_conf_set_error_cb(kafka->conf, on_error);
        rd_kafka_conf_set_log_cb(kafka->conf, on_log);
        r = connect_producer(kafka, error);
    }
    if (r < 0) {
        kafka_close(&kafka->transport);
        return r;
    }
    *out = &kafka->transport;
    return 0;
}
