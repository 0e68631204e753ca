#include "journal/owners.h"

#include "base/mem.h"

/* The table's values are the addresses of these. */
static char own, foreign;

bool owners_knows(const struct owners *owners, const struct part_entry *part)
{
    return part->host || table_get(&owners->by_session, part->session);
}

void owners_learn(struct owners *owners, struct scanner *scanner)
{
    struct decoded *block = &owners->scratch;
    struct error ignored;

    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (owners_knows(owners, &scanner->parts[i]) || !scanner_holds(scanner, i))
            continue;
        if (scanner_decode(scanner, i, block, &ignored) == 0 && block->count)
            table_put(&owners->by_session, scanner->parts[i].session,
                      block->events[0].event.session->uid == owners->uid ? &own : &foreign);
        decoded_clear(block);
    }
}

bool owners_has_ancestor(const struct owners *owners, const struct part_entry *part)
{
    for (size_t i = 0; i < ARRAY_SIZE(part->ancestors) && part->ancestors[i]; i++) {
        if (table_get(&owners->by_session, part->ancestors[i]) == &own)
            return true;
    }
    return false;
}

bool owners_has(const struct owners *owners, const struct part_entry *part)
{
    return !part->host && (table_get(&owners->by_session, part->session) == &own ||
                           owners_has_ancestor(owners, part));
}

void owners_free(struct owners *owners)
{
    table_free(&owners->by_session);
    decoded_free(&owners->scratch);
}
