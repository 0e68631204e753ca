/*
 * Where btrfs keeps an inode's time of birth. It is often a module that is loaded after picket, so
 * the programs cannot be told as they load.
 */
#include <bpf/btf.h>

#include "sensor/state.h"

DEFINE_CLEANUP(struct btf *, btf__free)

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
    /* A struct timespec64. */
    if ((nanoseconds = offset_of(types, type, "i_otime")) >= 0)
        return nanoseconds + (int64_t)sizeof(int64_t) - inode;
    return 0;
}

void btrfs_probe(struct sensor *sensor)
{
    CLEANUP(btf__free_p) struct btf *kernel = NULL;
    CLEANUP(btf__free_p) struct btf *module = NULL;

    if (sensor->btrfs_probed || sensor->globals->btrfs_birth || access("/sys/fs/btrfs", F_OK) < 0)
        return;
    sensor->btrfs_probed = true;
    kernel = btf__parse_raw(KERNEL_BTF);
    if (!kernel)
        return;
    module = btf__parse_raw_split("/sys/kernel/btf/btrfs", kernel);
    sensor->globals->btrfs_birth = birth_offset(module ? module : kernel);
}
