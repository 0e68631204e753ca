/* The kernel fields that picket reads. libbpf relocates them, so the build needs no kernel BTF. */
#pragma once

#include <linux/errno.h>
#include <linux/magic.h>

#include "lib/read.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_tracing.h>

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFCHR 0020000

#define AT_FDCWD (-100)
#define O_ACCMODE 3
#define O_RDONLY 0
#define O_WRONLY 1
#define O_TRUNC 01000
#define O_NOATIME 01000000
#define O_PATH 010000000
#define OPEN_FOR_EXEC 040 /* __FMODE_EXEC, in f_flags */
#define RENAME_EXCHANGE 2
#define FMODE_CREATED (1U << 20)
#define FMODE_NOACCOUNT (1U << 29)
#define DCACHE_OP_REVALIDATE 0x04
#define DCACHE_DISCONNECTED 0x20
#define MNT_NS_INTERNAL ((__u64) - EINVAL)

#define AF_UNSPEC 0
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_PACKET 17
#define AF_XDP 44
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define PROTOCOL_ICMP 1
#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_ICMPV6 58
#define PROTOCOL_MPTCP 262

#define SIGKILL 9
#define SIGSTOP 19
#define PF_EXITING 4
#define SIGNAL_GROUP_EXIT 4
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __u32 val;
} kuid_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
    struct list_head *next;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
    struct dentry *s_root;
};

struct rw_semaphore {
    struct {
        long counter;
    } owner;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    unsigned int i_nlink;
    __u32 i_rdev;
    __u32 i_generation;
    struct rw_semaphore i_rwsem;
    struct hlist_head i_dentry;
    char *i_link;
    void *i_private;
};

struct qstr {
    __u32 hash;
    __u32 len;
    const unsigned char *name;
};

struct dentry {
    unsigned int d_flags;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct super_block *d_sb;
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct ns_common {
    unsigned int inum;
};

struct mnt_namespace {
    struct ns_common ns;
    __u64 event;
};

struct vfsmount {
    struct dentry *mnt_root;
    struct super_block *mnt_sb;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct mnt_namespace *mnt_ns;
    struct list_head mnt_share;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_flags;
    unsigned int f_mode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

struct pid_namespace {
    struct task_struct *child_reaper;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct hlist_head tasks[4];
    struct upid numbers[1];
};

struct proc_inode {
    struct pid *pid;
    struct inode vfs_inode;
};

struct user_namespace {
    int level;
};

struct cred {
    kuid_t uid;
    kuid_t euid;
    struct user_namespace *user_ns;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    struct file *exe_file;
};

struct signal_struct {
    atomic_t live;
    unsigned int flags;
    int group_exit_code;
    struct pid *pids[4];
    struct list_head thread_head;
    struct tty_struct *tty;
};

struct net {
    struct ns_common ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
    struct net *net_ns;
};

struct kernfs_node {
    const char *name;
    __u64 id;
    void *priv;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup_root *root;
    struct cgroup *ancestors[1];
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

struct task_struct {
    struct thread_info thread_info;
    void *stack;
    unsigned int flags;
    int exit_code;
    struct mm_struct *mm;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct hlist_node pid_links[4];
    __u64 start_boottime;
    const struct cred *real_cred;
    const struct cred *cred;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct list_head thread_node;
    struct css_set *cgroups;
    kuid_t loginuid;
};

struct linux_binprm {
    struct file *file;
    const char *filename;
    const char *interp;
    char buf[256];
};

struct in6_addr {
    __u32 words[4];
};

typedef struct {
    struct net *net;
} possible_net_t;

struct sock_common {
    __u32 skc_daddr;
    __u32 skc_rcv_saddr;
    __u16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    possible_net_t skc_net;
    struct in6_addr skc_v6_daddr;
    struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
    struct sock_common __sk_common;
    __u16 sk_type;
    __u16 sk_protocol;
    struct pid *sk_peer_pid;
    const struct cred *sk_peer_cred;
    kuid_t sk_uid;
};

struct socket {
    struct sock *sk;
};

struct sockaddr_un {
    char sun_path[108];
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct path path;
    struct sock *peer;
};

struct msghdr {
    void *msg_name;
    int msg_namelen;
    unsigned int msg_flags;
};

struct sk_buff {
    unsigned int len;
    unsigned int end;
    unsigned char *head;
    unsigned char *data;
};

struct hw_perf_event {
    struct task_struct *target;
};

struct perf_event {
    struct perf_event *parent;
    struct hw_perf_event hw;
};

struct bpf_sock_addr_kern {
    struct sock *sk;
    void *uaddr;
    __u32 uaddrlen;
};

/* The state of a path look-up. A task points to one for the duration of an open. */
struct nameidata {
    struct path path;
    struct inode *inode;
};

struct task_struct___lookup {
    struct nameidata *nameidata;
};

struct skb_frag {
    __u64 page;
};

struct skb_shared_info {
    __u8 flags;
    __u8 nr_frags;
    struct sk_buff *frag_list;
    struct skb_frag frags[1];
};

struct page {
    struct address_space *mapping;
    atomic_t _mapcount;
};

#pragma clang attribute pop
