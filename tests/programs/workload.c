/*
 * What the benchmark measures. Each line of input is `JOB COUNT [PATH]`, and is answered with `ok`
 * or the name of an errno once the job has been done that many times.
 *
 *     workload [PATH...]   first confines itself to these paths with Landlock, if there are any
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each gives 0, or -1 with errno set. */
typedef int job(long count, char *path);

static int open_once(const char *path)
{
    int fd = open(path, O_RDONLY);

    return fd < 0 ? -1 : close(fd);
}

static int job_open(long count, char *path)
{
    while (count--) {
        if (open_once(path) < 0)
            return -1;
    }
    return 0;
}

static int job_miss(long count, char *path)
{
    while (count--) {
        errno = EEXIST;
        if (open_once(path) == 0 || errno != ENOENT)
            return -1;
    }
    return 0;
}

/* Each name is `path` with a number that it has not had before. */
static int job_miss_each(long count, char *path)
{
    static long number;
    char name[PATH_MAX];

    while (count--) {
        snprintf(name, sizeof(name), "%s-%ld", path, number++);
        if (job_miss(1, name) < 0)
            return -1;
    }
    return 0;
}

/* `path` is a list of files, one a line. */
static int job_open_each(long count, char *path)
{
    FILE *list = fopen(path, "r");
    char line[PATH_MAX];
    int r = list ? 0 : -1;

    while (r == 0 && count--)
        r = fgets(line, sizeof(line), list) ? open_once(strtok(line, "\n")) : -1;
    if (list)
        fclose(list);
    return r;
}

static int job_exec(long count, char *path)
{
    while (count--) {
        pid_t child = fork();
        int status;

        if (child == 0) {
            execl(path, path, (char *)NULL);
            _exit(1);
        }
        errno = ECHILD;
        if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
            return -1;
    }
    return 0;
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* `port` is closed, so that no server's work is counted. */
static int job_connect(long count, char *port)
{
    struct sockaddr_in to = loopback((int)strtol(port, NULL, 10));

    while (count--) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        if (fd < 0 || connect(fd, (void *)&to, sizeof(to)) == 0 || errno != ECONNREFUSED)
            return -1;
        close(fd);
    }
    return 0;
}

static int job_calls(long count, char *path)
{
    int fd = open(path, O_RDWR);
    char byte = 0;

    if (fd < 0)
        return -1;
    while (count--) {
        if (getppid() < 0 || pwrite(fd, &byte, 1, 0) != 1 || pread(fd, &byte, 1, 0) != 1)
            return -1;
    }
    return close(fd);
}

/* A TCP socket that is connected to itself. */
static int job_stream(long count, char *port)
{
    struct sockaddr_in self = loopback((int)strtol(port, NULL, 10));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct linger reset = {.l_onoff = 1};
    char byte = 0;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (void *)&self, sizeof(self)) < 0 || connect(fd, (void *)&self, sizeof(self)) < 0)
        return -1;
    while (count--) {
        if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
            return -1;
    }
    return close(fd);
}

/* There and back counts as two. */
static int job_rename(long count, char *path)
{
    char other[PATH_MAX + 1];

    snprintf(other, sizeof(other), "%s~", path);
    for (; count > 0; count -= 2) {
        if (rename(path, other) < 0 || rename(other, path) < 0)
            return -1;
    }
    return 0;
}

static const struct {
    const char *name;
    job *run;
} jobs[] = {
    {"open", job_open},       {"open-each", job_open_each}, {"exec", job_exec},
    {"connect", job_connect}, {"calls", job_calls},         {"stream", job_stream},
    {"rename", job_rename},   {"miss", job_miss},           {"miss-each", job_miss_each},
};

static int confine(char **paths)
{
    struct landlock_ruleset_attr rights = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE |
                                                                LANDLOCK_ACCESS_FS_WRITE_FILE};
    long ruleset = syscall(SYS_landlock_create_ruleset, &rights, sizeof(rights), 0);

    for (; *paths; paths++) {
        struct landlock_path_beneath_attr rule = {rights.handled_access_fs, open(*paths, O_PATH)};

        if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return -1;
        close(rule.parent_fd);
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}

static int run_line(char *line)
{
    const char *name = strtok(line, " "), *count = strtok(NULL, " \n");
    char *path = strtok(NULL, "\n");

    for (size_t i = 0; name && count && path && i < sizeof(jobs) / sizeof(*jobs); i++) {
        if (strcmp(name, jobs[i].name) == 0)
            return jobs[i].run(strtol(count, NULL, 10), path);
    }
    errno = EINVAL;
    return -1;
}

int main(int argc, char **argv)
{
    char line[PATH_MAX];

    /* The environment decides how many pages of stack a fork and an exec touch. */
    if (*environ)
        return execve(argv[0], argv, (char *[]){NULL});
    if (argc > 1 && confine(argv + 1) < 0) {
        perror("workload: Landlock");
        return 1;
    }
    while (fgets(line, sizeof(line), stdin)) {
        puts(run_line(line) == 0 ? "ok" : strerrorname_np(errno));
        fflush(stdout);
    }
    return 0;
}
