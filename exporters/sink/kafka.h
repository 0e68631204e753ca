/* What the Kafka sink and the reader of a topic share. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "exporters/sink/sink.h"

DEFINE_CLEANUP(rd_kafka_conf_t *, rd_kafka_conf_destroy)

/* `defaults` holds names and values in turn, up to a null. The user's properties come after them.
 */
int kafka_configure(const struct kafka_options *options, const char *const *defaults,
                    rd_kafka_conf_t **out, struct error *error);
/* It takes `conf`. The log goes to its callback from rd_kafka_poll(), in the caller's thread. */
int kafka_connect(rd_kafka_type_t type, rd_kafka_conf_t *conf, rd_kafka_t **out,
                  struct error *error);
