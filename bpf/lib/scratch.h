/*
 * The scratch memory in which a hook evaluates an action and builds its record. Hooks can be
 * preempted, so two tasks could share a per-CPU area. Each hook therefore claims an area from a
 * pool.
 */
#pragma once

#include "lib/dns_scratch.h"
#include "lib/task.h"

#define TEXT_MAX 16384
#define CHAIN_MAX 512

struct location {
    __u64 dentry;
    __u64 mount; /* a struct mount, or 0 to stay within the filesystem */
};

struct walk {
    struct location leaf;
    struct location at;
    struct location done; /* the deepest location matched so far */
    __u32 pending;        /* entries of the chain that are yet to be matched */
    __u32 climbed;
    __u32 reached; /* the climb ended at the root or at `done`, as expected */
    __u32 finished;
    __u32 from_cache; /* the first climb ended at a folder in the negative cache */
    __u64 view;       /* folder_view() */
};

/* A folder's reversed path, cached from an earlier record. */
#define FOLDER_TEXT_BITS 4
struct folder_text {
    __u64 hash;
    __u64 size;
    __u64 words[14];
};

/* For lib/grant.h. */
struct granted_path {
    struct location at;
    __u64 key;
    __u32 count;
    __u32 in_layer;
    __u64 names[PK_GRANT_DEPTH_MAX]; /* the hashes of the components, last first */
};

/* For lib/step.h: what the walk's current location inherits through symlinks. */
struct linked {
    __u64 active; /* if zero, the next four sets are empty */
    struct pk_set steps;
    struct pk_set nodes;
    struct pk_set guards; /* these also apply to everything below the location */
    struct pk_set above;  /* keys from pk_above_key() */
    struct pk_set found;  /* the steps and guards that walk_location() met on either path */
    struct pk_set spare;
};

/* For lib/link.h: the link that is being followed. */
#define LINK_NAMES_MAX 64
struct link_scratch {
    struct pk_set keys;     /* the keys that its target inherits */
    struct pk_set above;    /* the keys for the folders on the way to the target */
    struct location folder; /* the folder that the target's components start from */
    __u64 root;             /* the dentry of the root folder */
    __u64 step;
    __u32 named;        /* a pattern names the link explicitly */
    __u32 guarded;      /* it has a guard of its own */
    __u32 denies_below; /* a path below it may have a guard that denies */
    __u32 unknown;
    __u32 no_room;
    __u32 count;
    __u64 hashes[LINK_NAMES_MAX];
    __u64 words[LINK_NAMES_MAX]; /* the components that are short enough for WORD() */
};

/* What to do with the last component of a path. */
enum resolve_last {
    RESOLVE_GONE,   /* nothing, since the call has removed it */
    RESOLVE_ENTRY,  /* find its inode */
    RESOLVE_TARGET, /* follow it */
};

/* For lib/resolve.h. */
#define RESOLVE_FINDS 256
struct resolution {
    /*
     * The path is stored at the end of this buffer, so that a link's target can be put in front of
     * it. The verifier cannot see that a copy ends within the buffer, so PK_PATH_MAX bytes of other
     * fields must follow.
     */
    char text[PK_PATH_MAX];
    char names[2][PK_PATH_MAX]; /* the unresolved remainder of each path of the call */
    __u32 at;
    __u32 rest; /* offset of the component that is being read */
    __u32 last;
    __u32 node_offset;
    __u64 head, node; /* the head of the list being searched, and the current node */
    __u64 process;    /* if set, look for this task's folder in /proc and not for a name */
    __u64 found;      /* a dentry */
    __u64 inode;      /* what the whole path names, or 0 if that is not known */
    __u64 finds[RESOLVE_FINDS];
};

struct scratch {
    __u32 busy;
    __u32 slot;
    __u64 session;
    __u64 task;  /* 0 for a packet, whose actor comes from its socket */
    __u64 epoch; /* cacheable_epoch() */
    struct pk_subject subject;
    struct pk_question question;
    struct pk_verdict verdict;
    struct pk_match match;
    struct walk walk;
    struct linked linked;

    /* The object being evaluated. */
    struct location location;
    struct location new_location; /* the new name of a rename or link */
    __u64 inode;
    __u64 target; /* a task */
    __u32 name_size;
    __u32 names_only; /* ignore the label of `inode` */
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

    /*
     * A record and its texts are sent in one piece, so they are adjacent. The verifier cannot see
     * that a text ends within TEXT_MAX, so PK_ARGS_MAX bytes of other fields must follow.
     */
    struct pk_record record;
    char text[TEXT_MAX];
    char name[PK_PATH_MAX]; /* an unresolved path, as a process gave it */
    struct location chain[CHAIN_MAX];
    struct link_scratch link;
    struct dns_scratch dns;
    struct granted_path granted_path;
    struct folder_text folder_texts[1 << FOLDER_TEXT_BITS];
#if PK_COMPAT
    struct resolution resolution;
#endif
};

/* The loader sets the size. */
ARRAY_MAP(work_areas, struct scratch, 1, 0);

PK_INLINE struct scratch *scratch_of(void *context)
{
    return pk_loop_state(context);
}

PK_INLINE void scratch_loop(struct scratch *scratch, __u32 count, long (*step)(__u64, void *))
{
    struct pk_loop_context loop = {scratch};

    bpf_loop(count, step, &loop, 0);
}

struct scratch_search {
    __u32 first;
    __u32 count;
};

PK_INLINE bool scratch_take(__u32 index)
{
    struct scratch *scratch = bpf_map_lookup_elem(&work_areas, &index);

    return scratch && __sync_val_compare_and_swap(&scratch->busy, 0, 1) == 0;
}

