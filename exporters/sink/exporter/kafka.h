/* Sends each line to a Kafka topic, as one message. */
#pragma once

#include "exporters/sink/exporter/transport.h"

int kafka_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                         struct error *error);
