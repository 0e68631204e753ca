/* Namespaces and mounts. */
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe.h"

static void new_mounts(char **words)
{
    (void)words;
    must(unshare(CLONE_NEWNS));
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

/* Becomes root of a new user namespace, with mounts of its own. */
static void new_user(char **words)
{
    char uid_map[32], gid_map[32];

    snprintf(uid_map, sizeof(uid_map), "0 %u 1", geteuid());
    snprintf(gid_map, sizeof(gid_map), "0 %u 1", getegid());
    must(unshare(CLONE_NEWUSER));
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", uid_map);
    write_file("/proc/self/gid_map", gid_map);
    new_mounts(words);
}

static void new_network(char **words)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    (void)words;
    must(unshare(CLONE_NEWNET));
    must(ioctl(must(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &loopback));
}

static void bind_mount(char **words)
{
    if (access(words[1], F_OK) < 0)
        close(must(creat(words[1], 0644)));
    must(mount(words[0], words[1], NULL, MS_BIND | MS_REC, NULL));
}

static void bind_read_only(char **words)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    bind_mount(words);
    must(mount_setattr(AT_FDCWD, words[1], 0, &read_only, sizeof(read_only)));
}

/* FOLDER: moves into a copy of it that is mounted nowhere. */
static void enter_detached(char **words)
{
    must(fchdir(must(open_tree(AT_FDCWD, words[0], OPEN_TREE_CLONE | AT_RECURSIVE))));
}

static void pivot(char **words)
{
    must(mount(words[0], words[0], NULL, MS_BIND | MS_REC, NULL));
    must(chdir(words[0]));
    must(syscall(SYS_pivot_root, ".", "."));
    must(umount2(".", MNT_DETACH));
}

/* TYPE FOLDER [OPTIONS] */
CALL(mount_new, mount("probe", words[1], words[0], 0, words[2]))
CALL(unmount, umount2(words[0], MNT_DETACH))
CALL(change_root, chroot(words[0]))
CALL(new_cgroup_root, unshare(CLONE_NEWCGROUP))
CALL(enter_namespace, setns(must(open(words[0], O_RDONLY)), 0))

const struct step mount_steps[] = {
    {"new-user", 0, new_user},
    {"new-mounts", 0, new_mounts},
    {"new-network", 0, new_network},
    {"new-cgroup", 0, new_cgroup_root},
    {"setns", 1, enter_namespace},
    {"bind", 2, bind_mount},
    {"bind-read-only", 2, bind_read_only},
    {"detached", 1, enter_detached},
    {"mount", 2, mount_new},
    {"unmount", 1, unmount},
    {"chroot", 1, change_root},
    {"pivot", 1, pivot},
    {0},
};
