/* rules/findings/joined.yaml, which is built into the program. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum catalog_kind {
    CATALOG_EXPOSURE,
    CATALOG_SEARCH,
    CATALOG_DELETION,
    CATALOG_WORKSPACE_DELETION,
    CATALOG_MEMORY,
    CATALOG_FALLBACK,
    CATALOG_BOUND,
    CATALOG_TASKS,
    CATALOG_COUNT,
};

/* What events and findings say of a rule. */
struct rule_facts {
    struct text id, title, attacks;
    uint8_t severity;
    bool alerts; /* its action is alert or deny */
};

struct catalog_entry {
    struct rule_facts facts;
    uint64_t count, window; /* the window is in nanoseconds */
    struct text rules, after, folders, paths, programs;
};

const struct catalog_entry *catalog(enum catalog_kind kind);
