/* The findings that no policy defines, from the built-in file rules/findings/joined.yaml. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* As OCSF numbers them. */
enum rule_severity {
    RULE_INFORMATIONAL = 1,
    RULE_LOW,
    RULE_MEDIUM,
};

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

/* The parts of a rule that events and findings show. */
struct rule_info {
    struct text id, title, attacks;
    uint8_t severity;
    bool alerts; /* its action is alert or deny */
};

struct catalog_entry {
    struct rule_info info;
    uint64_t count, window; /* the window is in nanoseconds */
    struct text rules, after, folders, paths, programs;
};

const struct catalog_entry *catalog(enum catalog_kind kind);
