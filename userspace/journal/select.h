/* Picks the parts of a block that a filter may want, by their entries alone. */
#pragma once

#include "journal/reader.h"
#include "journal/scanner.h"

bool filter_wants_part(const struct journal_filter *filter, const struct scanner *scanner,
                       uint32_t part);
/* Whether the part has its session's start, or the loss that stands for that. */
bool part_begins_session(struct scanner *scanner, uint32_t part);
