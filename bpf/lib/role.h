/* Decides whether a member keeps the agent role after an exec. */
#pragma once

#include "lib/program.h"

PK_INLINE __u64 launch_hash(struct scratch *scratch)
{
    return pk_mix(script_name_hash(scratch), inode_identity(scratch->inode));
}

/*
 * Whether the member is the very process that last advanced the launch chain, and not a child of
 * it.
 */
PK_INLINE bool execs_in_place(const struct pk_member *member)
{
    return member->pid == member->step_pid;
}

/*
 * Whether the member is still launching the agent, and so has not yet run anything on a model's
 * behalf.
 */
PK_INLINE bool may_launch(const struct pk_member *member)
{
    return member->subject.role == PK_ROLE_AGENT && (member->launcher || execs_in_place(member));
}

/*
 * Whether the first argument is one with which the agent runs itself in the background, as in
 * `claude daemon`.
 */
PK_INLINE bool is_relaunch_argument(struct scratch *scratch)
{
    __u64 key = pk_key(PK_KEY_RELAUNCH, first_argument_hash(scratch), 0);

    return pk_find_index(scratch->match.policy, key) != 0;
}

/*
 * Whether an agent's exec of scratch->program continues its launch chain. The current layer must be
 * the session's own.
 */
PK_INLINE bool continues_launch(struct scratch *scratch, const struct pk_member *member)
{
    const struct pk_program *program = &scratch->program;

    if (member->flags & PK_MEMBER_LAUNCHING || program->stage > member->stage)
        return true;
    if (program->stage)
        return execs_in_place(member) || is_relaunch_argument(scratch);
    return program->launcher && may_launch(member) && arguments_name_agent(scratch);
}

/* Sets the member's program to scratch->program, and its role according to the launch chain. */
PK_FUNCTION int member_become(struct scratch *scratch, struct pk_member *member)
{
    if (!scratch || !member)
        return 0;
    bool agent = member->subject.role == PK_ROLE_AGENT;
    __u64 launch = agent ? launch_hash(scratch) : 0;
    bool relaunch = agent && launch == member->launch && !(member->flags & PK_MEMBER_RELAUNCHED) &&
                    own_features(member) & PK_FEATURE_RELAUNCH;

    member->launch = launch;
    /*
     * env(1) is executing the script's interpreter, so the member is still running the same script.
     */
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
