/* The configuration's `watches` list. */
#pragma once

#include "daemon/config/config.h"

int config_read_watches(struct config *config, const struct doc_node *list, struct error *error);
/* Reads the watch's policy. */
int config_load_watch(const struct config_watch *watch, struct policy **out, struct error *error);
/* Fails unless the policy of every watch loads. */
int config_check_watches(const struct config *config, struct error *error);
