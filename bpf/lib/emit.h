/* Sends the record in a scratch area to a ring buffer. */
#pragma once

#include "lib/scratch.h"

/* The loader sets the sizes. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} alerts SEC(".maps"), activity SEC(".maps");

PK_INLINE int ring_send(struct scratch *scratch, struct pk_session *session, void *ring,
                        enum pk_ring which)
{
    struct pk_record *record = &scratch->record;
    __u64 size = sizeof(*record) + pk_index(scratch->text_size, TEXT_MAX);
    __u64 capacity = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
    __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
    /* This is signed because a collector that restarts may count a drained record twice. */
    __s64 share = (__s64)(session->queued[which] - session->drained[which]);
    struct bpf_dynptr room;

    /*
     * A session may occupy only as much of the ring as is still free, so a flood always leaves room
     * for other sessions. For a quiet denial the limit is doubled, so that the session's own flood
     * does not crowd it out.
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
    /*
     * The collector polls the activity ring while it is busy, so wake it only for the first record
     * and for each eighth of the ring that fills.
     */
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

/* Sends the record with the verdict. If the record is dropped, counts the loss and returns 0. */
PK_FUNCTION int emit(struct scratch *scratch)
{
    struct pk_session *session = scratch ? session_of(scratch->session, scratch->slot) : NULL;

    if (!session)
        return 0;
    struct pk_record *record = &scratch->record;

    if (scratch->task)
        describe_actor(&record->actor, scratch->task);
    record->session = scratch->session;
    record->slot = scratch->slot;
    record->time = bpf_ktime_get_boot_ns();
    record->role = scratch->subject.role;
    record->rule = scratch->verdict.rule;
    record->outcome = scratch->verdict.outcome;
    record->layer = scratch->verdict.layer;
    record->flags |= scratch->verdict.flags | grant_flags(&scratch->verdict);
    record->grant = scratch->verdict.grant;

    bool alert = (record->outcome >= PK_ALERTED && !(record->flags & PK_FLAG_QUIET)) ||
                 record->flags & PK_FLAG_DESTROY || record->type == PK_EMPTY;

    if (alert ? ring_send(scratch, session, &alerts, PK_RING_ALERTS)
              : ring_send(scratch, session, &activity, PK_RING_ACTIVITY))
        return 1;
    if (!(record->flags & PK_FLAG_CONTEXT))
        __sync_fetch_and_add(&session->lost[alert ? PK_LOSS_ALERT_RING : PK_LOSS_ACTIVITY_RING], 1);
    return 0;
}

PK_INLINE bool is_wanted(const struct scratch *scratch)
{
    return scratch->verdict.rank || scratch->verdict.grant ||
           scratch->record.flags & PK_FLAG_OUTSIDE || record_level(scratch) != PK_RECORD_VIOLATIONS;
}

/* Whether to record that this program did `what`. Routine activity is recorded once a session. */
PK_FUNCTION int should_record(const struct scratch *scratch, __u64 program, __u64 what)
{
    const struct pk_globals *shared = globals_of();

    if (!scratch || !shared || !is_wanted(scratch))
        return 0;
    if ((scratch->verdict.outcome >= PK_ALERTED && !(scratch->verdict.flags & PK_FLAG_QUIET)) ||
        (scratch->verdict.grant && !is_denied(scratch)) ||
        record_level(scratch) == PK_RECORD_EVERYTHING)
        return 1;
    __u64 hash = pk_mix(pk_mix(shared->seed[1], scratch->session), program);

    hash = pk_mix(pk_mix(hash, what), scratch->verdict.rule + scratch->verdict.outcome);
    if (cache_has(hash))
        return 0;
    cache_put(hash);
    return 1;
}

/* compat: if the verdict denies a call that has already succeeded, marks it as not enforced. */
PK_INLINE void verdict_unheld(struct scratch *scratch)
{
    if (!is_denied(scratch))
        return;
    scratch->verdict.outcome = PK_WOULD_DENY;
    scratch->verdict.flags |= PK_FLAG_UNHELD;
}

/* compat: enforces a denial by killing the caller before its successful call returns. */
PK_INLINE void verdict_kill(struct scratch *scratch)
{
    /* Ordinary programs trip quiet rules, so those kill only a probe that reached a server. */
    bool spared = scratch->verdict.flags & PK_FLAG_QUIET &&
                  !(scratch->record.type == PK_UNIX && scratch->verdict.rule_flags & PK_RULE_PROBE);

    if (is_denied(scratch) && !spared && !(scratch->verdict.flags & PK_FLAG_BOUND) &&
        bpf_send_signal(SIGKILL) == 0)
        scratch->verdict.flags |= PK_FLAG_KILLED;
    else
        verdict_unheld(scratch);
}
