/* The configuration's `sinks` list. */
#pragma once

#include "daemon/config/config.h"

int config_read_sinks(struct config *config, const struct doc_node *list, struct error *error);
