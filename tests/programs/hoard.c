/*
 * hoard COUNT SECONDS: makes that many children and does not reap them yet. Then it prints what
 * becomes of one more, which ends itself by SIGALRM after that long.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int leave(void *unused)
{
    (void)unused;
    return 0;
}

int main(int argc, char **argv)
{
    static char stack[16384] __attribute__((aligned(16)));
    int status;
    pid_t last;

    if (argc != 3)
        return 2;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        if (clone(leave, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL) < 0)
            return 1;
    }
    last = fork();
    if (last == 0) {
        alarm((unsigned)strtol(argv[2], NULL, 10));
        return pause();
    }
    if (last < 0)
        puts("refused");
    else if (waitpid(last, &status, 0) == last)
        printf("signal %d\n", WTERMSIG(status));
    /* They hold half of a machine's usual process ids, and init may be slow to reap them. */
    while (wait(NULL) > 0)
        continue;
    return 0;
}
