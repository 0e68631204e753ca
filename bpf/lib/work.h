/*
 * The memory in which one hook judges and reports. Hooks can be preempted, so a per-CPU area would
 * be shared by two tasks at once; each hook claims one from a pool instead.
 */
#pragma once

#include "lib/dns_work.h"
#include "lib/resolve_work.h"
#include "lib/task.h"

#define TEXT_MAX 16384
#define CHAIN_MAX 512

struct place {
    __u64 dentry;
    __u64 mount; /* a struct mount, or 0 to stay within the filesystem */
};

struct walk {
    struct place leaf;
    struct place at;
    struct place done; /* the lowest place matched so far */
    __u32 pending;     /* entries of the chain that are yet to be matched */
    __u32 climbed;
    __u32 reached; /* the climb ended where it should */
    __u32 finished;
    __u32 from_plain; /* the first climb ended at a plain folder */
    __u64 view;       /* folder_view() */
};

/* A folder's reversed path, kept from an earlier record. */
#define FOLDER_TEXT_BITS 4
struct folder_text {
    __u64 hash;
    __u64 size;
    __u64 words[14];
};

/* For lib/grant.h. */
struct granted_path {
    struct place at;
    __u64 key;
    __u32 count;
    __u32 in_layer;
    __u64 names[PK_GRANT_DEPTH_MAX]; /* their hashes, last first */
};

/* For lib/step.h: what links give the place that a walk has come to. */
struct linked {
    __u64 active; /* if not, these four sets are empty */
    struct pk_set steps;
    struct pk_set nodes;
    struct pk_set guards; /* they hold for all below it too */
    struct pk_set above;  /* of pk_above_key() */
    struct pk_set found;  /* the steps and guards that walk_place() met, by either path */
    struct pk_set spare;
};

/* For lib/link.h: the link that is being followed. */
#define LINK_NAMES_MAX 64
struct link_work {
    struct pk_set keys;  /* that its target inherits */
    struct pk_set above; /* for the steps on the way */
    struct place folder; /* where the names of its body start */
    __u64 root;          /* a dentry */
    __u64 step;
    __u32 named;        /* a pattern spells its name */
    __u32 guarded;      /* it has a guard of its own */
    __u32 denies_below; /* a name below it may have one that denies */
    __u32 unknown;
    __u32 no_room;
    __u32 count;
    __u64 hashes[LINK_NAMES_MAX];
    __u64 words[LINK_NAMES_MAX]; /* the names that are short enough for WORD() */
};

struct work {
    __u32 busy;
    __u32 slot;
    __u64 session;
    __u64 task;  /* 0 for a packet, whose actor comes from its socket */
    __u64 epoch; /* settled_epoch() */
    struct pk_subject subject;
    struct pk_question question;
    struct pk_verdict verdict;
    struct pk_match match;
    struct walk walk;
    struct linked linked;

    /* What is being judged. */
    struct place place;
    struct place new_place; /* of a rename or a link */
    __u64 inode;
    __u64 target; /* a task */
    __u32 name_size;
    __u32 names_only; /* leave out the label of `inode` */
    struct pk_set visible_nodes;
    struct pk_set old_nodes;
    struct pk_set old_guards;
    struct pk_label label;
    struct pk_program program;
    __u64 hash;
    __u32 cursor;
    __u32 text_size;
    __u32 text_end; /* where the text that is being added must stop */
    __u32 text_cut;

    /* A record and its texts are sent in one piece. The verifier cannot see that a text ends within
     * TEXT_MAX, so PK_ARGS_MAX bytes of other fields must follow. */
    struct pk_record record;
    char text[TEXT_MAX];
    char name[PK_PATH_MAX]; /* a path as a process spelled it */
    struct place chain[CHAIN_MAX];
    struct link_work link;
    struct dns_work dns;
    struct granted_path granted_path;
    struct folder_text folder_texts[1 << FOLDER_TEXT_BITS];
#if PK_COMPAT
    struct resolution resolution;
#endif
};

/* The loader sets the size. */
ARRAY_MAP(work_areas, struct work, 1, 0);

struct work_loop {
    struct work *work;
};

PK_INLINE struct work *work_of(void *context)
{
    return ((struct work_loop *)context)->work;
}

PK_INLINE void work_loop(struct work *work, __u32 count, long (*step)(__u64, void *))
{
    struct work_loop loop = {work};

    bpf_loop(count, step, &loop, 0);
}

struct work_search {
    __u32 first;
    __u32 count;
};

PK_INLINE bool work_take(__u32 index)
{
    struct work *work = bpf_map_lookup_elem(&work_areas, &index);

    return work && __sync_val_compare_and_swap(&work->busy, 0, 1) == 0;
}

PK_STEP work_try(__u64 turn, void *context)
{
    const struct work_search *search = context;

    return turn < search->count && work_take((search->first + (__u32)turn) % search->count);
}

