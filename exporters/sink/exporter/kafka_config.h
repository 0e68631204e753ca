/* Configures a librdkafka client, for the Kafka sink and for the reader of a topic. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "exporters/sink/sink.h"

DEFINE_CLEANUP(rd_kafka_conf_t *, rd_kafka_conf_destroy)

/* `defaults` has names and values in turn, and ends with a null. The properties override them. */
int kafka_configure(const struct kafka_options *options, const char *const *defaults,
                    rd_kafka_conf_t **out, struct error *error);
/* It takes `conf` over. rd_kafka_poll() calls the log callback, in the caller's thread. */
int kafka_connect(rd_kafka_type_t type, rd_kafka_conf_t *conf, rd_kafka_t **out,
                  struct error *error);
