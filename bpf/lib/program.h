/* Works out which program patterns a member matches after an exec, and its role. */
#pragma once

#include "lib/arguments.h"
#include "lib/open.h"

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

/* Adds the nodes that match the script's path in scratch->name, from scratch->new_location. */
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

PK_INLINE __u64 launch_hash(struct scratch *scratch)
{
    return pk_mix(script_name_hash(scratch), inode_identity(scratch->inode));
}

/* Whether the member is the process that last advanced the launch chain, and not its child. */
PK_INLINE bool execs_in_place(const struct pk_member *member)
{
    return member->pid == member->step_pid;
}

/* Whether the member is still launching the agent, and so has run nothing for a model yet. */
PK_INLINE bool may_launch(const struct pk_member *member)
{
    return member->subject.role == PK_ROLE_AGENT && (member->launcher || execs_in_place(member));
}

/* Whether the first argument runs the agent in the background, as in `claude daemon`. */
PK_INLINE bool is_relaunch_argument(struct scratch *scratch)
{
    __u64 key = pk_key(PK_KEY_RELAUNCH, first_argument_hash(scratch), 0);

    return pk_find_index(scratch->match.policy, key) != 0;
}

/* Whether an agent's exec continues its launch chain. The session's own layer must be current. */
PK_INLINE bool continues_launch(struct scratch *scratch, const struct pk_member *member)
{
    const struct pk_program *program = &scratch->program;

    if (member->flags & PK_MEMBER_LAUNCHING || program->stage > member->stage)
        return true;
    if (program->stage)
        return execs_in_place(member) || is_relaunch_argument(scratch);
    return program->launcher && may_launch(member) && arguments_name_agent(scratch);
}

PK_FUNCTION int member_become(struct scratch *scratch, struct pk_member *member)
{
    if (!scratch || !member)
        return 0;
    bool agent = member->subject.role == PK_ROLE_AGENT;
    __u64 launch = agent ? launch_hash(scratch) : 0;
    bool relaunch = agent && launch == member->launch && !(member->flags & PK_MEMBER_RELAUNCHED) &&
                    own_features(member) & PK_FEATURE_RELAUNCH;

    member->launch = launch;
    /* env(1) is executing the script's interpreter, so the member still runs the same script. */
    if (member->flags & PK_MEMBER_VIA_ENV)
        return 0;
    if (agent && continues_launch(scratch, member)) {
        member->stage = scratch->program.stage;
        member->launcher = scratch->program.launcher && !scratch->program.stage;
        member->step_pid = member->pid;
    } else if (relaunch) {
        member->flags |= PK_MEMBER_RELAUNCHED;
        return 0;
    } else {
        member->subject.role = PK_ROLE_TOOL;
    }
    member->program = scratch->program.identity;
    __builtin_memcpy(member->subject.programs, scratch->program.nodes,
                     sizeof(scratch->program.nodes));
    return 0;
}