/* The index of an area that it has claimed, or -1. */
PK_FUNCTION int work_find(void)
{
    const struct pk_globals *shared = globals_of();

    if (!shared)
        return -1;
    struct work_search search = {bpf_get_smp_processor_id(), shared->work_areas};

    if (work_take(search.first))
        return (int)search.first;
    /* One idle turn at the end tells "none" from "the last one". */
    __u32 turns = bpf_loop(search.count + 1, work_try, &search, 0);

    return turns <= search.count ? (int)((search.first + turns - 1) % search.count) : -1;
}

/* Clears the verdict and the record, but for its actor. */
PK_FUNCTION int work_reset(struct work *work, __u32 type)
{
    if (!work)
        return 0;
    work->epoch = settled_epoch();
    work->verdict = (struct pk_verdict){0};
    work->question.own_server = 0;
    work->names_only = 0;
    work->text_size = 0;
    work->record.type = type;
    work->record.flags = 0;
    __builtin_memset(&work->record.detail, 0, sizeof(work->record.detail));
    __builtin_memset(work->record.text_size, 0, sizeof(work->record.text_size));
    __builtin_memset(work->record.text_flags, 0, sizeof(work->record.text_flags));
    return 0;
}

PK_INLINE struct work *work_claim(void)
{
    int index = work_find();

    return index < 0 ? NULL : bpf_map_lookup_elem(&work_areas, &index);
}

PK_INLINE void work_release(struct work *work)
{
    (void)__sync_lock_test_and_set(&work->busy, 0);
}

/* Whether any of a session's policies is in enforce mode. One that has ended allows nothing. */
PK_FUNCTION int is_enforcing(__u64 id, __u32 slot)
{
    const struct pk_session *session = session_of(id, slot);

    for (int i = 0; session && i < PK_LAYERS_MAX && i < session->layer_count; i++) {
        if (!(session->layers[i] & PK_LAYER_AUDIT))
            return 1;
    }
    return !session;
}

/* For a hook that got no work area: counts the loss, and says whether to deny. */
PK_FUNCTION int work_missing(__u64 id, __u32 slot)
{
    struct pk_session *session = session_of(id, slot);

    if (session)
        __sync_fetch_and_add(&session->lost[PK_LOSS_SCRATCH], 1);
    return is_enforcing(id, slot);
}

/* A work area for a record of `type` about a member, or null. */
PK_INLINE struct work *work_for(const struct pk_member *member, __u64 task, __u32 type)
{
    struct work *work = work_claim();

    if (work) {
        work->session = member->session;
        work->slot = member->slot;
        work->task = task;
        work->subject = member->subject;
        actor_set_member(&work->record.actor, member);
        work_reset(work, type);
    }
    return work;
}

/* Runs `judge(work)` for the current task, which is `member`, and gives whether it denies. */
#define JUDGE(member, type, judge)                                                                 \
    ({                                                                                             \
        struct work *work = work_for((member), bpf_get_current_task(), (type));                    \
        int denied_ = work ? (judge) : work_missing((member)->session, (member)->slot);            \
        if (work)                                                                                  \
            work_release(work);                                                                    \
        denied_;                                                                                   \
    })

/* Points the matcher and the question at one of the session's policies. Gives how many they are, or
 * 0 past the last. */
PK_FUNCTION int layer_open(struct work *work, __u32 index)
{
    const struct pk_session *session = work ? session_of(work->session, work->slot) : NULL;

    if (!session || index >= session->layer_count)
        return 0;
    __u32 layer = *(volatile __u32 *)&session->layers[pk_index(index, PK_LAYERS_MAX)];

    pk_match_open(&work->match, PK_LAYER_SLOT(layer));
    work->question.subject = work->subject;
    if (index < session->inherited_layers)
        work->question.subject.role = PK_ROLE_TOOL;
    work->question.audit = (layer & PK_LAYER_AUDIT) != 0;
    work->question.layer = index;
    if ((work->question.grants = session->grants))
        work->question.lift = (struct pk_lift){0};
    return session->layer_count;
}

#define for_each_layer(work)                                                                       \
    for (__u32 layer_ = 0, layers_ = 1;                                                            \
         layer_ < PK_LAYERS_MAX && layer_ < layers_ && (layers_ = layer_open((work), layer_));     \
         layer_++)

/* Weighs the open layer's guards, for this access, into the verdict. */
PK_INLINE void layer_decide(struct work *work, __u8 access)
{
    work->question.access = access;
    pk_decide(&work->match, &work->question, &work->verdict);
}

PK_INLINE void layer_decide_operation(struct work *work, enum pk_operation operation)
{
    pk_decide_operation(&work->match, operation, &work->question, &work->verdict);
}

PK_INLINE bool is_denied(const struct work *work)
{
    return work->verdict.outcome == PK_DENIED;
}

PK_INLINE __u8 record_level(const struct work *work)
{
    const struct pk_session *session = session_at(work->slot);

    return session ? session->record : PK_RECORD_ACTIVITY;
}
