/* Whether a member is still the agent after an exec. */
#pragma once

#include "lib/program.h"

PK_INLINE __u64 launch_hash(struct work *work)
{
    return pk_mix(script_name_hash(work), inode_identity(work->inode));
}

/* Whether it is the process that last became a step or the command, and not a child of that. */
PK_INLINE bool execs_in_place(const struct pk_member *member)
{
    return member->pid == member->step_pid;
}

/* Whether the member is on the way to the agent, and so has yet to run anything for a model. */
PK_INLINE bool may_launch(const struct pk_member *member)
{
    return member->subject.role == PK_ROLE_AGENT && (member->launcher || execs_in_place(member));
}

/* An agent in the background is the same program again, as `claude daemon` is. */
PK_INLINE bool is_relaunch_argument(struct work *work)
{
    __u64 key = pk_key(PK_KEY_RELAUNCH, first_argument_hash(work), 0);

    return pk_find_index(work->match.image, key) != 0;
}

/* Whether an agent's exec of w->program goes on with its launch. The own layer must be open. */
PK_INLINE bool continues_launch(struct work *work, const struct pk_member *member)
{
    const struct pk_program *program = &work->program;

    if (member->flags & PK_MEMBER_LAUNCHING || program->stage > member->stage)
        return true;
    if (program->stage)
        return execs_in_place(member) || is_relaunch_argument(work);
    return program->launcher && may_launch(member) && arguments_name_agent(work);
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
    if (agent && continues_launch(work, member)) {
        member->stage = work->program.stage;
        member->launcher = work->program.launcher && !work->program.stage;
        member->step_pid = member->pid;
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
