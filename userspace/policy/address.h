/* Addresses, ranges, ports and host names, as a policy writes them. */
#pragma once

#include "policy/pattern.h"

/* These append what one scalar stands for, and charge each to the budget. */
int ranges_read(const struct policy_reader *reader, const struct doc_node *node,
                struct ranges *out);
/* A port, or FIRST-LAST, on every address. */
int ports_read(const struct policy_reader *reader, const struct doc_node *node, struct ranges *out);
int host_name_read(const struct policy_reader *reader, const struct doc_node *node, bool takes_port,
                   struct host_names *out);
/* One name, with a port or without, as on a command line. The caller frees out->name. */
int host_name_parse(const char *text, struct host_name *out, struct error *error);

/* Whether the text is meant as an address, and not as a name. */
bool looks_like_address(const char *text);
/*
 * IPv4 is matched as ::ffff:0:0/96, so a wide IPv6 range holds it too. Refuses such a range among
 * those from `first` on, unless the list asks for all of IPv4 as well.
 */
int ranges_check_families(const struct ranges *ranges, size_t first, struct error *error);

bool address_is_loopback(const union pk_address *address);
/* The kernel takes 0.0.0.0 and :: to mean loopback. */
union pk_address address_reached(const union pk_address *address);
void range_format(const struct range *range, struct buf *out);
/* One address, with a port or without, as on a command line. The error has no place. */
int endpoint_parse(const char *text, struct range *out, struct error *error);
