/*
 * compat: resolves a pathname after the system call that used it. The kernel has just walked that
 * path, so each component is in the dentry cache. If a component cannot be followed, resolution
 * stops and the rest of the path is left as text.
 */
#pragma once

#include "lib/open.h"

/* The most entries of a folder, or child mounts of a mount, that are searched for a component. */
#define RESOLVE_SIBLINGS_MAX (1 << 18)
/* The limit for a last component, which is seldom looked up twice. New entries come first. */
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

/* Whether the dentry has the wanted name, or is the wanted process's folder in /proc. */
PK_FUNCTION int resolve_is_wanted(const struct scratch *scratch, __u64 dentry)
{
    if (!scratch || !dentry)
        return 0;
    const struct resolution *state = &scratch->resolution;
    __u64 inode = KPOINTER(dentry, dentry, d_inode);

    if (!inode || KPOINTER(dentry, dentry, d_parent) != scratch->location.dentry ||
        !KPOINTER(dentry___hashed, dentry, d_hash.pprev))
        return 0;
    return state->process ? proc_task(inode) == state->process
                          : has_name(dentry, &scratch->match.name);
}

PK_STEP resolve_next_entry(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct resolution *state = &scratch->resolution;
    __u64 dentry = state->node - state->node_offset;

    if (!state->node || state->node == state->head)
        return 1;
    if (resolve_is_wanted(scratch, dentry))
        state->found = dentry;
    state->node = read_word(state->node);
    return state->found != 0;
}

/*
 * Looks the component up in the folder scratch->location, and sets resolution.found to its dentry
 * or to 0. A BPF program cannot reach the dentry hash table, so this searches the list of children.
 * That list can be very long, as in /tmp, so recent results are cached.
 */
PK_FUNCTION int resolve_entry(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct resolution *state = &scratch->resolution;
    __u64 folder = scratch->location.dentry;
    __u64 name = state->process ?: pk_hash_name(&scratch->match.hasher, &scratch->match.name);
    __u64 *kept = &state->finds[pk_index(pk_mix(folder, name), RESOLVE_FINDS)];

    state->found = resolve_is_wanted(scratch, *kept) ? *kept : 0;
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
    scratch_loop(scratch,
                 state->text[pk_index(state->at, PK_PATH_MAX)] ? RESOLVE_SIBLINGS_MAX
                                                               : RESOLVE_LAST_SIBLINGS_MAX,
                 resolve_next_entry);
    *kept = state->found;
    return state->found != 0;
}

PK_INLINE void resolve_list_mounts(struct scratch *scratch)
{
    scratch->resolution.head = scratch->location.mount + KOFFSET(mount___tree, mnt_mounts);
    scratch->resolution.node = read_word(scratch->resolution.head);
}

/* If scratch->location is a mount point, moves it to the root of the topmost mount there. */
PK_STEP resolve_next_mount(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct resolution *state = &scratch->resolution;
    __u64 mount = state->node - KOFFSET(mount___tree, mnt_child);

    if (!state->node || state->node == state->head || !is_mount_point(scratch->location.dentry))
        return 1;
    state->node = read_word(state->node);
    if (KPOINTER(mount, mount, mnt_mountpoint) == scratch->location.dentry) {
        scratch->location = (struct location){KPOINTER(mount, mount, mnt.mnt_root), mount};
        resolve_list_mounts(scratch);
    }
    return 0;
}

/* Follows "..", which stops at the process's root folder. */
PK_STEP resolve_climb(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct location root;

    location_set(&root, task_root(scratch->task));
    return (scratch->location.dentry == root.dentry && scratch->location.mount == root.mount) ||
           location_climb(&scratch->location) != CLIMB_MOUNT;
}

/* Follows a `cwd`, `root` or descriptor link in /proc, which points straight at a struct path. */
PK_FUNCTION int resolve_proc_link(struct scratch *scratch, __u64 link)
{
    __u64 inode = KPOINTER(dentry, link, d_inode), task = proc_task(inode), path = 0;

    if (!scratch || !task)
        return 0;
    if (dentry_is(link, "cwd")) {
        path = task_folder(task);
    } else if (dentry_is(link, "root")) {
        path = task_root(task);
    } else if (dentry_is(scratch->location.dentry, "fd")) {
        __u64 table = KPOINTER(files_struct, KPOINTER(task_struct, task, files), fdt);
        __u64 fd = KREAD(proc_inode___fd, inode - KOFFSET(proc_inode, vfs_inode), fd);

        if (fd < KREAD(fdtable, table, max_fds))
            path = file_path(read_word(KPOINTER(fdtable, table, fd) + fd * sizeof(void *)));
    }
    if (!KPOINTER(path, path, dentry))
        return 0;
    location_set(&scratch->location, path);
    return 1;
}

