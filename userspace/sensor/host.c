#include "sensor/host.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/mountinfo.h"

static struct btf *kernel_types;

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static int check_privilege(struct error *error)
{
    AUTO_CLOSE int map = -1;

    if (geteuid() != 0)
        return error_set(error, EPERM,
                         "loading BPF programs needs root: run picket with sudo, or have the "
                         "administrator start 'picket daemon'");
    if (!has_capability(CAP_SYS_ADMIN))
        return error_set(error, EPERM,
                         "root lacks the privilege CAP_SYS_ADMIN here: run picket on the host, or "
                         "in a privileged container");
    map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, NULL);
    if (map == -ENOSYS)
        return error_set(error, ENOSYS,
                         "this kernel has no BPF: use one built with CONFIG_BPF_SYSCALL=y");
    if (map < 0)
        return error_set(error, map,
                         "root may not use bpf() here (%s): run picket with the host's privileges, "
                         "outside any user namespace, seccomp filter or other picket session",
                         strerror(-map));
    return 0;
}

int host_check(struct error *error)
{
    int r = check_privilege(error);

    if (r < 0)
        return r;
    if (!kernel_types)
        kernel_types = btf__parse_raw(KERNEL_BTF);
    if (!kernel_types)
        return error_set(error, ENOTSUP,
                         "there is no BTF in " KERNEL_BTF " (%s): mount sysfs, or use a kernel "
                         "built with CONFIG_DEBUG_INFO_BTF=y",
                         strerror(errno));
    return 0;
}

void host_free_types(void)
{
    btf__free(take_ptr(kernel_types));
}

bool host_has_function(const char *name)
{
    return btf__find_by_name_kind(kernel_types, name, BTF_KIND_FUNC) > 0;
}

bool host_has_unix_hooks(void)
{
    int id = btf__find_by_name_kind(kernel_types, "bpf_attach_type", BTF_KIND_ENUM);
    const struct btf_type *type = id > 0 ? btf__type_by_id(kernel_types, (uint32_t)id) : NULL;

    for (int i = 0; type && i < btf_vlen(type); i++) {
        if (!strcmp(btf__name_by_offset(kernel_types, btf_enum(type)[i].name_off),
                    "BPF_CGROUP_UNIX_CONNECT"))
            return true;
    }
    return false;
}

/* Many hosts have not mounted securityfs, so this reads it through a private mount. */
static int read_securityfs(const char *name, struct buf *line)
{
    AUTO_CLOSE int context = fsopen("securityfs", FSOPEN_CLOEXEC);
    AUTO_CLOSE int mount = -1;
    int r;

    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (mount = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)) < 0)
        return -errno;
    r = read_file(mount, name, 4096, line);
    line->size = strcspn(buf_string(line), "\n");
    return r;
}

int host_explain_refusal(struct error *error)
{
    AUTO_BUF struct buf levels = {0};
    struct utsname names = {0};

    if (read_securityfs("lockdown", &levels) == 0 &&
        strstr(buf_string(&levels), "[confidentiality]"))
        return error_set(error, EPERM,
                         "this kernel runs with lockdown=confidentiality, which keeps BPF programs "
                         "from reading its memory: boot with lockdown=integrity");
    if (uname(&names) == 0 && strverscmp(names.release, "6.1") < 0)
        return error_set(error, ENOTSUP, "picket needs Linux 6.1 or later, and this is %s",
                         names.release);
    return 0;
}

static bool lacks_bpf(struct buf *list)
{
    AUTO_FREE char *wrapped = xasprintf(",%s,", buf_string(list));

    return !strstr(wrapped, ",bpf,");
}

void host_lsm_fix(char *out, size_t size)
{
    AUTO_BUF struct buf list = {0};
    const char *names;

    if (read_securityfs("lsm", &list) < 0) {
        snprintf(out, size, "add bpf to the kernel's lsm= parameter, and reboot");
        return;
    }
    names = buf_string(&list);
    if (lacks_bpf(&list))
        snprintf(out, size, "boot with lsm=%s%sbpf", names, *names ? "," : "");
    else
        snprintf(out, size, "bpf is in the lsm= list already, so another kernel is the only fix");
}

int host_check_lsm(struct error *error)
{
    const struct bpf_insn allow[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                     {.code = BPF_JMP | BPF_EXIT}};
    int hook = btf__find_by_name_kind(kernel_types, "bpf_lsm_file_open", BTF_KIND_FUNC);
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_MAC,
                .attach_btf_id = (uint32_t)hook);
    AUTO_BUF struct buf list = {0};
    AUTO_CLOSE int program = -1;
    char fix[256];

    if (hook <= 0)
        return error_set(error, ENOTSUP,
                         "this kernel has no BPF-LSM: use one built with CONFIG_BPF_LSM=y");
    host_lsm_fix(fix, sizeof(fix));
    if (read_securityfs("lsm", &list) == 0 && lacks_bpf(&list))
        return error_set(error, ENOTSUP, "bpf is not among the active security modules: %s", fix);
    program = bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, "GPL", allow, ARRAY_SIZE(allow), &options);
    if (program < 0)
        return error_set(error, program, "this kernel refuses LSM programs (%s): %s",
                         strerror(-program), fix);
    return 0;
}

int host_open_cgroup(struct error *error)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};

    mounts_read(&mounts);
    if (!mounts.count)
        return error_set(error, ENOENT, "cannot read the table of mounts in /proc");
    for (size_t i = 0; i < mounts.count; i++) {
        AUTO_CLOSE int fd = -1;
        struct statfs filesystem;

        if (strcmp(mounts.items[i].type, "cgroup2") != 0)
            continue;
        fd = open(mounts.items[i].point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && fstatfs(fd, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC)
            return take_fd(&fd);
    }
    return error_set(error, ENOENT,
                     "cgroup2 is not mounted: run 'mount -t cgroup2 none /sys/fs/cgroup/unified'");
}

int host_mount_bpffs(struct error *error)
{
    struct statfs filesystem;

    if (statfs(BPFFS, &filesystem) == 0 && filesystem.f_type == BPF_FS_MAGIC)
        return 0;
    if (mount("bpf", BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0)
        return error_errno(error, errno, "cannot mount bpffs on " BPFFS);
    return 0;
}
