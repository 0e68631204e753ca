/*
 * Finding the grants for the thing that is being judged. Call these between matching and deciding.
 * In a session with no grants they cost one test.
 */
#pragma once

#include "lib/place.h"

PK_INLINE bool has_grants(const struct work *work)
{
    return work->question.grants != 0;
}

PK_INLINE void lift_clear(struct work *work)
{
    work->question.lift = (struct pk_lift){0};
}

PK_INLINE void lift_add(struct work *work, enum pk_grant_kind kind, __u64 what, __u64 detail)
{
    pk_lift_add(&work->question.lift, work->question.grants, pk_grant_key(kind, what, detail));
}

PK_STEP lift_climb(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct granted_path *path = &work->granted_path;
    __u64 dentry = path->at.dentry;

    if (place_climb(&path->at) == CLIMB_TOP)
        return 1;
    name_of_dentry(&work->match.name, dentry);
    __u64 name = pk_hash_name(&work->match.hasher, &work->match.name);

    path->names[pk_index(turn, PK_GRANT_DEPTH_MAX)] = name;
    path->count++;
    path->key = pk_mix(path->key, name);
    /* Where an overlay's layer starts is not known, so each end of the path is tried. */
    if (path->in_layer)
        lift_add(work, PK_GRANT_LAYER_FILE, path->key, 0);
    return 0;
}

PK_STEP lift_descend(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct granted_path *path = &work->granted_path;

    path->key = pk_mix(path->key, path->names[pk_index(--path->count, PK_GRANT_DEPTH_MAX)]);
    lift_add(work, PK_GRANT_FOLDER, path->key, 0);
    return 0;
}

/*
 * A file is known by its path within its filesystem. That is the same in every sandbox, and no
 * mount or symbolic link can give it to another file.
 */
PK_FUNCTION int lift_find_path(struct work *work, const struct place *place)
{
    if (!work || !place)
        return 0;
    struct granted_path *path = &work->granted_path;
    __u64 filesystem = KPOINTER(dentry, place->dentry, d_sb);

    lift_clear(work);
    path->at = (struct place){.dentry = place->dentry};
    path->in_layer = !place->mount;
    path->key = path->count = 0;
    work_loop(work, PK_GRANT_DEPTH_MAX, lift_climb);
    if (path->at.dentry != KPOINTER(super_block, filesystem, s_root))
        return 0;
    path->key = pk_path_start(KREAD(super_block, filesystem, s_dev));
    lift_add(work, PK_GRANT_FOLDER, path->key, 0);
    work_loop(work, path->count, lift_descend);
    lift_add(work, PK_GRANT_FILE, path->key, 0);
    return 0;
}

PK_INLINE void lift_path(struct work *work, const struct place *place)
{
    if (has_grants(work))
        lift_find_path(work, place);
}

/* As lift_path(), where only the matcher's guards can deny. */
PK_INLINE void lift_guarded_path(struct work *work, const struct place *place)
{
    if (has_grants(work) && work->match.guards.count)
        lift_find_path(work, place);
}

PK_INLINE void lift_only(struct work *work, enum pk_grant_kind kind, __u64 what, __u64 detail)
{
    if (!has_grants(work))
        return;
    lift_clear(work);
    lift_add(work, kind, what, detail);
}