PK_STEP scratch_try(__u64 turn, void *context)
{
    const struct scratch_search *search = context;

    return turn < search->count && scratch_take((search->first + (__u32)turn) % search->count);
}

/* Claims a free scratch area and returns its index, or -1 if none is free. */
PK_FUNCTION int scratch_find(void)
{
    const struct pk_globals *shared = globals_of();

    if (!shared)
        return -1;
    struct scratch_search search = {bpf_get_smp_processor_id(), shared->work_areas};

    if (scratch_take(search.first))
        return (int)search.first;
    /* The extra iteration lets the count tell "none was free" from "the last was free". */
    __u32 turns = bpf_loop(search.count + 1, scratch_try, &search, 0);

    return turns <= search.count ? (int)((search.first + turns - 1) % search.count) : -1;
}

/* Clears the verdict and the record, except for the record's actor. */
PK_FUNCTION int scratch_reset(struct scratch *scratch, __u32 type)
{
    if (!scratch)
        return 0;
    scratch->epoch = cacheable_epoch();
    scratch->verdict = (struct pk_verdict){0};
    scratch->question.own_server = 0;
    scratch->names_only = 0;
    scratch->text_size = 0;
    scratch->record.type = type;
    scratch->record.flags = 0;
    __builtin_memset(&scratch->record.detail, 0, sizeof(scratch->record.detail));
    __builtin_memset(scratch->record.text_size, 0, sizeof(scratch->record.text_size));
    __builtin_memset(scratch->record.text_flags, 0, sizeof(scratch->record.text_flags));
    return 0;
}

PK_INLINE struct scratch *scratch_claim(void)
{
    int index = scratch_find();

    return index < 0 ? NULL : bpf_map_lookup_elem(&work_areas, &index);
}

PK_INLINE void scratch_release(struct scratch *scratch)
{
    (void)__sync_lock_test_and_set(&scratch->busy, 0);
}

/* Whether any of a session's policies is in enforce mode, or the session has ended. */
PK_FUNCTION int is_enforcing(__u64 id, __u32 slot)
{
    const struct pk_session *session = session_of(id, slot);

    for (int i = 0; session && i < PK_LAYERS_MAX && i < session->layer_count; i++) {
        if (!(session->layers[i] & PK_LAYER_AUDIT))
            return 1;
    }
    return !session;
}

/* Call when no scratch area is free. Counts the loss, and returns whether to deny the action. */
PK_FUNCTION int scratch_missing(__u64 id, __u32 slot)
{
    struct pk_session *session = session_of(id, slot);

    if (session)
        __sync_fetch_and_add(&session->lost[PK_LOSS_SCRATCH], 1);
    return is_enforcing(id, slot);
}

/* Claims a scratch area for a record of `type` about a member. Returns null if none is free. */
PK_INLINE struct scratch *scratch_for(const struct pk_member *member, __u64 task, __u32 type)
{
    struct scratch *scratch = scratch_claim();

    if (scratch) {
        scratch->session = member->session;
        scratch->slot = member->slot;
        scratch->task = task;
        scratch->subject = member->subject;
        actor_set_member(&scratch->record.actor, member);
        scratch_reset(scratch, type);
    }
    return scratch;
}

/* Evaluates `expression` with `scratch` claimed, or scratch_missing() if no area is free. */
#define EVALUATE(member, type, expression)                                                         \
    ({                                                                                             \
        struct scratch *scratch = scratch_for((member), bpf_get_current_task(), (type));           \
        int denied_ = scratch ? (expression) : scratch_missing((member)->session, (member)->slot); \
        if (scratch)                                                                               \
            scratch_release(scratch);                                                              \
        denied_;                                                                                   \
    })

/* Makes policy `index` the current layer. Returns the number of layers, or 0 past the last. */
PK_FUNCTION int layer_open(struct scratch *scratch, __u32 index)
{
    const struct pk_session *session = scratch ? session_of(scratch->session, scratch->slot) : NULL;

    if (!session || index >= session->layer_count)
        return 0;
    __u32 layer = *(volatile __u32 *)&session->layers[pk_index(index, PK_LAYERS_MAX)];

    pk_match_open(&scratch->match, PK_LAYER_SLOT(layer));
    scratch->question.subject = scratch->subject;
    if (index < session->inherited_layers)
        scratch->question.subject.role = PK_ROLE_TOOL;
    scratch->question.audit = (layer & PK_LAYER_AUDIT) != 0;
    scratch->question.layer = index;
    if ((scratch->question.grants = session->grants))
        scratch->question.lift = (struct pk_lift){0};
    return session->layer_count;
}

#define for_each_layer(scratch)                                                                    \
    for (__u32 layer_ = 0, layers_ = 1;                                                            \
         layer_ < PK_LAYERS_MAX && layer_ < layers_ && (layers_ = layer_open((scratch), layer_));  \
         layer_++)

PK_INLINE void layer_decide(struct scratch *scratch, __u8 access)
{
    scratch->question.access = access;
    pk_decide(&scratch->match, &scratch->question, &scratch->verdict);
}

PK_INLINE void layer_decide_operation(struct scratch *scratch, enum pk_operation operation)
{
    pk_decide_operation(&scratch->match, operation, &scratch->question, &scratch->verdict);
}

PK_INLINE bool is_denied(const struct scratch *scratch)
{
    return scratch->verdict.outcome == PK_DENIED;
}

PK_INLINE __u8 record_level(const struct scratch *scratch)
{
    const struct pk_session *session = session_at(scratch->slot);

    return session ? session->record : PK_RECORD_ACTIVITY;
}
