/* Sends each line to a Kafka topic, as one message. */
#pragma once

#include "exporters/sink/exporter/transport.h"

/* Sets the environment up. Call it before any thread starts. */
int kafka_prepare_kerberos(struct error *error);

int kafka_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                         struct error *error);
