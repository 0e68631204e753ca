/* Judging an operation: something that a rule names by kind, and not by path or address. */
#pragma once

#include "lib/emit.h"
#include "lib/grant.h"
#include "lib/text.h"

/* Weighs it into the verdict, and fills in the record. `target` is a task, or 0. */
PK_INLINE void operation_weigh(struct work *work, __u32 operation, __u64 target, __u32 argument)
{
    work->record.type = PK_OPERATION;
    work->record.detail.operation.op = operation;
    work->record.detail.operation.pid = target ? task_tid(task_leader(target)) : 0;
    work->record.detail.operation.argument = argument;
    for_each_layer (work) {
        lift_only(work, PK_GRANT_OPERATION, operation, work->record.detail.operation.pid);
        layer_decide_operation(work, operation);
    }
}

/* Reports it if a rule has matched, and gives whether it is denied. */
PK_INLINE int operation_report(struct work *work, __u64 program)
{
    if (work->verdict.rank && is_news(work, program, work->record.detail.operation.op))
        emit(work);
    return is_denied(work);
}

/* Whether the current task, which is a member, is denied the operation. */
PK_FUNCTION int operation_denied(__u32 operation, __u64 target, __u32 argument)
{
    const struct pk_member *member = current_member();

    if (!member)
        return 0;
    return JUDGE(member, PK_OPERATION,
                 (operation_weigh(work, operation, target, argument),
                  operation_report(work, member->program)));
}

/* Whether the other session is the one with `id`, or is below it. */
PK_FUNCTION int session_holds(__u64 id, __u64 other_id, __u32 other_slot)
{
    const struct pk_session *session = session_of(other_id, other_slot);

    for (int i = 0; session && i < PK_LAYERS_MAX; i++) {
        if (session->id == id)
            return 1;
        session = session_at(session->parent_slot);
    }
    return other_id == id;
}

PK_INLINE bool is_shielded(__u64 task)
{
    __u64 leader = task_leader(task);

    return bpf_map_lookup_elem(&shielded, &leader) != NULL;
}

PK_INLINE bool is_outsider(const struct pk_member *member, __u64 task)
{
    const struct pk_member *other = member_of(task);

    return !other || !session_holds(member->session, other->session, other->slot);
}

/* What it is for `member` to reach into the memory of `task`: an operation, or PK_OP_NONE. */
PK_INLINE __u32 memory_operation(const struct pk_member *member, __u64 task)
{
    if (is_shielded(task))
        return PK_OP_PICKET_PROCESS;
    if (is_outsider(member, task))
        return PK_OP_PROCESS_MEMORY;
    return PK_OP_NONE;
}

/* Of the policy that the member's own session was started with. */
PK_INLINE __u32 own_features(const struct pk_member *member)
{
    const struct pk_session *session = session_of(member->session, member->slot);

    if (!session)
        return 0;
    return pk_features(
        PK_LAYER_SLOT(session->layers[pk_index(session->layer_count - 1, PK_LAYERS_MAX)]));
}

/* Whether `task` is an agent with a token of its own, and `member` is not that agent. */
PK_INLINE bool is_agent_of(const struct pk_member *member, __u64 task)
{
    const struct pk_member *other = member_of(task);

    return other && other->subject.role == PK_ROLE_AGENT &&
           (member->subject.role != PK_ROLE_AGENT || member->session != other->session) &&
           own_features(other) & PK_FEATURE_AGENT;
}

/* As memory_operation(), for a reach that could also take the agent's token. */
PK_INLINE __u32 reach_operation(const struct pk_member *member, __u64 task)
{
    return is_agent_of(member, task) ? PK_OP_PROCESS_MEMORY : memory_operation(member, task);
}
