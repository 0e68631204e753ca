/* Which program a member is after an exec, and whether it is still the agent. */
#pragma once

#include "lib/open.h"

/* Keeps a node in w->program if it ends a program pattern. */
PK_FUNCTION int program_note(struct work *work, __u64 node, int own_layer)
{
    const struct pk_entry *entry = work ? pk_find(work->match.image, node) : NULL;

    /* A label holds guards too; only they have an access. */
    if (!entry || entry->guard.access)
        return 0;
    if (own_layer && entry->node.stage > work->program.stage)
        work->program.stage = entry->node.stage;
    for (int i = 0; entry->node.flags & PK_NODE_PROGRAM && i < PK_PROGRAMS_MAX; i++) {
        if (!work->program.nodes[i] || work->program.nodes[i] == node) {
            work->program.nodes[i] = node;
            break;
        }
    }
    return 0;
}

PK_FUNCTION int program_note_all(struct work *work, const struct pk_set *set)
{
    const struct pk_session *session = work ? session_at(work->slot) : NULL;

    if (!session || !set)
        return 0;
    int own_layer = work->question.layer + 1 == session->layer_count;

    for (__u32 i = 0; i < PK_SET_MAX && i < set->count; i++)
        program_note(work, set->keys[i], own_layer);
    return 0;
}

PK_INLINE void program_of_file(struct work *work, __u64 file)
{
    place_set(&work->place, file_path(file));
    work->inode = KPOINTER(file, file, f_inode);
    /* Anyone can bind a file onto a program's path. A container's root may be a bind mount too. */
    if (is_partial_mount(work->place.mount) &&
        work->place.mount != mount_of(KPOINTER(path, task_root(work->task), mnt)))
        work->place.mount = 0;
    work->program = (struct pk_program){.identity = inode_identity(work->inode)};
    for_each_layer (work) {
        walk_place(work, &work->place, work->inode);
        program_note_all(work, &work->match.nodes);
        program_note_all(work, &work->match.guards);
    }
}

PK_STEP hash_spelled(__u64 turn, void *context)
{
    struct work *work = work_of(context);

    work->hash = pk_mix(work->hash, (__u8)work->name[pk_index(turn, PK_PATH_MAX)]);
    return 0;
}

/* Adds what a script's path, in w->name, matches as it was spelled. w->new_place is the folder. */
PK_INLINE void program_add_spelled(struct work *work)
{
    if (!work->program.identity) {
        work->hash = work->name[0] == '/' ? 0 : work->new_place.dentry;
        work_loop(work, work->name_size, hash_spelled);
        work->program.identity = work->hash;
    }
    for_each_layer (work) {
        walk_spelled(work, &work->new_place);
        program_note_all(work, &work->match.nodes);
    }
}

/*
 * Hashes the base name of the first argument, past Node's --max-* and --no-* options. That is an
 * interpreter's script, and so tells `node agent.js` from `node -e CODE`.
 */
PK_STEP hash_script(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    const char *at = &work->text[pk_index(work->record.text_size[0] + turn, TEXT_MAX)];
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

PK_INLINE __u64 launch_hash(struct work *work)
{
    work->hash = 0;
    work->cursor = 0;
    work_loop(work, work->record.text_size[1], hash_script);
    return pk_mix(work->hash, inode_identity(work->inode));
}

/* Makes the member w->program, in the role that the launch chain gives it. */
PK_FUNCTION int member_become(struct work *work, struct pk_member *member)
{
    if (!work || !member)
        return 0;
    bool agent = member->subject.role == PK_ROLE_AGENT;
    __u64 launch = agent ? launch_hash(work) : 0;
    bool relaunch = agent && launch == member->launch && !(member->flags & PK_MEMBER_RELAUNCHED) &&
                    own_features(member) & PK_FEATURE_RELAUNCH;

    member->launch = launch;
    /* env(1) has found the script's interpreter: it is still the same program. */
    if (member->flags & PK_MEMBER_VIA_ENV)
        return 0;
    if (member->flags & PK_MEMBER_LAUNCHING || work->program.stage > member->stage) {
        member->stage = work->program.stage;
    } else if (relaunch) {
        member->flags |= PK_MEMBER_RELAUNCHED;
        return 0;
    } else {
        member->subject.role = PK_ROLE_TOOL;
    }
    member->program = work->program.identity;
    __builtin_memcpy(member->subject.programs, work->program.nodes, sizeof(work->program.nodes));
    return 0;
}
