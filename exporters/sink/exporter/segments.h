/* Reads the journal through descriptors that the collector hands over. */
#pragma once

#include "journal/scanner.h"

/* `path` is for messages, and `channel` must outlast the scanner. */
void segments_open_scanner(struct scanner *scanner, const char *path, int *channel);
/*
 * Puts the scanner at a stored position, and returns that position as the journal has it now. If a
 * power cut has taken the journal back behind it, both go back to the start of that segment, since
 * sending events twice is better than never.
 */
struct journal_position segments_resume(struct scanner *scanner,
                                        const struct journal_position *stored);
