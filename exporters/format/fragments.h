/* Until exporters/sink stops using it. */
#pragma once

#include "event/event.h"

struct fragments;
#define fragments_new() NULL
static inline void fragments_free_p(struct fragments **known)
{
    (void)known;
}
