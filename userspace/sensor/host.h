/* What this machine offers. Each error names the fix. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define BPFFS "/sys/fs/bpf"
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* Checks for the privilege to load programs, and reads the kernel's types. */
int host_check(struct error *error);
/* These three need the kernel's types. */
int host_check_lsm(struct error *error);
bool host_has_function(const char *name);
bool host_has_unix_hooks(void);
void host_free_types(void);

/* Call it after the kernel has refused a program. It fails if it can name the cause. */
int host_explain_refusal(struct error *error);
/* Says how to make BPF-LSM active. */
void host_lsm_fix(char *out, size_t size);
/* Returns a descriptor of the root of the cgroup2 tree. */
int host_open_cgroup(struct error *error);
int host_mount_bpffs(struct error *error);
