/*
 * compat: finding where a path leads, after the call that spelled it. The kernel has just walked
 * that path, so each step is in its cache of names. Where a step cannot be followed, the look-up
 * stops, and leaves the rest of the path as it was spelled.
 */
#pragma once

#include "lib/open.h"

/* The most entries of one folder, or mounts on one mount, that a step looks through. */
#define RESOLVE_SIBLINGS_MAX (1 << 18)
/* Likewise for a path's last name, which is seldom asked for twice. New entries come first. */
#define RESOLVE_LAST_SIBLINGS_MAX 1024

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct dentry___hashed {
    struct {
        void *pprev;
    } d_hash;
};

/* From Linux 6.8. */
struct dentry___hlist {
    struct hlist_node d_sib;
    struct hlist_head d_children;
};

struct dentry___list {
    struct list_head d_child;
    struct list_head d_subdirs;
};

struct mount___tree {
    struct list_head mnt_mounts;
    struct list_head mnt_child;
};

struct inode___link {
    char *i_link;
};

struct proc_inode___fd {
    unsigned int fd;
};

#pragma clang attribute pop

/* An enum from Linux 6.15, which also renumbered the flags. */
enum dentry_flags {
    DCACHE_MOUNTED = 0x10000,
};

PK_INLINE bool is_mount_point(__u64 dentry)
{
    __u32 flag = bpf_core_enum_value_exists(enum dentry_flags, DCACHE_MOUNTED)
                     ? bpf_core_enum_value(enum dentry_flags, DCACHE_MOUNTED)
                     : DCACHE_MOUNTED;

    return KREAD(dentry, dentry, d_flags) & flag;
}

PK_INLINE bool has_name(__u64 dentry, const struct pk_name *name)
{
    __u64 text = KPOINTER(dentry, dentry, d_name.name);

    if (KREAD(dentry, dentry, d_name.len) != name->size)
        return false;
    for (__u64 i = 0; i < (PK_NAME_MAX + 1) / 8 && i * 8 < name->size; i++) {
        __u64 difference = read_word(text + i * 8) ^ name->words[i], left = name->size - i * 8;

        if (left < 8 ? difference << 8 * (8 - left) : difference)
            return false;
    }
    return true;
}

/* Whether this is the entry that the step looks for: by its name, or as a process's folder. */
PK_FUNCTION int resolve_is_wanted(const struct work *work, __u64 dentry)
{
    if (!work || !dentry)
        return 0;
    const struct resolution *state = &work->resolution;
    __u64 inode = KPOINTER(dentry, dentry, d_inode);

    if (!inode || KPOINTER(dentry, dentry, d_parent) != work->place.dentry ||
        !KPOINTER(dentry___hashed, dentry, d_hash.pprev))
        return 0;
    return state->process ? proc_task(inode) == state->process
                          : has_name(dentry, &work->match.name);
}

PK_STEP resolve_next_entry(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct resolution *state = &work->resolution;
    __u64 dentry = state->node - state->node_offset;

    if (!state->node || state->node == state->head)
        return 1;
    if (resolve_is_wanted(work, dentry))
        state->found = dentry;
    state->node = read_word(state->node);
    return state->found != 0;
}

/*
 * Sets `found` to the entry of the folder in w->place, or to 0. A program cannot reach the kernel's
 * hash table, and a folder such as /tmp can have very many entries, so the last finds are kept.
 */
