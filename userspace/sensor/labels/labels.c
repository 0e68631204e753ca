#include "sensor/labels/labels.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/paths.h"
#include "logic/lookup.h"
#include "sensor/core.h"
#include "sensor/host.h"

DEFINE_CLEANUP(struct btf *, btf__free)

static bool leads_to_guard(const struct compiled_policy *compiled, const struct pk_set *keys)
{
    for (uint32_t i = 0; i < keys->count; i++) {
        const struct pk_entry *entry = pk_find(compiled->cells, keys->keys[i]);

        if (entry && (entry->guard.access || entry->node.flags & PK_NODE_TO_DENY))
            return true;
    }
    return false;
}

/*
 * An overlay's inode stands for a real one, which the programs see only when the file is opened. So
 * open it, and have file_open give the real inode the label in learn_label.
 */
static void label_under_overlay(struct sensor *sensor, int fd)
{
    char path[FD_PATH_SIZE];
    struct statfs filesystem;
    struct stat file;
    int real;

    if (fstatfs(fd, &filesystem) < 0 || filesystem.f_type != OVERLAYFS_SUPER_MAGIC ||
        fstat(fd, &file) < 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        return;
    __atomic_store_n(&sensor->globals->learner, sensor->task, __ATOMIC_SEQ_CST);
    real = open(fd_path(path, fd), O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
    __atomic_store_n(&sensor->globals->learner, 0, __ATOMIC_SEQ_CST);
    close_fd(&real);
}

int labels_add(struct sensor *sensor, uint32_t slot, int fd, const struct pk_set *keys,
               uint64_t found_at)
{
    struct pk_request request = {.type = PK_REQUEST_LABEL, .fd = fd};
    struct pk_label *wanted = &sensor->globals->learn_label;
    int r;

    if (keys->overflowed)
        return -E2BIG;
    *wanted = (struct pk_label){.scan = found_at};
    memcpy(wanted->keys, keys->keys, keys->count * sizeof(*keys->keys));
    sensor->globals->learn_policy = slot;
    r = kernel_request(sensor->request, &request);
    /* A program's label is looked for only on the inode that exec opened, so it needs no more. */
    if (r == 0 && sensor->info.engine == ENGINE_LSM && leads_to_guard(sensor->policies[slot], keys))
        label_under_overlay(sensor, fd);
    return r;
}

void labels_note_socket(struct sensor *sensor, uint32_t slot, const struct pk_set *guards)
{
    const struct pk_label present = {0};

    for (uint32_t i = 0; i < guards->count; i++) {
        struct pk_label_key key = {.inode.number = guards->keys[i], .policy = slot};

        bpf_map_update_elem(sensor->maps[MAP_LABELS], &key, &present, BPF_ANY);
    }
}

int labels_add_step(struct sensor *sensor, uint32_t slot, int root, const struct scan_step *step)
{
    struct pk_request request = {.type = PK_REQUEST_STEP,
                                 .fd = step->fd,
                                 .slot = slot,
                                 .args = (uintptr_t)step->body,
                                 .script_fd = root};

    return kernel_request(sensor->request, &request);
}

/* The labels of one slot that are older than `time`. */
struct selection {
    struct sensor *sensor;
    uint32_t slot;
    uint64_t time;
    uint32_t copy_to;
    int result;
};

static bool is_selected(const struct selection *selection, const struct pk_label_key *key,
                        const struct pk_label *label)
{
    return key->policy == selection->slot && label->scan < selection->time;
}

static void prune_step(const void *key, const void *label, void *context)
{
    const struct selection *selection = context;
    struct sensor *sensor = selection->sensor;

    if (((const struct pk_label_key *)key)->is_step && is_selected(selection, key, label) &&
        bpf_map_delete_elem(sensor->maps[MAP_LABELS], key) == 0)
        __atomic_sub_fetch(&sensor->globals->labels[selection->slot], 1, __ATOMIC_RELAXED);
}

void labels_prune_steps(struct sensor *sensor, uint32_t slot, uint64_t time)
{
    struct selection selection = {.sensor = sensor, .slot = slot, .time = time};

    map_each_label(sensor, prune_step, &selection);
    epoch_advance(sensor);
}

static void label_merge(struct pk_label *into, const struct pk_label *from)
{
    struct pk_set set = {0};

    for (int i = 0; i < PK_SET_MAX; i++)
        pk_set_add(&set, into->keys[i]);
    for (int i = 0; i < PK_SET_MAX; i++)
        pk_set_add(&set, from->keys[i]);
    memcpy(into->keys, set.keys, sizeof(set.keys));
}

static void copy_label(const void *old_key, const void *label, void *context)
{
    struct selection *selection = context;
    struct sensor *sensor = selection->sensor;
    struct pk_label_key key = *(const struct pk_label_key *)old_key;
    struct pk_label merged = {0};

    if (selection->result < 0 || !is_selected(selection, &key, label))
        return;
    key.policy = selection->copy_to;
    if (bpf_map_lookup_elem(sensor->maps[MAP_LABELS], &key, &merged) < 0)
        __atomic_add_fetch(&sensor->globals->labels[key.policy], 1, __ATOMIC_RELAXED);
    label_merge(&merged, label);
    selection->result = bpf_map_update_elem(sensor->maps[MAP_LABELS], &key, &merged, BPF_ANY);
}

int labels_copy(struct sensor *sensor, uint32_t slot, uint32_t old_slot, uint64_t time)
{
    struct selection selection = {sensor, old_slot, time, slot, 0};
    int r = map_each_label(sensor, copy_label, &selection);

    if (sensor->globals->lacks_labels[old_slot])
        sensor->globals->lacks_labels[slot] = 1;
    epoch_advance(sensor);
    return r ?: selection.result;
}

/* In bytes, or -1. */
static int64_t offset_of(const struct btf *types, const struct btf_type *type, const char *name)
{
    for (uint32_t i = 0; i < btf_vlen(type); i++) {
        if (strcmp(btf__name_by_offset(types, btf_members(type)[i].name_off), name) == 0)
            return btf_member_bit_offset(type, i) / 8;
    }
    return -1;
}

static int64_t birth_offset(const struct btf *types)
{
    int id = btf__find_by_name_kind(types, "btrfs_inode", BTF_KIND_STRUCT);
    const struct btf_type *type = id > 0 ? btf__type_by_id(types, (uint32_t)id) : NULL;
    int64_t inode, nanoseconds;

    if (!type || (inode = offset_of(types, type, "vfs_inode")) < 0)
        return 0;
    if ((nanoseconds = offset_of(types, type, "i_otime_nsec")) >= 0)
        return nanoseconds - inode;
    /* Older kernels keep the time as a struct timespec64. */
    if ((nanoseconds = offset_of(types, type, "i_otime")) >= 0)
        return nanoseconds + (int64_t)sizeof(int64_t) - inode;
    return 0;
}

void labels_probe_btrfs(struct sensor *sensor)
{
    static bool has_no_offset;
    CLEANUP(btf__free_p) struct btf *kernel = NULL;
    CLEANUP(btf__free_p) struct btf *module = NULL;

    if (has_no_offset || sensor->globals->btrfs_birth || access("/sys/fs/btrfs", F_OK) < 0)
        return;
    kernel = btf__parse_raw(KERNEL_BTF);
    module = kernel ? btf__parse_raw_split("/sys/kernel/btf/btrfs", kernel) : NULL;
    sensor->globals->btrfs_birth = kernel ? birth_offset(module ?: kernel) : 0;
    has_no_offset = !sensor->globals->btrfs_birth;
}
