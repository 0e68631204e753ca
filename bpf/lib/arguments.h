/* Reading the arguments of an exec, which are the second text of its record. */
#pragma once

#include "lib/walk.h"

PK_INLINE const char *arguments_at(const struct work *work, __u64 offset)
{
    return &work->text[pk_index(work->record.text_size[0] + offset, TEXT_MAX)];
}

/* Puts an argument in w->name. Gives 0 if there are too few. Only the first four can be read. */
PK_FUNCTION int argument_read(struct work *work, __u32 index)
{
    if (!work)
        return 0;
    work->cursor = 0;
    for (__u32 i = 0; i < 4 && work->cursor < work->record.text_size[1]; i++) {
        name_read(work, address_of(arguments_at(work, work->cursor)), false);
        if (i == index)
            return 1;
        work->cursor += work->name_size + 1;
    }
    return 0;
}

PK_INLINE bool name_ends_in(const struct work *work, char first, char second)
{
    const char *end = &work->name[pk_index(work->name_size - 2, PK_PATH_MAX)];

    return work->name_size >= 2 && end[0] == first && end[1] == second;
}

/* Mixes w->name into w->hash. */
PK_STEP hash_spelled(__u64 turn, void *context)
{
    struct work *work = work_of(context);

    work->hash = pk_mix(work->hash, (__u8)work->name[pk_index(turn, PK_PATH_MAX)]);
    return 0;
}

/* pk_text_hash() of the first argument after the program's name, or 0 if there is none. */
PK_FUNCTION __u64 first_argument_hash(struct work *work)
{
    if (!work || !argument_read(work, 1))
        return 0;
    work->hash = 0;
    work_loop(work, work->name_size, hash_spelled);
    return work->hash;
}

/*
 * Hashes the base name of the first argument, past Node's --max-* and --no-* options. That is an
 * interpreter's script, and so tells `node agent.js` from `node -e CODE`.
 */
PK_STEP hash_script(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    const char *at = arguments_at(work, turn);
    __u32 *in_script = &work->cursor;

    if (*at) {
        if (*in_script)
            work->hash = *at == '/' ? 0 : pk_mix(work->hash, (__u8)*at);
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

PK_INLINE __u64 script_name_hash(struct work *work)
{
    work->hash = 0;
    work->cursor = 0;
    work_loop(work, work->record.text_size[1], hash_script);
    return work->hash;
}

/* Hashes a word at a time, and stops with w->cursor set at one that names the agent. */
PK_STEP find_agent_word(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    __u8 byte = *arguments_at(work, turn);

    if (pk_is_word_byte(byte)) {
        work->hash = pk_mix(work->hash, byte);
    } else if (work->hash) {
        work->cursor = pk_find_index(work->match.image, pk_key(PK_KEY_AGENT_WORD, work->hash, 0));
        work->hash = 0;
    }
    return work->cursor != 0;
}

/*
 * Whether the arguments name the open layer's agent. A sandbox's list of mounts can push the
 * command past the end of the record, so arguments that were cut count too.
 */
PK_FUNCTION int arguments_name_agent(struct work *work)
{
    if (!work)
        return 0;
    work->hash = 0;
    work->cursor = work->record.text_flags[1] & PK_TEXT_CUT;
    work_loop(work, work->record.text_size[1], find_agent_word);
    return work->cursor != 0;
}
