/* Reads the arguments of an exec from text 1 of its record. */
#pragma once

#include "lib/walk.h"

PK_INLINE const char *arguments_at(const struct scratch *scratch, __u64 offset)
{
    return &scratch->text[pk_index(scratch->record.text_size[0] + offset, TEXT_MAX)];
}

/* Copies argument `index`, one of the first four, to scratch->name. Returns 0 if there is none. */
PK_FUNCTION int argument_read(struct scratch *scratch, __u32 index)
{
    if (!scratch)
        return 0;
    scratch->cursor = 0;
    for (__u32 i = 0; i < 4 && scratch->cursor < scratch->record.text_size[1]; i++) {
        name_read(scratch, address_of(arguments_at(scratch, scratch->cursor)), false);
        if (i == index)
            return 1;
        scratch->cursor += scratch->name_size + 1;
    }
    return 0;
}

PK_INLINE bool name_ends_in(const struct scratch *scratch, char first, char second)
{
    const char *end = &scratch->name[pk_index(scratch->name_size - 2, PK_PATH_MAX)];

    return scratch->name_size >= 2 && end[0] == first && end[1] == second;
}

PK_STEP hash_name_byte(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);

    scratch->hash = pk_mix(scratch->hash, (__u8)scratch->name[pk_index(turn, PK_PATH_MAX)]);
    return 0;
}

/* Returns pk_text_hash() of argv[1], or 0 if there is none. */
PK_FUNCTION __u64 first_argument_hash(struct scratch *scratch)
{
    if (!scratch || !argument_read(scratch, 1))
        return 0;
    scratch->hash = 0;
    scratch_loop(scratch, scratch->name_size, hash_name_byte);
    return scratch->hash;
}

/*
 * Hashes the base name of the first argument, skipping Node's --max-* and --no-* options. For an
 * interpreter that argument is the script, so the hash tells `node agent.js` from `node -e CODE`.
 */
PK_STEP hash_script(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    const char *at = arguments_at(scratch, turn);
    __u32 *in_script = &scratch->cursor;

    if (*at) {
        if (*in_script)
            scratch->hash = *at == '/' ? 0 : pk_mix(scratch->hash, (__u8)*at);
        return 0;
    }
    if (*in_script)
        return 1;
    bool option = at[1] == '-' && at[2] == '-';
    bool memory = at[3] == 'm' && at[4] == 'a' && at[5] == 'x' && at[6] == '-';
    bool negative = at[3] == 'n' && at[4] == 'o' && at[5] == '-';

    *in_script = !(option && (memory || negative));
    return 0;
}

PK_INLINE __u64 script_name_hash(struct scratch *scratch)
{
    scratch->hash = 0;
    scratch->cursor = 0;
    scratch_loop(scratch, scratch->record.text_size[1], hash_script);
    return scratch->hash;
}

/* Hashes the arguments word by word, and sets scratch->cursor at a word that names the agent. */
PK_STEP find_agent_word(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    __u8 byte = *arguments_at(scratch, turn);

    if (pk_is_word_byte(byte)) {
        scratch->hash = pk_mix(scratch->hash, byte);
    } else if (scratch->hash) {
        scratch->cursor =
            pk_find_index(scratch->match.policy, pk_key(PK_KEY_AGENT_WORD, scratch->hash, 0));
        scratch->hash = 0;
    }
    return scratch->cursor != 0;
}

/*
 * Whether the arguments name the current layer's agent. A sandbox's list of mounts can push the
 * command past the end of the record, so truncated arguments also count.
 */
PK_FUNCTION int arguments_name_agent(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    scratch->hash = 0;
    scratch->cursor = scratch->record.text_flags[1] & PK_TEXT_CUT;
    scratch_loop(scratch, scratch->record.text_size[1], find_agent_word);
    return scratch->cursor != 0;
}
