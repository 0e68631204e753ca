#include "daemon/config/sinks.h"

#include "base/mem.h"
#include "event/names.h"
#include "exporters/format/encoder.h"

enum {
    NAME_BYTES_MAX = 64,
    FLAG_SINKS = 2, /* --log and --kafka */
};

static int read_filter(const struct doc_node *map, struct sink_options *sink, struct error *error)
{
    const struct doc_node *classes = doc_get(map, "classes");
    const char *word = NULL;
    int severity;

    if (doc_string(doc_get(map, "severity"), "severity", &word, error) < 0)
        return -EINVAL;
    severity = word ? word_number(WORDS_SEVERITY, text_of(word)) : 0;
    if (severity < 0) {
        AUTO_BUF struct buf words = {0};

        words_list(&words, WORDS_SEVERITY);
        return doc_error(error, doc_get(map, "severity"), "severity is one of %s, not '%s'",
                         buf_string(&words), word);
    }
    sink->severity = (uint8_t)severity;
    if (classes && !doc_length(classes))
        return doc_error(error, classes, "classes is empty; leave it out to take every class");
    for (size_t i = 0; classes && i < doc_length(classes); i++) {
        struct error cause;

        if (doc_string(doc_at(classes, i), "a class", &word, error) < 0)
            return -EINVAL;
        if (sink_parse_class(word, &sink->types, &cause) < 0)
            return doc_error(error, doc_at(classes, i), "%s", cause.message);
    }
    return 0;
}

static int read_format(const struct doc_node *node, struct sink_options *sink, struct error *error)
{
    const struct encoder *encoder;
    struct error cause;

    if (doc_string(node, "format", &sink->format, error) < 0)
        return -EINVAL;
    if (encoder_find(sink->format, &encoder, &cause) < 0)
        return doc_error(error, node, "%s", cause.message);
    return 0;
}

static int read_properties(struct config *config, const struct doc_node *map,
                           struct kafka_options *kafka, struct error *error)
{
    const struct doc_node *plain = doc_get(map, "properties");
    const struct doc_node *secret = doc_get(map, "secret_files");
    size_t plain_count = plain ? plain->count : 0;
    struct kafka_property *properties;

    if (doc_check_map(plain, "properties", NULL, error) < 0 ||
        doc_check_map(secret, "secret_files", NULL, error) < 0)
        return -EINVAL;
    kafka->property_count = plain_count + (secret ? secret->count : 0);
    kafka->properties = properties =
        config_own(config, xcalloc(kafka->property_count, sizeof(*properties)));
    for (size_t i = 0; i < plain_count; i++) {
        properties[i].name = plain->items[i].key->text;
        if (doc_string(plain->items[i].value, properties[i].name, &properties[i].value, error) < 0)
            return -EINVAL;
    }
    for (size_t i = 0; secret && i < secret->count; i++) {
        struct kafka_property *property = &properties[plain_count + i];

        property->name = secret->items[i].key->text;
        if (config_path(config, secret, property->name, &property->file, error) < 0)
            return -EINVAL;
    }
    return 0;
}

static int read_kafka(struct config *config, const struct doc_node *map, struct sink_options *sink,
                      struct error *error)
{
    static const char *const keys[] = {"name",  "kafka",      "format",       "severity", "classes",
                                       "topic", "properties", "secret_files", NULL};
    const struct doc_node *list = doc_get(map, "kafka");
    AUTO_BUF struct buf brokers = {0};

    if (doc_check_map(map, "a Kafka sink", keys, error) < 0 ||
        doc_string(doc_get(map, "topic"), "topic", &sink->kafka.topic, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < doc_length(list); i++) {
        const char *broker = NULL;

        if (doc_string(doc_at(list, i), "a broker", &broker, error) < 0)
            return -EINVAL;
        buf_printf(&brokers, "%s%s", i ? "," : "", broker);
    }
    if (!brokers.size || !sink->kafka.topic)
        return doc_error(error, map, "a Kafka sink needs its brokers and a topic");
    sink->kind = SINK_KAFKA;
    sink->name = "kafka";
    sink->kafka.brokers = config_own(config, xstrdup(buf_string(&brokers)));
    return read_properties(config, map, &sink->kafka, error);
}

static int read_file_sink(struct config *config, const struct doc_node *map,
                          struct sink_options *sink, struct error *error)
{
    static const char *const keys[] = {"name",        "file", "format",   "severity", "classes",
                                       "rotate_size", "keep", "compress", NULL};
    const char *path = NULL;
    uint64_t keep = 0;

    if (doc_check_map(map, "a file sink", keys, error) < 0 ||
        doc_string(doc_get(map, "file"), "file", &path, error) < 0 ||
        config_size(map, "rotate_size", 4096, &sink->file.rotate_bytes, error) < 0 ||
        doc_number(doc_get(map, "keep"), "keep", 1, 1000, &keep, error) < 0 ||
        doc_bool(doc_get(map, "compress"), "compress", &sink->file.compress, error) < 0)
        return -EINVAL;
    if (!path)
        return doc_error(error, map, "a sink needs 'file' or 'kafka'");
    sink->name = "log";
    sink->file.keep = (unsigned)keep;
    sink->kind = config_is_stdout(path) ? SINK_STDOUT : SINK_FILE;
    if (sink->kind == SINK_FILE)
        return config_path(config, map, "file", &sink->file.path, error);
    if (sink->file.rotate_bytes || keep || sink->file.compress)
        return doc_error(error, map, "standard output cannot be rotated or compressed");
    return 0;
}

static int check_name(const struct config *config, const struct doc_node *map,
                      const struct sink_options *sink, struct error *error)
{
    const char *name = sink->name;

    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")] ||
        strlen(name) > NAME_BYTES_MAX || starts_with(name, RUN_CURSOR_PREFIX))
        return doc_error(error, doc_get(map, "name") ?: map,
                         "a sink's name has up to %d letters, digits, '-' and '_', and does not "
                         "start with '" RUN_CURSOR_PREFIX "'",
                         NAME_BYTES_MAX);
    for (const struct sink_options *other = config->sinks; other < sink; other++) {
        if (strcmp(other->name, name) == 0)
            return doc_error(error, map, "two sinks are called '%s'; give each its own name", name);
        if (sink->file.path && other->file.path && strcmp(sink->file.path, other->file.path) == 0)
            return doc_error(error, map, "two sinks write to %s", sink->file.path);
    }
    return 0;
}

int config_read_sinks(struct config *config, const struct doc_node *list, struct error *error)
{
    if (list && doc_length(list) > SINKS_MAX - FLAG_SINKS)
        return doc_error(error, list, "there may be at most %d sinks", SINKS_MAX - FLAG_SINKS);
    for (size_t i = 0; list && i < doc_length(list); i++) {
        const struct doc_node *map = doc_at(list, i);
        struct sink_options *sink = &config->sinks[config->sink_count++];

        if (doc_check_map(map, "a sink", NULL, error) < 0 ||
            (doc_get(map, "kafka") ? read_kafka : read_file_sink)(config, map, sink, error) < 0 ||
            doc_string(doc_get(map, "name"), "name", &sink->name, error) < 0 ||
            read_format(doc_get(map, "format"), sink, error) < 0 ||
            read_filter(map, sink, error) < 0 || check_name(config, map, sink, error) < 0)
            return -EINVAL;
    }
    return 0;
}
