/* Sending the record in a work area to a ring. */
#pragma once

#include "lib/work.h"

/* The loader sets the sizes. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} alerts SEC(".maps"), activity SEC(".maps");

PK_INLINE int ring_send(struct work *work, struct pk_session *session, void *ring,
                        enum pk_ring which)
{
    struct pk_record *record = &work->record;
    __u64 size = sizeof(*record) + pk_index(work->text_size, TEXT_MAX);
    __u64 capacity = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
    __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
    /* Signed, since a collector that restarts may count a record twice. */
    __s64 share = (__s64)(session->queued[which] - session->drained[which]);
    struct bpf_dynptr room;

    /*
     * A session may hold as much as is still free, so a flood always leaves room for others. A
     * quiet denial may take twice that, so the session's own flood leaves room for it too.
     */
    bool is_quiet_denial = which == PK_RING_ACTIVITY && record->outcome >= PK_ALERTED;

    if (share > (__s64)(capacity - used) * (is_quiet_denial ? 2 : 1))
        return 0;
    if (bpf_ringbuf_reserve_dynptr(ring, size, 0, &room)) {
        bpf_ringbuf_discard_dynptr(&room, 0);
        return 0;
    }
    record->size = size;
    record->sequence =
        record->flags & PK_FLAG_CONTEXT ? 0 : __sync_fetch_and_add(&session->sequence, 1) + 1;
    __sync_fetch_and_add(&session->queued[which], size);
    bpf_dynptr_write(&room, 0, record, size, 0);
    /* The collector keeps looking at a ring that has activity, so only a flood needs to wake it. */
    bool urgent = which == PK_RING_ALERTS || !used || (used ^ (used + size + 16)) >= capacity / 8;

    bpf_ringbuf_submit_dynptr(&room, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 1;
}

PK_INLINE __u16 grant_flags(const struct pk_verdict *verdict)
{
    if (verdict->outcome < PK_WOULD_DENY)
        return verdict->grant ? PK_FLAG_GRANTED : 0;
    if (verdict->locks & PK_RULE_NO_GRANTS)
        return PK_FLAG_NO_GRANTS;
    return verdict->locks ? PK_FLAG_ROOT_GRANTS : 0;
}

/* Sends the record with the verdict. Gives 0 if it was lost, which it counts. */
PK_FUNCTION int emit(struct work *work)
{
    struct pk_session *session = work ? session_of(work->session, work->slot) : NULL;

    if (!session)
        return 0;
    struct pk_record *record = &work->record;

    if (work->task)
        describe_actor(&record->actor, work->task);
    record->session = work->session;
    record->slot = work->slot;
    record->time = bpf_ktime_get_boot_ns();
    record->role = work->subject.role;
    record->rule = work->verdict.rule;
    record->outcome = work->verdict.outcome;
    record->layer = work->verdict.layer;
    record->flags |= work->verdict.flags | grant_flags(&work->verdict);
    record->grant = work->verdict.grant;

    bool alert = (record->outcome >= PK_ALERTED && !(record->flags & PK_FLAG_QUIET)) ||
                 record->flags & PK_FLAG_DESTROY || record->type == PK_EMPTY;

    if (alert ? ring_send(work, session, &alerts, PK_RING_ALERTS)
              : ring_send(work, session, &activity, PK_RING_ACTIVITY))
        return 1;
    if (!(record->flags & PK_FLAG_CONTEXT))
        __sync_fetch_and_add(&session->lost[alert ? PK_LOSS_ALERT_RING : PK_LOSS_ACTIVITY_RING], 1);
    return 0;
}

/* Whether the verdict, or the session's record level, calls for a record. */
PK_INLINE bool is_wanted(const struct work *work)
{
    return work->verdict.rank || work->verdict.grant || work->record.flags & PK_FLAG_OUTSIDE ||
           record_level(work) != PK_RECORD_VIOLATIONS;
}

/*
 * Whether this program has yet to be recorded doing `what` in this session. A violation is always
 * news, and so are the use of a grant and everything at that record level.
 */
PK_FUNCTION int is_news(const struct work *work, __u64 program, __u64 what)
{
    const struct pk_globals *shared = globals_of();

    if (!work || !shared || !is_wanted(work))
        return 0;
    if ((work->verdict.outcome >= PK_ALERTED && !(work->verdict.flags & PK_FLAG_QUIET)) ||
        (work->verdict.grant && !is_denied(work)) || record_level(work) == PK_RECORD_EVERYTHING)
        return 1;
    __u64 hash = pk_mix(pk_mix(shared->seed[1], work->session), program);

    hash = pk_mix(pk_mix(hash, what), work->verdict.rule + work->verdict.outcome);
    if (memo_has(hash))
        return 0;
    memo_put(hash);
    return 1;
}

/* compat: turns a denial that came too late into what really happened. */
PK_INLINE void verdict_unheld(struct work *work)
{
    if (!is_denied(work))
        return;
    work->verdict.outcome = PK_WOULD_DENY;
    work->verdict.flags |= PK_FLAG_UNHELD;
}

/* compat: makes a denial that came too late hold, by killing the caller before it returns. */
PK_INLINE void verdict_kill(struct work *work)
{
    /* A quiet rule is for what ordinary programs try, but a probe must not reach a server. */
    bool spared = work->verdict.flags & PK_FLAG_QUIET &&
                  !(work->record.type == PK_UNIX && work->verdict.rule_flags & PK_RULE_PROBE);

    if (is_denied(work) && !spared && !(work->verdict.flags & PK_FLAG_BOUND) &&
        bpf_send_signal(SIGKILL) == 0)
        work->verdict.flags |= PK_FLAG_KILLED;
    else
        verdict_unheld(work);
}
