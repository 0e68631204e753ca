/* Works out which program patterns a member matches after an exec. */
#pragma once

#include "lib/arguments.h"
#include "lib/open.h"

/* If the node ends a program pattern, adds it to scratch->program. */
PK_FUNCTION int program_note(struct scratch *scratch, __u64 node, int own_layer)
{
    const struct pk_entry *entry = scratch ? pk_find(scratch->match.policy, node) : NULL;

    /* A label also contains guards, which are told from nodes by their nonzero access. */
    if (!entry || entry->guard.access)
        return 0;
    if (own_layer && entry->node.stage > scratch->program.stage)
        scratch->program.stage = entry->node.stage;
    if (own_layer && entry->node.flags & PK_NODE_LAUNCHER)
        scratch->program.launcher = 1;
    for (int i = 0; entry->node.flags & PK_NODE_PROGRAM && i < PK_PROGRAMS_MAX; i++) {
        if (!scratch->program.nodes[i] || scratch->program.nodes[i] == node) {
            scratch->program.nodes[i] = node;
            break;
        }
    }
    return 0;
}

PK_FUNCTION int program_note_all(struct scratch *scratch, const struct pk_set *set)
{
    const struct pk_session *session = scratch ? session_at(scratch->slot) : NULL;

    if (!session || !set)
        return 0;
    int own_layer = scratch->question.layer + 1 == session->layer_count;

    for (__u32 i = 0; i < PK_SET_MAX && i < set->count; i++)
        program_note(scratch, set->keys[i], own_layer);
    return 0;
}

PK_INLINE void program_of_file(struct scratch *scratch, __u64 file)
{
    location_set(&scratch->location, file_path(file));
    scratch->inode = KPOINTER(file, file, f_inode);
    /*
     * Anyone can bind-mount a file onto a program's path, so the visible path through a bind mount
     * is ignored. The exception is the root mount, because a container's root may be a bind mount.
     */
    if (is_partial_mount(scratch->location.mount) &&
        scratch->location.mount != mount_of(KPOINTER(path, task_root(scratch->task), mnt)))
        scratch->location.mount = 0;
    scratch->program = (struct pk_program){.identity = inode_identity(scratch->inode)};
    for_each_layer (scratch) {
        walk_location(scratch, &scratch->location, scratch->inode);
        program_note_all(scratch, &scratch->match.nodes);
        program_note_all(scratch, &scratch->match.guards);
    }
}

/*
 * Adds the nodes that match the script's unresolved path in scratch->name. A relative path starts
 * from scratch->new_location.
 */
PK_INLINE void program_add_pathname(struct scratch *scratch)
{
    if (!scratch->program.identity) {
        scratch->hash = scratch->name[0] == '/' ? 0 : scratch->new_location.dentry;
        scratch_loop(scratch, scratch->name_size, hash_name_byte);
        scratch->program.identity = scratch->hash;
    }
    for_each_layer (scratch) {
        walk_pathname(scratch, &scratch->new_location);
        program_note_all(scratch, &scratch->match.nodes);
    }
}

/* Adds the nodes that match the program together with its first argument. */
PK_FUNCTION int program_add_argument(struct scratch *scratch)
{
    __u64 hash = scratch && scratch->program.nodes[0] ? first_argument_hash(scratch) : 0;

    if (!scratch || !hash)
        return 0;
    for_each_layer (scratch) {
        for (int i = 0; i < PK_PROGRAMS_MAX - 1 && scratch->program.nodes[i]; i++)
            program_note(scratch, pk_key(PK_KEY_ARGUMENT, scratch->program.nodes[i], hash), 0);
    }
    return 0;
}
