#include "exporters/sink/exporter/kafka_config.h"

enum {
    TOPIC_MAX = 249,
};

static int set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error)
{
    char reason[512];

    if (rd_kafka_conf_set(conf, name, value, reason, sizeof(reason)) != RD_KAFKA_CONF_OK)
        return error_set(error, EINVAL, "Kafka property %s: %s", name, reason);
    return 0;
}

static int set_property(rd_kafka_conf_t *conf, const struct kafka_property *property,
                        struct error *error)
{
    /* librdkafka's reason may quote the value, so it is not passed on for a secret. */
    int r = set(conf, property->name, property->value ?: "", property->file ? NULL : error);

    if (r < 0 && property->file)
        return error_set(error, r, "Kafka property %s is unknown, or cannot take the value in %s",
                         property->name, property->file);
    return r;
}

static bool is_topic(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

    return size && size <= TOPIC_MAX && !name[size];
}

int kafka_configure(const struct kafka_options *options, const char *const *defaults,
                    rd_kafka_conf_t **out, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_p) rd_kafka_conf_t *conf = rd_kafka_conf_new();
    const char *const common[] = {"client.id", "picket", "log.queue",         "true",
                                  "log_level", "4",      "bootstrap.servers", options->brokers,
                                  NULL};
    int r = 0;

    if (!options->brokers || !options->topic)
        return error_set(error, EINVAL, "Kafka needs both brokers and a topic");
    if (!is_topic(options->topic))
        return error_set(
            error, EINVAL,
            "'%s' is not a Kafka topic: use up to %d letters, digits, '.', '_' and '-'",
            options->topic, TOPIC_MAX);
    for (const char *const *pair = common; r == 0 && *pair; pair += 2)
        r = set(conf, pair[0], pair[1], error);
    for (const char *const *pair = defaults; r == 0 && *pair; pair += 2)
        r = set(conf, pair[0], pair[1], error);
    for (size_t i = 0; r == 0 && i < options->property_count; i++)
        r = set_property(conf, &options->properties[i], error);
    if (r == 0)
        *out = take_ptr(conf);
    return r;
}

int kafka_connect(rd_kafka_type_t type, rd_kafka_conf_t *conf, rd_kafka_t **out,
                  struct error *error)
{
    char reason[512];

    if (!(*out = rd_kafka_new(type, conf, reason, sizeof(reason)))) {
        rd_kafka_conf_destroy(conf);
        return error_set(error, EINVAL, "cannot set Kafka up: %s", reason);
    }
    rd_kafka_set_log_queue(*out, NULL);
    return 0;
}
