/* Collects the grants for the object being evaluated, after matching and before deciding. */
#pragma once

#include "lib/location.h"

PK_INLINE bool has_grants(const struct scratch *scratch)
{
    return scratch->question.grants != 0;
}

PK_INLINE void lift_clear(struct scratch *scratch)
{
    scratch->question.lift = (struct pk_lift){0};
}

PK_INLINE void lift_add(struct scratch *scratch, enum pk_grant_kind kind, __u64 what, __u64 detail)
{
    pk_lift_add(&scratch->question.lift, scratch->question.grants,
                pk_grant_key(kind, what, detail));
}

PK_STEP lift_climb(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct granted_path *path = &scratch->granted_path;
    __u64 dentry = path->at.dentry;

    if (location_climb(&path->at) == CLIMB_TOP)
        return 1;
    name_of_dentry(&scratch->match.name, dentry);
    __u64 name = pk_hash_name(&scratch->match.hasher, &scratch->match.name);

    path->names[pk_index(turn, PK_GRANT_DEPTH_MAX)] = name;
    path->count++;
    path->key = pk_mix(path->key, name);
    /* The root of the overlay's layer is unknown, so every suffix of the path is tried. */
    if (path->in_layer)
        lift_add(scratch, PK_GRANT_LAYER_FILE, path->key, 0);
    return 0;
}

PK_STEP lift_descend(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct granted_path *path = &scratch->granted_path;

    path->key = pk_mix(path->key, path->names[pk_index(--path->count, PK_GRANT_DEPTH_MAX)]);
    lift_add(scratch, PK_GRANT_FOLDER, path->key, 0);
    return 0;
}

/* A grant names a file by its path within its filesystem, which no mount or symlink can change. */
PK_FUNCTION int lift_find_path(struct scratch *scratch, const struct location *location)
{
    if (!scratch || !location)
        return 0;
    struct granted_path *path = &scratch->granted_path;
    __u64 filesystem = KPOINTER(dentry, location->dentry, d_sb);

    lift_clear(scratch);
    path->at = (struct location){.dentry = location->dentry};
    path->in_layer = !location->mount;
    path->key = path->count = 0;
    scratch_loop(scratch, PK_GRANT_DEPTH_MAX, lift_climb);
    if (path->at.dentry != KPOINTER(super_block, filesystem, s_root))
        return 0;
    path->key = pk_path_start(KREAD(super_block, filesystem, s_dev));
    lift_add(scratch, PK_GRANT_FOLDER, path->key, 0);
    scratch_loop(scratch, path->count, lift_descend);
    lift_add(scratch, PK_GRANT_FILE, path->key, 0);
    return 0;
}

PK_INLINE void lift_path(struct scratch *scratch, const struct location *location)
{
    if (has_grants(scratch))
        lift_find_path(scratch, location);
}

/* Like lift_path(), for cases in which only the matcher's guards can deny. */
PK_INLINE void lift_guarded_path(struct scratch *scratch, const struct location *location)
{
    if (has_grants(scratch) && scratch->match.guards.count)
        lift_find_path(scratch, location);
}

PK_INLINE void lift_only(struct scratch *scratch, enum pk_grant_kind kind, __u64 what, __u64 detail)
{
    if (!has_grants(scratch))
        return;
    lift_clear(scratch);
    lift_add(scratch, kind, what, detail);
}
