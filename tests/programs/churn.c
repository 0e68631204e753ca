/*
 * churn FILE: makes load, as each line of its input asks, and answers each with a line.
 *
 *   spawn N     runs N short processes, one at a time, which each try to open FILE.
 *               The answer is how many were refused, opened it, and ended some other way.
 *   connect N   makes N connects to closed loopback ports, and answers N.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum fate {
    REFUSED,
    OPENED,
    OTHER,
    FATES,
};

static enum fate try_open(const char *path)
{
    if (open(path, O_RDONLY) >= 0)
        return OPENED;
    return errno == EPERM ? REFUSED : OTHER;
}

static void spawn(long count, char *path)
{
    char *argv[] = {"churn", path, "once", NULL};
    long fates[FATES] = {0};

    while (count-- > 0) {
        int status;
        pid_t child;

        if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, NULL) == 0 &&
            waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) < FATES)
            fates[WEXITSTATUS(status)]++;
        else
            fates[OTHER]++;
    }
    printf("%ld %ld %ld\n", fates[REFUSED], fates[OPENED], fates[OTHER]);
}

static void knock(long count)
{
    static uint16_t host;
    long refused = 0;

    while (count-- > 0) {
        struct sockaddr_in to = {.sin_family = AF_INET,
                                 .sin_port = htons(1),
                                 .sin_addr.s_addr = htonl(0x7f090000U | host++)};
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        if (fd < 0)
            break;
        refused += connect(fd, (struct sockaddr *)&to, sizeof(to)) < 0 && errno == ECONNREFUSED;
        close(fd);
    }
    printf("%ld\n", refused);
}

int main(int argc, char **argv)
{
    char line[64];

    if (argc != 2)
        return argc == 3 ? (int)try_open(argv[1]) : OTHER;
    puts("ready");
    while (fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
        long count = strtol(line + strcspn(line, " "), NULL, 10);

        if (strncmp(line, "spawn ", strlen("spawn ")) == 0)
            spawn(count, argv[1]);
        else
            knock(count);
    }
    return 0;
}
