/* Evaluates an operation, which a rule names by kind and not by path or address. */
#pragma once

#include "lib/emit.h"
#include "lib/grant.h"
#include "lib/text.h"

/* `target` is a task, or 0. */
PK_INLINE void operation_evaluate(struct scratch *scratch, __u32 operation, __u64 target,
                                  __u32 argument)
{
    scratch->record.type = PK_OPERATION;
    scratch->record.detail.operation.op = operation;
    scratch->record.detail.operation.pid = target ? task_tid(task_leader(target)) : 0;
    scratch->record.detail.operation.argument = argument;
    for_each_layer (scratch) {
        lift_only(scratch, PK_GRANT_OPERATION, operation, scratch->record.detail.operation.pid);
        layer_decide_operation(scratch, operation);
    }
}

/* Records the operation if a rule matched it. Returns whether it is denied. */
PK_INLINE int operation_report(struct scratch *scratch, __u64 program)
{
    if (scratch->verdict.rank &&
        should_record(scratch, program, scratch->record.detail.operation.op))
        emit(scratch);
    return is_denied(scratch);
}

PK_FUNCTION int operation_denied(__u32 operation, __u64 target, __u32 argument)
{
    const struct pk_member *member = current_member();

    if (!member)
        return 0;
    return EVALUATE(member, PK_OPERATION,
                    (operation_evaluate(scratch, operation, target, argument),
                     operation_report(scratch, member->program)));
}

/* Whether the other session is the session `id`, or is nested in it. */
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

/* The values of the map `shielded`. */
enum shield {
    SHIELD_NONE,
    SHIELD_LAUNCHER,
    SHIELD_COLLECTOR,
};

PK_INLINE enum shield shield_of(__u64 task)
{
    __u64 leader = task_leader(task);
    const __u8 *kind = bpf_map_lookup_elem(&shielded, &leader);

    return kind ? *kind : SHIELD_NONE;
}

/*
 * The collector's shield also covers its children and grandchildren, which are the exporter, the
 * fork server and the workers. It does not cover a member that the collector has inherited as init.
 */
PK_FUNCTION int is_shielded(__u64 task)
{
    __u64 parent = KPOINTER(task_struct, task, real_parent);

    if (shield_of(task))
        return 1;
    return !member_of(task) &&
           (shield_of(parent) == SHIELD_COLLECTOR ||
            shield_of(KPOINTER(task_struct, parent, real_parent)) == SHIELD_COLLECTOR);
}

PK_INLINE bool is_outsider(const struct pk_member *member, __u64 task)
{
    const struct pk_member *other = member_of(task);

    return !other || !session_holds(member->session, other->session, other->slot);
}

/* Returns the operation that an access to the memory of `task` amounts to, or PK_OP_NONE. */
PK_INLINE __u32 memory_operation(const struct pk_member *member, __u64 task)
{
    if (is_shielded(task))
        return PK_OP_PICKET_PROCESS;
    if (is_outsider(member, task))
        return PK_OP_PROCESS_MEMORY;
    return PK_OP_NONE;
}

/* Returns the features of the policy that the member's own session was started with. */
PK_INLINE __u32 own_features(const struct pk_member *member)
{
    const struct pk_session *session = session_of(member->session, member->slot);

    if (!session)
        return 0;
    return pk_features(
        PK_LAYER_SLOT(session->layers[pk_index(session->layer_count - 1, PK_LAYERS_MAX)]));
}

/* Whether `task` is an agent with a profile, and so may hold a token that `member` does not. */
PK_INLINE bool is_agent_of(const struct pk_member *member, __u64 task)
{
    const struct pk_member *other = member_of(task);

    return other && other->subject.role == PK_ROLE_AGENT &&
           (member->subject.role != PK_ROLE_AGENT || member->session != other->session) &&
           own_features(other) & PK_FEATURE_AGENT;
}

/* Like memory_operation(), for an access that could also read the agent's token. */
PK_INLINE __u32 reach_operation(const struct pk_member *member, __u64 task)
{
    return is_agent_of(member, task) ? PK_OP_PROCESS_MEMORY : memory_operation(member, task);
}