PK_FUNCTION int resolve_entry(struct work *work)
{
    if (!work)
        return 0;
    struct resolution *state = &work->resolution;
    __u64 folder = work->place.dentry;
    __u64 name = state->process ?: pk_hash_name(&work->match.hasher, &work->match.name);
    __u64 *kept = &state->finds[pk_index(pk_mix(folder, name), RESOLVE_FINDS)];

    state->found = resolve_is_wanted(work, *kept) ? *kept : 0;
    if (state->found)
        return 1;
    if (bpf_core_field_exists(((struct dentry___hlist *)0)->d_sib)) {
        state->head = folder + KOFFSET(dentry___hlist, d_children);
        state->node_offset = KOFFSET(dentry___hlist, d_sib);
    } else {
        state->head = folder + KOFFSET(dentry___list, d_subdirs);
        state->node_offset = KOFFSET(dentry___list, d_child);
    }
    state->node = read_word(state->head);
    work_loop(work,
              state->text[pk_index(state->at, PK_PATH_MAX)] ? RESOLVE_SIBLINGS_MAX
                                                            : RESOLVE_LAST_SIBLINGS_MAX,
              resolve_next_entry);
    *kept = state->found;
    return state->found != 0;
}

PK_INLINE void resolve_list_mounts(struct work *work)
{
    work->resolution.head = work->place.mount + KOFFSET(mount___tree, mnt_mounts);
    work->resolution.node = read_word(work->resolution.head);
}

/* Moves w->place into what is mounted on it, and into what is mounted on that. */
PK_STEP resolve_next_mount(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct resolution *state = &work->resolution;
    __u64 mount = state->node - KOFFSET(mount___tree, mnt_child);

    if (!state->node || state->node == state->head || !is_mount_point(work->place.dentry))
        return 1;
    state->node = read_word(state->node);
    if (KPOINTER(mount, mount, mnt_mountpoint) == work->place.dentry) {
        work->place = (struct place){KPOINTER(mount, mount, mnt.mnt_root), mount};
        resolve_list_mounts(work);
    }
    return 0;
}

/* For "..", which stops at the process's root. */
PK_STEP resolve_climb(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct place root;

    place_set(&root, task_root(work->task));
    return (work->place.dentry == root.dentry && work->place.mount == root.mount) ||
           place_climb(&work->place) != CLIMB_MOUNT;
}

/* A process's `cwd`, `root` or descriptor, which leads straight to a place. */
PK_FUNCTION int resolve_proc_link(struct work *work, __u64 link)
{
    __u64 inode = KPOINTER(dentry, link, d_inode), task = proc_task(inode), path = 0;

    if (!work || !task)
        return 0;
    if (dentry_is(link, "cwd")) {
        path = task_folder(task);
    } else if (dentry_is(link, "root")) {
        path = task_root(task);
    } else if (dentry_is(work->place.dentry, "fd")) {
        __u64 table = KPOINTER(files_struct, KPOINTER(task_struct, task, files), fdt);
        __u64 fd = KREAD(proc_inode___fd, inode - KOFFSET(proc_inode, vfs_inode), fd);

        if (fd < KREAD(fdtable, table, max_fds))
            path = file_path(read_word(KPOINTER(fdtable, table, fd) + fd * sizeof(void *)));
    }
    if (!KPOINTER(path, path, dentry))
        return 0;
    place_set(&work->place, path);
    return 1;
}

/* Puts a link's text before the rest of the path. Only a short one is kept in its inode. */
PK_FUNCTION int resolve_link(struct work *work, __u64 inode)
{
    if (!work)
        return 0;
    struct resolution *state = &work->resolution;
    void *text = (void *)KPOINTER(inode___link, inode, i_link);
    long size = bpf_probe_read_kernel_str(work->name, PK_PATH_MAX, text) - 1;

    if (size <= 0 || size > state->at)
        return 0;
    state->at -= size;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)],
                          pk_index(size, PK_PATH_MAX), text);
    if (work->name[0] == '/')
        place_set(&work->place, task_root(work->task));
    return 1;
}

/*
 * The task whose folder the name stands for, or 0. /proc/self and /proc/thread-self have no stored
 * text. The second is followed as /proc/self/task/self, a name that procfs itself does not have.
 */
