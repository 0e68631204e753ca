/*
 * usage: confine [OPTION]... -- COMMAND...
 *
 * A launcher of the kind that agents use. Its seccomp filter always refuses ptrace and io_uring.
 *
 *   --read PATH, --write PATH   with any of these, Landlock allows nothing else
 *   --no-unix, --no-internet    socket() fails for unix sockets, or for all others
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FAILED 125
#define READING                                                                                    \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define EVERYTHING (2 * LANDLOCK_ACCESS_FS_REFER - 1)
#define REFUSE (SECCOMP_RET_ERRNO | EPERM)

static int ruleset = -1;

static void allow(const char *folder, __u64 access)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = EVERYTHING};
    struct landlock_path_beneath_attr rule = {access, open(folder, O_PATH | O_CLOEXEC)};

    if (ruleset < 0)
        ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0 ||
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        err(FAILED, "Landlock, on %s", folder);
}

static void filter_calls(bool no_unix, bool no_internet)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET, REFUSE),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_socket, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, AF_UNIX, 0, 1),
        BPF_STMT(BPF_RET, no_unix ? REFUSE : SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, no_internet ? REFUSE : SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(steps) / sizeof(*steps), steps};

    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        err(FAILED, "seccomp");
}

int main(int argc, char **argv)
{
    int no_unix = 0, no_internet = 0;
    const struct option options[] = {
        {"read", required_argument, NULL, 'r'},
        {"write", required_argument, NULL, 'w'},
        {"no-unix", no_argument, &no_unix, 1},
        {"no-internet", no_argument, &no_internet, 1},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;) {
        if (option == '?')
            return FAILED;
        if (option)
            allow(optarg, option == 'w' ? EVERYTHING : READING);
    }
    if (optind == argc)
        errx(FAILED, "there is no command to run");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        (ruleset >= 0 && syscall(SYS_landlock_restrict_self, ruleset, 0) < 0))
        err(FAILED, "cannot restrict itself");
    filter_calls(no_unix, no_internet);
    execvp(argv[optind], argv + optind);
    err(127, "%s", argv[optind]);
}
