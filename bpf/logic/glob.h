/* Matches one name against one component of a cgroup pattern, in which `*` matches any bytes. */
#pragma once

#include "logic/portable.h"

/* Enough for the longest pattern to be tried at each byte of the longest name. */
#define PK_GLOB_STEPS_MAX (1 << 17)

/* The addresses are scalars, so that the verifier has no pointers to track. */
struct pk_glob {
    __u64 pattern, name;
    __u64 after_star, star_end; /* where to resume if the last `*` must match one more byte */
    __u64 end;
};

PK_INLINE char pk_byte_at(__u64 address)
{
    char byte;

    pk_copy(&byte, (const void *)address, 1);
    return byte;
}

PK_STEP pk_glob_step(__u64 turn, void *context)
{
    struct pk_glob *glob = context;
    char wanted = pk_byte_at(glob->pattern), found = pk_byte_at(glob->name);
    bool ended = !wanted || wanted == '/';

    (void)turn;
    if (wanted == '*') {
        glob->after_star = ++glob->pattern;
        glob->star_end = glob->name;
    } else if (!found) {
        glob->end = ended ? glob->pattern : 0;
        return 1;
    } else if (!ended && wanted == found) {
        glob->pattern++;
        glob->name++;
    } else if (glob->after_star) {
        glob->pattern = glob->after_star;
        glob->name = ++glob->star_end;
    } else {
        return 1;
    }
    return 0;
}

/* Returns the address of the slash or NUL that ends the component, or 0 if the name differs. */
PK_FUNCTION __u64 pk_glob(__u64 pattern, __u64 name)
{
    struct pk_glob glob = {.pattern = pattern, .name = name};

    pk_loop(PK_GLOB_STEPS_MAX, pk_glob_step, &glob);
    return glob.end;
}