PK_INLINE __u64 resolve_own_task(struct work *work)
{
    const union {
        char bytes[16];
        __u64 words[2];
    } self = {"self"}, thread = {"thread-self"}, below = {"/task/self"};
    const __u32 size = sizeof("/task/self") - 1;
    struct resolution *state = &work->resolution;
    const struct pk_name *name = &work->match.name;

    if (inode_magic(KPOINTER(dentry, work->place.dentry, d_inode)) != PROC_SUPER_MAGIC)
        return 0;
    if (name->size == 4 && (__u32)name->words[0] == self.words[0])
        return dentry_is(work->place.dentry, "task") ? work->task : task_leader(work->task);
    if (name->size != 11 || name->words[0] != thread.words[0] || state->at < size)
        return 0;
    state->at -= size;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)], size, below.bytes);
    return task_leader(work->task);
}

/* Moves w->place by the name in the matcher. Gives 0 if it cannot. */
PK_FUNCTION int resolve_step(struct work *work)
{
    if (!work)
        return 0;
    struct resolution *state = &work->resolution;
    const struct pk_name *name = &work->match.name;

    if (name->size == 1 && name->bytes[0] == '.')
        return 1;
    if (name->size == 2 && name->bytes[0] == '.' && name->bytes[1] == '.') {
        work_loop(work, PK_DEPTH_MAX, resolve_climb);
    } else {
        state->process = resolve_own_task(work);
        if (!resolve_entry(work))
            return 0;
        __u64 inode = KPOINTER(dentry, state->found, d_inode);

        if (inode_type(inode) == S_IFLNK)
            return inode_magic(inode) == PROC_SUPER_MAGIC ? resolve_proc_link(work, state->found)
                                                          : resolve_link(work, inode);
        work->place.dentry = state->found;
    }
    resolve_list_mounts(work);
    work_loop(work, RESOLVE_SIBLINGS_MAX, resolve_next_mount);
    return 1;
}

PK_STEP resolve_byte(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct resolution *state = &work->resolution;
    struct pk_name *name = &work->match.name;
    char byte = state->text[pk_index(state->at, PK_PATH_MAX)];
    char next = state->text[pk_index(state->at + 1, PK_PATH_MAX)];

    if (!name->size)
        state->rest = state->at;
    if (byte && byte != '/') {
        name->bytes[pk_index(name->size, PK_NAME_MAX + 1)] = byte;
        name->size += name->size < PK_NAME_MAX;
    }
    if (byte && (byte != '/' || !name->size || !next || next == '/')) {
        state->at++;
        return 0;
    }
    state->process = 0;
    if (!byte && name->size && state->last == RESOLVE_ENTRY && resolve_entry(work))
        state->inode = KPOINTER(dentry, state->found, d_inode);
    if (!byte && !name->size)
        state->inode = KPOINTER(dentry, work->place.dentry, d_inode);
    if ((!byte && (!name->size || state->last != RESOLVE_TARGET)) || !resolve_step(work))
        return 1;
    name->size = 0;
    return 0;
}

/*
 * Follows the current process's path at `address` from its folder `fd`. It leaves a place in
 * w->place, and what is left of the path in w->name: the last name, or nothing for RESOLVE_TARGET.
 */
PK_FUNCTION int resolve(struct work *work, int fd, __u64 address, __u32 last)
{
    const __u32 links_max = 40;

    if (!work)
        return 0;
    struct resolution *state = &work->resolution;

    name_read(work, address, true);
    if (work->name[0] == '/')
        place_set(&work->place, task_root(work->task));
    else
        place_set(&work->place, fd == AT_FDCWD ? current_folder() : file_path(current_file(fd)));
    state->at = PK_PATH_MAX - 1 - work->name_size;
    state->last = last;
    state->inode = 0;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)],
                          pk_index(work->name_size, PK_PATH_MAX), work->name);
    state->text[PK_PATH_MAX - 1] = '\0';
    work->match.name.size = 0;
    work_loop(work, links_max * PK_PATH_MAX, resolve_byte);
    name_read(work, address_of(&state->text[pk_index(state->rest, PK_PATH_MAX)]), false);
    return 0;
}
