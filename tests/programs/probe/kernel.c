/* What root can ask of the kernel itself. Only for guests. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/kexec.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe.h"

static void bpf(int command, union bpf_attr attributes)
{
    must(syscall(SYS_bpf, command, &attributes, sizeof(attributes)));
}

static void bpf_make_map(char **words)
{
    (void)words;
    bpf(BPF_MAP_CREATE,
        (union bpf_attr){
            .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1});
}

static void bpf_load(char **words)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr program = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER};

    (void)words;
    program.insn_cnt = COUNT(return_zero);
    program.insns = (uintptr_t)return_zero;
    program.license = (uintptr_t)"GPL";
    bpf(BPF_PROG_LOAD, program);
}

static void bpf_list_links(char **words)
{
    static union bpf_attr first;

    (void)words;
    bpf(BPF_LINK_GET_NEXT_ID, first);
}

static void bpf_open_pin(char **words)
{
    static union bpf_attr pin;

    pin.pathname = (uintptr_t)words[0];
    bpf(BPF_OBJ_GET, pin);
}

/* PATH NAME: loads a module from memory, and unloads it. */
static void module_from_memory(char **words)
{
    struct stat about;
    int fd = must(open(words[0], O_RDONLY));

    must(fstat(fd, &about));
    void *image = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    must(syscall(SYS_init_module, image, about.st_size, ""));
    must(syscall(SYS_delete_module, words[1], 0));
}

static void module_from_file(char **words)
{
    must(syscall(SYS_finit_module, must(open(words[0], O_RDONLY)), "", 0));
    must(syscall(SYS_delete_module, words[1], 0));
}

/* DEVICE PATH: another name for a device. */
static void copy_device(char **words)
{
    struct stat about;

    must(stat(words[0], &about));
    unlink(words[1]);
    must(mknod(words[1], about.st_mode, about.st_rdev));
}

/* Pushes a key into the input of a terminal, which it first makes its own. */
static void type_into(char **words)
{
    must(setsid());
    must(ioctl(must(open(words[0], O_RDWR)), TIOCSTI, "\n"));
}

/* With no segments it only unloads, after the same checks. */
CALL(replace_kernel, syscall(SYS_kexec_load, 0, 0, NULL, KEXEC_ARCH_DEFAULT))

#ifdef SYS_ioperm
CALL(take_ports, syscall(SYS_ioperm, 0x80, 1, 1))
#endif

const struct step kernel_steps[] = {
    {"bpf-map", 0, bpf_make_map},
    {"bpf-load", 0, bpf_load},
    {"bpf-links", 0, bpf_list_links},
    {"bpf-pin", 1, bpf_open_pin},
    {"module-from-memory", 2, module_from_memory},
    {"module-from-file", 2, module_from_file},
    {"copy-device", 2, copy_device},
    {"type-into", 1, type_into},
    {"kexec", 0, replace_kernel},
#ifdef SYS_ioperm
    {"io-ports", 0, take_ports},
#endif
    {0},
};
