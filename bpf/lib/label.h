/* A label attaches guards or pattern nodes to an inode, so that they apply under any name. */
#pragma once

#include "lib/location.h"

HASH_MAP(labels, struct pk_label_key, struct pk_label, PK_LABELS_MAX, BPF_F_NO_PREALLOC);

PK_INLINE __u64 *filter_word(struct pk_globals *shared, __u64 number, __u64 *bit)
{
    __u64 hash = number * 0x9e3779b97f4a7c15ULL >> 40;

    *bit = 1ULL << hash % 64;
    return &shared->filter[pk_index(hash / 64, PK_FILTER_WORDS)];
}

PK_INLINE bool may_be_labelled(__u64 number)
{
    struct pk_globals *shared = globals_of();
    __u64 bit;

    return shared && *filter_word(shared, number, &bit) & bit;
}

PK_FUNCTION int label_key_set(struct pk_label_key *key, __u64 inode, __u32 policy)
{
    const struct pk_globals *shared = globals_of();

    if (!key || !shared)
        return 0;
    key->inode.number = KREAD(inode, inode, i_ino);
    key->inode.device = KREAD(super_block, KPOINTER(inode, inode, i_sb), s_dev);
    key->inode.generation = KREAD(inode, inode, i_generation);
    /*
     * btrfs subvolumes reuse inode and generation numbers, so the creation time is mixed in. A
     * snapshot's files keep that time, and so keep their labels.
     */
    if (shared->btrfs_birth && inode_magic(inode) == BTRFS_SUPER_MAGIC)
        key->inode.generation ^= (__u32)read_word(inode + shared->btrfs_birth);
    key->policy = policy;
    key->is_step = 0;
    return 0;
}

PK_INLINE struct pk_label *label_find(struct scratch *scratch, __u64 inode)
{
    if (!inode || !may_be_labelled(KREAD(inode, inode, i_ino)))
        return NULL;
    struct pk_label_key key = {0};

    label_key_set(&key, inode, scratch->match.policy);
    return bpf_map_lookup_elem(&labels, &key);
}

/* Returns the inode's word in the Bloom filter of lost labels, and sets `*bits` to its bits. */
PK_INLINE __u64 *lost_word(struct pk_globals *shared, const struct pk_inode *inode, __u64 *bits)
{
    __u64 hash = pk_mix(pk_mix(shared->seed[1], inode->number),
                        (__u64)inode->device << 32 | inode->generation);

    *bits = 1ULL << hash % 64 | 1ULL << (hash >> 6) % 64 | 1ULL << (hash >> 12) % 64;
    return &shared->lost_filter[pk_index(hash >> 18, PK_LOST_FILTER_WORDS)];
}

/*
 * Marks an inode whose label could not be stored. The Bloom filter cannot overflow, but it does not
 * say which rule applied, so the policy's sessions are denied all access to the inode.
 */
PK_FUNCTION int label_lose(__u64 inode, __u32 policy)
{
    struct pk_globals *shared = globals_of();
    struct pk_label_key key = {0};
    __u64 bits;

    if (!shared)
        return 0;
    label_key_set(&key, inode, policy);
    __u64 *word = filter_word(shared, key.inode.number, &bits);

    __sync_fetch_and_or(word, bits);
    word = lost_word(shared, &key.inode, &bits);
    __sync_fetch_and_or(word, bits);
    shared->lacks_labels[pk_index(policy, PK_POLICIES_MAX)] = 1;
    __sync_fetch_and_add(&shared->labels_lost, 1);
    epoch_advance();
    return 0;
}

PK_INLINE bool label_is_lost(const struct pk_label_key *key)
{
    struct pk_globals *shared = globals_of();
    __u64 bits;

    if (!shared || !shared->lacks_labels[pk_index(key->policy, PK_POLICIES_MAX)])
        return false;
    const __u64 *word = lost_word(shared, &key->inode, &bits);

    return (*word & bits) == bits;
}

/* Adds a folder's label to the matcher's nodes, or any other inode's label to its guards. */
PK_FUNCTION int label_apply(struct scratch *scratch, __u64 inode, int folder)
{
    if (!scratch || !inode || !may_be_labelled(KREAD(inode, inode, i_ino)))
        return 0;
    struct pk_set *set = folder ? &scratch->match.nodes : &scratch->match.guards;
    struct pk_label_key key = {0};

    label_key_set(&key, inode, scratch->match.policy);
    if (label_is_lost(&key))
        set->overflowed = 1;
    const struct pk_label *label = bpf_map_lookup_elem(&labels, &key);

    /* Without generation numbers, the label may be that of an earlier inode with this number. */
    if (!label || (inode_type(inode) == S_IFDIR) != (folder != 0))
        return 0;
    for (int i = 0; i < PK_SET_MAX; i++)
        pk_set_add(set, label->keys[i]);
    return 1;
}

/* Returns 0 if the label is full. */
PK_FUNCTION int label_insert(struct pk_label *label, __u64 key)
{
    if (!label || !key)
        return 1;
    for (int i = 0; i < PK_SET_MAX; i++) {
        if (label->keys[i] == key)
            return 1;
    }
    for (int i = 0; i < PK_SET_MAX; i++) {
        if (__sync_val_compare_and_swap(&label->keys[i], 0, key) == 0) {
            epoch_advance();
            return 1;
        }
    }
    return 0;
}

/* Returns the label, creating it if necessary. Returns null if a limit has been reached. */
PK_INLINE struct pk_label *label_make(const struct pk_label_key *key)
{
    static const struct pk_label blank;
    struct pk_globals *shared = globals_of();
    __u32 *count = shared ? &shared->labels[pk_index(key->policy, PK_POLICIES_MAX)] : NULL;

    if (count && *count < PK_POLICY_LABELS_MAX &&
        bpf_map_update_elem(&labels, key, &blank, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(count, 1);
    return bpf_map_lookup_elem(&labels, key);
}

/* Adds scratch->label to the inode's label for `policy`. Returns 0 if a limit has been reached. */
PK_FUNCTION int label_add(struct scratch *scratch, __u64 inode, __u32 policy)
{
    struct pk_globals *shared = globals_of();
    struct pk_label_key key = {0};
    int added = 1;
    __u64 bit;

    if (!scratch || !shared)
        return 0;
    label_key_set(&key, inode, policy);
    __u64 *word = filter_word(shared, key.inode.number, &bit);

    __sync_fetch_and_or(word, bit);
    struct pk_label *label = label_make(&key);

    if (!label)
        return 0;
    for (int i = 0; i < PK_SET_MAX; i++)
        added &= label_insert(label, scratch->label.keys[i]);
    if (scratch->label.scan)
        label->scan = scratch->label.scan;
    return added;
}

/* Adds the label that the collector has put in the globals. Returns 0 if it could not be stored. */
PK_FUNCTION int label_from_collector(__u64 inode)
{
    const struct pk_globals *shared = globals_of();
    int added = 0;

    if (!shared)
        return 0;
    struct scratch *scratch = scratch_claim();

    if (scratch) {
        scratch->label = shared->learn_label;
        added = label_add(scratch, inode, shared->learn_policy);
        scratch_release(scratch);
    }
    if (!added)
        label_lose(inode, shared->learn_policy);
    return added;
}
