/* Which program a member is after an exec. */
#pragma once

#include "lib/arguments.h"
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
    if (own_layer && entry->node.flags & PK_NODE_LAUNCHER)
        work->program.launcher = 1;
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

/* Adds the nodes that stand for the program with its first argument. */
PK_FUNCTION int program_add_argument(struct work *work)
{
    __u64 hash = work && work->program.nodes[0] ? first_argument_hash(work) : 0;

    if (!work || !hash)
        return 0;
    for_each_layer (work) {
        for (int i = 0; i < PK_PROGRAMS_MAX - 1 && work->program.nodes[i]; i++)
            program_note(work, pk_key(PK_KEY_ARGUMENT, work->program.nodes[i], hash), 0);
    }
    return 0;
}
