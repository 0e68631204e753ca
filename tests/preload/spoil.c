/*
 * Preloaded, this causes the faults that these variables ask for:
 *
 *   SPOIL_PROGRAM    the BPF program of this name is cut short, so the verifier refuses it
 *   SPOIL_LISTING    while this file exists, no map can be listed
 *   SPOIL_RUNS       while this file exists, each program has been skipped once more
 *   SPOIL_LOCKDOWN   this file stands in for the one in securityfs
 *   SPOIL_UNFLUSHED  a file that is renamed to this name unflushed is emptied, as by a power cut
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

static bool is_set_to(const char *variable, const char *value)
{
    const char *set = getenv(variable);

    return set && strcmp(set, value) == 0;
}

static bool is_switched_on(const char *variable)
{
    const char *path = getenv(variable);

    return path && access(path, F_OK) == 0;
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6], result;
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    int command = number == SYS_bpf ? (int)words[0] : -1;
    union bpf_attr *call = (void *)words[1];

    if (command == BPF_PROG_LOAD && is_set_to("SPOIL_PROGRAM", call->prog_name)) {
        call->insn_cnt = 1;
        call->func_info_cnt = call->line_info_cnt = 0;
    }
    if (command == BPF_MAP_LOOKUP_BATCH && is_switched_on("SPOIL_LISTING")) {
        errno = ENOMEM;
        return -1;
    }
    result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (command == BPF_OBJ_GET_INFO_BY_FD && result == 0 &&
        call->info.info_len == sizeof(struct bpf_prog_info) && is_switched_on("SPOIL_RUNS"))
        ((struct bpf_prog_info *)call->info.info)->recursion_misses++;
    return result;
}

int openat(int folder, const char *path, int flags, ...)
{
    const char *stand_in = strcmp(path, "lockdown") == 0 ? getenv("SPOIL_LOCKDOWN") : NULL;
    va_list arguments;
    mode_t mode;

    va_start(arguments, flags);
    mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return (int)syscall(SYS_openat, folder, stand_in ?: path, flags, mode);
}

static _Thread_local ino_t flushed;

int fsync(int fd)
{
    struct stat facts;

    if (fstat(fd, &facts) == 0)
        flushed = facts.st_ino;
    return (int)syscall(SYS_fsync, fd);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    struct stat facts;

    if (is_set_to("SPOIL_UNFLUSHED", to) && fstatat(from_folder, from, &facts, 0) == 0 &&
        facts.st_ino != flushed)
        close(openat(from_folder, from, O_WRONLY | O_TRUNC | O_CLOEXEC));
    return renameat2(from_folder, from, to_folder, to, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
