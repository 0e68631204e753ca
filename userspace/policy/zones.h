/* What is known about DNS zones: the Public Suffix List, and the lists in rules/dns. */
#pragma once

#include "policy/policy.h"

/* The image for PK_ZONES_SLOT. Policies must be compiled with the same seed. */
int zones_compile(const uint64_t seed[2], struct image *out);

/* Whether strangers can get names below `zone`, a lower-case name with no final dot. */
bool zones_open_to_anyone(const char *zone);
