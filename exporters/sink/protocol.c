#include "exporters/sink/protocol.h"

#include "base/mem.h"

static void pack_kafka(struct buf *out, const struct kafka_options *kafka)
{
    pack_string(out, kafka->brokers);
    pack_string(out, kafka->topic);
    pack_number(out, kafka->property_count);
    for (size_t i = 0; i < kafka->property_count; i++) {
        pack_string(out, kafka->properties[i].name);
        pack_string(out, kafka->properties[i].value);
        pack_string(out, kafka->properties[i].file);
    }
}

static void unpack_kafka(struct unpacker *in, struct kafka_options *kafka)
{
    struct kafka_property *properties;

    kafka->brokers = unpack_string(in);
    kafka->topic = unpack_string(in);
    kafka->property_count = unpack_count(in, SIZE_MAX);
    kafka->properties = properties = xcalloc(kafka->property_count, sizeof(*properties));
    for (size_t i = 0; i < kafka->property_count; i++) {
        properties[i].name = unpack_string(in);
        properties[i].value = unpack_string(in);
        properties[i].file = unpack_string(in);
    }
}

static void pack_options(struct buf *out, const struct sink_options *options)
{
    pack_number(out, options->kind);
    pack_string(out, options->format);
    pack_number(out, options->severity);
    pack_number(out, options->types);
    pack_number(out, options->session);
    pack_string(out, options->file.path);
    pack_number(out, options->file.rotate_bytes);
    pack_number(out, options->file.keep);
    pack_number(out, options->file.compress);
    pack_kafka(out, &options->kafka);
}

static void unpack_options(struct unpacker *in, struct sink_options *options)
{
    options->kind = (enum sink_kind)unpack_number(in, SINK_KIND_COUNT - 1);
    options->format = unpack_string(in);
    options->severity = (uint8_t)unpack_number(in, UINT8_MAX);
    options->types = (uint32_t)unpack_number(in, UINT32_MAX);
    options->session = unpack_number(in, UINT64_MAX);
    options->file.path = unpack_string(in);
    options->file.rotate_bytes = unpack_number(in, UINT64_MAX);
    options->file.keep = (unsigned)unpack_number(in, UINT32_MAX);
    options->file.compress = unpack_number(in, 1);
    unpack_kafka(in, &options->kafka);
}

void sink_setup_pack(struct buf *out, const struct sink_setup *setup)
{
    const struct event_session *host = &setup->host;

    pack_options(out, &setup->options);
    pack_string(out, setup->journal_path);
    pack_number(out, host->uid);
    pack_bytes(out, host->boot_id.data, host->boot_id.size);
    pack_bytes(out, host->hostname.data, host->hostname.size);
    pack_bytes(out, host->machine_id.data, host->machine_id.size);
    pack_bytes(out, &setup->progress, sizeof(setup->progress));
    pack_number(out, setup->mid_line);
}

bool sink_setup_unpack(struct text packed, struct sink_setup *out)
{
    struct unpacker in = {.rest = packed};

    *out = (struct sink_setup){.options.descriptor.fd = -1, .host.host = true};
    unpack_options(&in, &out->options);
    out->journal_path = unpack_string(&in);
    out->host.uid = (uint32_t)unpack_number(&in, UINT32_MAX);
    out->host.boot_id = unpack_bytes(&in);
    out->host.hostname = unpack_bytes(&in);
    out->host.machine_id = unpack_bytes(&in);
    unpack_into(&in, &out->progress, sizeof(out->progress));
    out->mid_line = unpack_number(&in, 1);
    return unpack_done(&in);
}

void sink_setup_free(struct sink_setup *setup)
{
    free((void *)take_ptr(setup->options.kafka.properties));
}

const char *kafka_property_value(const struct kafka_options *options, const char *name)
{
    for (size_t i = options->property_count; i > 0; i--) {
        if (strcmp(options->properties[i - 1].name, name) == 0)
            return options->properties[i - 1].value;
    }
    return NULL;
}

bool kafka_property_is_location(const struct kafka_property *property)
{
    static const char *const names[] = {"ssl.ca.location", "ssl.certificate.location",
                                        "ssl.crl.location", "ssl.key.location",
                                        "ssl.keystore.location"};

    /* With `probe`, librdkafka searches the system's certificate stores, which anyone may read. */
    if (!property->value || !*property->value || strcmp(property->value, "probe") == 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(property->name, names[i]) == 0)
            return true;
    }
    return false;
}
