/*
 * usage: probe [STEP [; STEP]...]
 *
 * Runs the steps of its arguments until one fails. With none, it does so for each line of its
 * input, in a process of its own, and answers with the output and then "= STEPS_DONE RESULT", where
 * RESULT is "ok", an errno's name, "status N" or "signal N".
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

#define WORDS_MAX 64

static struct {
    int done, error, status;
} *outcome;

static char *rest_of_line;

void fail(int error)
{
    outcome->error = error;
    _exit(0);
}

void adopt_status(int status)
{
    if (status || outcome->error) {
        outcome->status = status;
        _exit(0);
    }
}

long number(const char *word)
{
    return strtol(word, NULL, 0);
}

void show(int fd)
{
    char bytes[512];
    long size = must(read(fd, bytes, sizeof(bytes)));

    must(write(STDOUT_FILENO, bytes, size));
}

void write_file(const char *path, const char *text)
{
    int fd = must(open(path, O_WRONLY));

    must(write(fd, text, strlen(text)));
    close(fd);
}

static void run_step(char **words, int count)
{
    static const struct step *const tables[] = {
        file_steps,    mount_steps,  socket_steps, packet_steps,
        process_steps, kernel_steps, tree_steps,
    };

    for (size_t i = 0; i < COUNT(tables); i++)
        for (const struct step *step = tables[i]; step->name; step++)
            if (!strcmp(step->name, words[0]) && count > step->arguments) {
                step->run(words + 1);
                outcome->done++;
                return;
            }
    dprintf(STDOUT_FILENO, "probe: no step %s with %d arguments\n", words[0], count - 1);
    _exit(2);
}

void go_on(void)
{
    while (rest_of_line) {
        char *words[WORDS_MAX + 1] = {0};
        int count = 0;

        rest_of_line += strspn(rest_of_line, " ");
        if (!strncmp(rest_of_line, "sh ", 3)) {
            /* A script takes the whole rest of the line. */
            run_step((char *[]){"run", "sh", "-c", rest_of_line + 3, NULL}, 4);
            break;
        }
        for (char *step = strsep(&rest_of_line, ";"); step && count < WORDS_MAX;)
            if (*(words[count] = strsep(&step, " ")))
                count++;
        words[count] = NULL;
        if (count)
            run_step(words, count);
    }
    _exit(0);
}

static bool run_line(char *line)
{
    int alive[2], status;
    char byte;

    memset(outcome, 0, sizeof(*outcome));
    if (pipe2(alive, O_CLOEXEC) < 0)
        abort();
    pid_t child = fork();
    if (child == 0) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
        dup2(must(open("/dev/null", O_RDONLY | O_CLOEXEC)), STDIN_FILENO);
        rest_of_line = line;
        go_on();
    }
    close(alive[1]);
    /* The pipe stays open while an orphan of the child goes on with the line. */
    if (child < 0 || waitpid(child, &status, 0) < 0 || read(alive[0], &byte, 1) < 0)
        abort();
    close(alive[0]);

    outcome->status = status ? status : outcome->status;
    return !outcome->status && !outcome->error;
}

static void answer(FILE *stream, const char *prefix)
{
    fprintf(stream, "%s%d ", prefix, outcome->done);
    if (outcome->error)
        fprintf(stream, "%s\n", strerrorname_np(outcome->error));
    else if (WIFSIGNALED(outcome->status))
        fprintf(stream, "signal %d\n", WTERMSIG(outcome->status));
    else if (outcome->status)
        fprintf(stream, "status %d\n", WEXITSTATUS(outcome->status));
    else
        fprintf(stream, "ok\n");
    fflush(stream);
}

int main(int argc, char **argv)
{
    char *line = NULL;
    size_t size = 0;

    outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (outcome == MAP_FAILED)
        abort();
    /* It ignores the options that an agent is given, and as an interpreter "-" and the script. */
    if (argc > 1 && argv[1][0] != '-') {
        FILE *joined = open_memstream(&line, &size);

        for (int i = 1; i < argc; i++)
            fprintf(joined, "%s ", argv[i]);
        fclose(joined);
        if (run_line(line))
            return 0;
        answer(stderr, "probe: after step ");
        return 1;
    }
    while (getline(&line, &size, stdin) > 0) {
        line[strcspn(line, "\n")] = 0;
        run_line(line);
        answer(stdout, "\n= ");
    }
    return 0;
}
