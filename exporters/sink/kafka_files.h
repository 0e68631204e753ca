/* Reads the files that a Kafka sink's properties name, which may be for root's eyes only. */
#pragma once

#include "exporters/sink/sink.h"

/* Sets `out`, for free(), to the value in the property's `file`, without its line ending. */
int kafka_read_secret(const struct kafka_property *property, char **out, struct error *error);

/* These return a memfd. Libraries take a path, and the exporter can open a memfd by its path. */

/* A folder of authorities becomes one file. */
int kafka_copy_tls_file(const struct kafka_property *property, struct error *error);
/* The copy has only the keys of the sink's principal. */
int kafka_copy_keytab(const struct kafka_options *options, struct error *error);
