/* Preloaded, this cuts the BPF program named in $SPOIL_PROGRAM short, so the verifier refuses it.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    const char *name = getenv("SPOIL_PROGRAM");
    long words[6];
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    union bpf_attr *load = (void *)words[1];

    if (number == SYS_bpf && (int)words[0] == BPF_PROG_LOAD && name &&
        strcmp(load->prog_name, name) == 0) {
        load->insn_cnt = 1;
        load->func_info_cnt = load->line_info_cnt = 0;
    }
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
