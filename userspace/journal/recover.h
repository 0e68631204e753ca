/* Continues from what the previous writer left in the journal's folder. */
#pragma once

#include "journal/store.h"

/* Lists the segments, finds the end of the chain, and cuts off a torn tail. */
int store_recover(struct store *store, struct error *error);