/* Prepends a symlink's target to the rest of the path, if the inode holds that target. */
PK_FUNCTION int resolve_link(struct scratch *scratch, __u64 inode)
{
    if (!scratch)
        return 0;
    struct resolution *state = &scratch->resolution;
    void *text = (void *)KPOINTER(inode___link, inode, i_link);
    long size = bpf_probe_read_kernel_str(scratch->name, PK_PATH_MAX, text) - 1;

    if (size <= 0 || size > state->at)
        return 0;
    state->at -= size;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)],
                          pk_index(size, PK_PATH_MAX), text);
    if (scratch->name[0] == '/')
        location_set(&scratch->location, task_root(scratch->task));
    return 1;
}

/*
 * If the component is /proc/self or /proc/thread-self, returns the task that it refers to;
 * otherwise returns 0. These links have no stored target. The second is rewritten to
 * /proc/self/task/self, a path that exists only here.
 */
PK_INLINE __u64 resolve_own_task(struct scratch *scratch)
{
    const union {
        char bytes[16];
        __u64 words[2];
    } self = {"self"}, thread = {"thread-self"}, below = {"/task/self"};
    const __u32 size = sizeof("/task/self") - 1;
    struct resolution *state = &scratch->resolution;
    const struct pk_name *name = &scratch->match.name;

    if (inode_magic(KPOINTER(dentry, scratch->location.dentry, d_inode)) != PROC_SUPER_MAGIC)
        return 0;
    if (name->size == 4 && (__u32)name->words[0] == self.words[0])
        return dentry_is(scratch->location.dentry, "task") ? scratch->task
                                                           : task_leader(scratch->task);
    if (name->size != 11 || name->words[0] != thread.words[0] || state->at < size)
        return 0;
    state->at -= size;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)], size, below.bytes);
    return task_leader(scratch->task);
}

/* Moves scratch->location by the component in the matcher. Returns 0 if it cannot. */
PK_FUNCTION int resolve_step(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct resolution *state = &scratch->resolution;
    const struct pk_name *name = &scratch->match.name;

    if (name->size == 1 && name->bytes[0] == '.')
        return 1;
    if (name->size == 2 && name->bytes[0] == '.' && name->bytes[1] == '.') {
        scratch_loop(scratch, PK_DEPTH_MAX, resolve_climb);
    } else {
        state->process = resolve_own_task(scratch);
        if (!resolve_entry(scratch))
            return 0;
        __u64 inode = KPOINTER(dentry, state->found, d_inode);

        if (inode_type(inode) == S_IFLNK)
            return inode_magic(inode) == PROC_SUPER_MAGIC ? resolve_proc_link(scratch, state->found)
                                                          : resolve_link(scratch, inode);
        scratch->location.dentry = state->found;
    }
    resolve_list_mounts(scratch);
    scratch_loop(scratch, RESOLVE_SIBLINGS_MAX, resolve_next_mount);
    return 1;
}

PK_STEP resolve_byte(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct resolution *state = &scratch->resolution;
    struct pk_name *name = &scratch->match.name;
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
    if (!byte && name->size && state->last == RESOLVE_ENTRY && resolve_entry(scratch))
        state->inode = KPOINTER(dentry, state->found, d_inode);
    if (!byte && !name->size)
        state->inode = KPOINTER(dentry, scratch->location.dentry, d_inode);
    if ((!byte && (!name->size || state->last != RESOLVE_TARGET)) || !resolve_step(scratch))
        return 1;
    name->size = 0;
    return 0;
}

/*
 * Resolves the current process's pathname at `address`, relative to its folder descriptor `fd`. The
 * result is a location in scratch->location and the unresolved remainder in scratch->name. That
 * remainder is normally the last component, or is empty for RESOLVE_TARGET.
 */
PK_FUNCTION int resolve(struct scratch *scratch, int fd, __u64 address, __u32 last)
{
    const __u32 links_max = 40;

    if (!scratch)
        return 0;
    struct resolution *state = &scratch->resolution;

    name_read(scratch, address, true);
    if (scratch->name[0] == '/')
        location_set(&scratch->location, task_root(scratch->task));
    else
        location_set(&scratch->location,
                     fd == AT_FDCWD ? current_folder() : file_path(current_file(fd)));
    state->at = PK_PATH_MAX - 1 - scratch->name_size;
    state->last = last;
    state->inode = 0;
    bpf_probe_read_kernel(&state->text[pk_index(state->at, PK_PATH_MAX)],
                          pk_index(scratch->name_size, PK_PATH_MAX), scratch->name);
    state->text[PK_PATH_MAX - 1] = '\0';
    scratch->match.name.size = 0;
    scratch_loop(scratch, links_max * PK_PATH_MAX, resolve_byte);
    name_read(scratch, address_of(&state->text[pk_index(state->rest, PK_PATH_MAX)]), false);
    return 0;
}
