#include "policy/compile/sample.h"

#include "base/mem.h"
#include "policy/compile/tree.h"
#include "policy/variables.h"

/* No pattern can hold a control character. */
#define FILLER "\1"

void sample_match(struct pk_match *match, const char *start, const char *pattern, bool inside)
{
    bool abstract = *pattern == '@';
    const char *at = pattern + (abstract ? 1 : pattern_start(pattern).size);
    struct component part;

    pk_match_start(match, pk_root_key(abstract ? PK_ROOT_ABSTRACT : PK_ROOT_PATH));
    match_path(match, start);
    while (pattern_next(&at, abstract, &part)) {
        if (part.kind == COMPONENT_DEEP) {
            match_path(match, inside || *at ? FILLER "/" FILLER : "");
            continue;
        }
        if (part.kind == COMPONENT_WILDCARD && part.size < PK_NAME_MAX) {
            memmove(&part.bytes[part.prefix + 1], &part.bytes[part.prefix],
                    part.size - part.prefix);
            part.bytes[part.prefix] = *FILLER;
            part.size++;
        }
        match_name(match, (struct text){part.bytes, part.size});
    }
}

static bool has_too_many_guards(struct pk_match *match)
{
    pk_set_clear(&match->guards);
    pk_match_collect(match);
    return match->guards.overflowed;
}

static int check_patterns(const struct patterns *patterns, const struct policy_context *context,
                          struct pk_match *match, struct error *error)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct pattern *pattern = &patterns->items[i];
        CLEANUP(strings_free) struct strings starts = {0};

        variable_expand_start(pattern->text, context, &starts);
        for (size_t k = 0; k < starts.count; k++) {
            sample_match(match, starts.items[k], pattern->text, false);
            if (has_too_many_guards(match))
                return place_error(error, pattern->place,
                                   "too many patterns or rules overlap at '%.200s': the kernel "
                                   "follows %d at once; merge some",
                                   pattern->text, PK_SET_MAX);
        }
    }
    return 0;
}

static int check_ranges(const struct ranges *ranges, struct pk_match *match, struct error *error)
{
    for (size_t i = 0; i < ranges->count; i++) {
        match->address = ranges->items[i].address;
        match->port = ranges->items[i].port;
        pk_match_address(match);
        if (has_too_many_guards(match))
            return place_error(error, ranges->items[i].place,
                               "too many ranges or rules overlap at this address: the kernel "
                               "follows %d at once; merge some",
                               PK_SET_MAX);
    }
    return 0;
}

int sample_check_overlap(const struct policy *policy, const struct policy_context *context,
                         const union pk_cell *cells, struct error *error)
{
    struct pk_match match = {0};
    int r;

    pk_match_open(&match, cells);
    r = check_ranges(&policy->egress_ranges, &match, error);
    /* Goes from the last rule, so that the error names a user's rule and not a shipped one. */
    for (size_t i = policy->rule_count; r == 0 && i-- > 0;) {
        const struct rule *rule = &policy->rules[i];

        if (rule->action == PK_ACTION_OFF)
            continue;
        if ((r = check_patterns(&rule->files, context, &match, error)) == 0 &&
            (r = check_patterns(&rule->sockets, context, &match, error)) == 0 &&
            (r = check_patterns(&rule->except.paths, context, &match, error)) == 0 &&
            (r = check_patterns(&rule->except.programs, context, &match, error)) == 0 &&
            (r = check_ranges(&rule->except.addresses, &match, error)) == 0)
            r = check_ranges(&rule->connects, &match, error);
    }
    return r;
}
