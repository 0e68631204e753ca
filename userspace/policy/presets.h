/* The presets of `picket allow`. Each names the shipped rules that block one common job. */
#pragma once

#define PRESET_RULES_MAX 5

struct preset {
    const char *name;
    const char *rules[PRESET_RULES_MAX + 1]; /* their ids, then null */
};

/* Ends with a null name. */
extern const struct preset presets[];

/* Takes any letter case. Null if there is none of that name. */
const struct preset *preset_find(const char *name);
