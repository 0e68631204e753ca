/* The presets of `picket allow`: for each common job, all the shipped rules that stand in its way.
 */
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
