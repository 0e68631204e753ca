#include <fcntl.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/worker_job.h"
#include "cli/command.h"

/* The linker defines these at both ends of the section that COMMAND() fills. */
extern const struct command *const __start_picket_commands[] __attribute__((weak));
extern const struct command *const __stop_picket_commands[] __attribute__((weak));

static size_t command_count(void)
{
    return ((uintptr_t)__stop_picket_commands - (uintptr_t)__start_picket_commands) /
           sizeof(uintptr_t);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Lists the commands whose name starts with `prefix`, sorted, and returns their number. */
static size_t list_commands(struct buf *out, const char *prefix)
{
    CLEANUP(strings_free) struct strings lines = {0};

    for (size_t i = 0; i < command_count(); i++) {
        const struct command *command = __start_picket_commands[i];

        if (command->summary && starts_with(command->name, prefix))
            *ARRAY_PUSH(lines.items, lines.count) =
                xasprintf("  %-16s %s\n", command->name, command->summary);
    }
    if (lines.count)
        qsort(lines.items, lines.count, sizeof(char *), compare_lines);
    for (size_t i = 0; i < lines.count; i++)
        buf_puts(out, lines.items[i]);
    return lines.count;
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < command_count(); i++) {
        if (strcmp(__start_picket_commands[i]->name, name) == 0)
            return __start_picket_commands[i];
    }
    return NULL;
}

/* `word` is what stood where a command that starts with `prefix` was expected, or null. */
static int usage(const char *prefix, const char *word)
{
    AUTO_BUF struct buf list = {0};
    bool asked = word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));

    if (word && !asked)
        say("there is no command '%s%s'", prefix, word);
    list_commands(&list, prefix);
    fprintf(asked ? stdout : stderr,
            "Usage: picket %sCOMMAND [OPTION...]\n\n%s\nEach command takes --help.\n", prefix,
            buf_string(&list));
    return asked ? 0 : EXIT_PICKET_FAILED;
}

static int dispatch(int argc, char **argv)
{
    AUTO_BUF struct buf members = {0};
    AUTO_FREE char *group = xasprintf("%s ", argv[1]);
    AUTO_FREE char *pair = xasprintf("%s%s", group, argc > 2 ? argv[2] : "");
    const struct command *command;

    if ((command = find_command(pair)))
        return command->run(command, argc - 2, argv + 2);
    if ((command = find_command(argv[1])))
        return command->run(command, argc - 1, argv + 1);
    if (list_commands(&members, group))
        return usage(group, argv[2]);
    return usage("", argv[1]);
}

/*
 * If a standard descriptor is closed, the next file that is opened would receive picket's messages.
 * The placeholder closes on exec, so a command still finds the descriptor closed.
 */
static void hold_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    close_fd(&fd);
}

int main(int argc, char **argv)
{
    int status = 0;

    hold_standard_descriptors();
    worker_intercept(argc, argv);
    if (argc < 2)
        return usage("", NULL);
    if (strcmp(argv[1], "--version") == 0)
        puts("picket " PICKET_VERSION);
    else
        status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write to standard output: %s", strerror(errno));
        return EXIT_PICKET_FAILED;
    }
    return status;
}
