/* What is known about DNS zones: the Public Suffix List, and the lists in rules/dns. */
#pragma once

#include "base/text.h"
#include "policy/compile/compiled.h"

/* Builds the table for PK_ZONES_SLOT. Policies must be compiled with the same seed. */
int zones_compile(const uint64_t seed[2], struct compiled_policy *out);

/* Whether strangers can get names below `zone`, a lower-case name with no final dot. */
bool zones_open_to_anyone(const char *zone);

/* Returns the key that pk_dns_key() computes for the same name in a packet. */
uint64_t zones_name_key(const uint64_t seed[2], struct text name);
