/* Subcommands and their options, as tables. Each subcommand's file registers itself. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/paths.h"
#include "base/strings.h"

struct command {
    const char *name;    /* one word, or two as in "policy check" */
    const char *usage;   /* what follows the name */
    const char *summary; /* null hides it from the help */
    /* argv[0] is the name's last word. Returns the exit status. */
    int (*run)(const struct command *command, int argc, char **argv);
    int request; /* the enum message_type to send, if commands share `run` */
};

#define COMMAND(identifier, ...)                                                                   \
    static const struct command identifier##_command = {__VA_ARGS__};                              \
    static const struct command *const identifier##_entry                                          \
        __attribute__((used, section("picket_commands"))) = &identifier##_command

/* One of `value`, `flag` and `values` is set. A table ends with a null name. */
struct cli_option {
    const char *name;
    const char *argument; /* for the help; "a|b|c" also limits the value to those words */
    const char *help;
    const char **value;
    bool *flag;
    struct strings *values; /* gets a copy of each use, for strings_free() */
};

/*
 * Reads options and returns the index of the first operand. Options may follow operands unless
 * `stop_at_operand`. It exits by itself after --help, and with 125 after a mistake.
 */
int cli_parse(const struct command *command, const struct cli_option *options, bool stop_at_operand,
              int argc, char **argv);

/* The same for a command that takes no operands. */
void cli_parse_options(const struct command *command, const struct cli_option *options, int argc,
                       char **argv);
/* Says what is wrong with the command line, and returns 125. */
__attribute__((format(printf, 2, 3))) int cli_misuse(const struct command *command,
                                                     const char *format, ...);

/* Prints the error, and returns `status`. */
static inline int cli_fail(const struct error *error, int status)
{
    say("%s", error->message);
    return status;
}
