#include "cli/command.h"

#include <getopt.h>

#include "base/buf.h"
#include "base/mem.h"

enum {
    FIRST_OPTION = 256,
};

int cli_misuse(const struct command *command, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    say("%s; see 'picket %s --help'", buf_string(&text), command->name);
    return EXIT_PICKET_FAILED;
}

static void print_help(const struct command *command, const struct cli_option *options)
{
    printf("Usage: picket %s %s\n\n%s.\n", command->name, command->usage,
           command->summary ?: "For picket's own use");
    if (options->name)
        puts("\nOptions:");
    for (; options->name; options++) {
        AUTO_FREE char *form = xasprintf("--%s %s", options->name, options->argument ?: "");

        if (strlen(form) > 26)
            printf("  %s\n  %-26s %s\n", form, "", options->help);
        else
            printf("  %-26s %s\n", form, options->help);
    }
}

static bool is_choice(const char *choices, const char *value)
{
    AUTO_FREE char *all = xasprintf("|%s|", choices);
    AUTO_FREE char *one = xasprintf("|%s|", value);

    return !strchr(value, '|') && strstr(all, one);
}

static void store(const struct command *command, const struct cli_option *option, const char *value)
{
    if (option->flag) {
        *option->flag = true;
        return;
    }
    if (!*value)
        exit(cli_misuse(command, "--%s needs a value", option->name));
    if (strchr(option->argument, '|') && !is_choice(option->argument, value))
        exit(cli_misuse(command, "--%s takes %s, not '%s'", option->name, option->argument, value));
    if (option->values)
        *ARRAY_PUSH(option->values->items, option->values->count) = xstrdup(value);
    else
        *option->value = value;
}

int cli_parse(const struct command *command, const struct cli_option *options, bool stop_at_operand,
              int argc, char **argv)
{
    AUTO_FREE struct option *table = NULL;
    size_t count = 0;
    int found;

    for (int i = 0; options[i].name; i++)
        *ARRAY_PUSH(table, count) =
            (struct option){options[i].name, !options[i].flag, NULL, FIRST_OPTION + i};
    *ARRAY_PUSH(table, count) = (struct option){"help", no_argument, NULL, 'h'};
    *ARRAY_PUSH(table, count) = (struct option){0};

    while ((found = getopt_long(argc, argv, stop_at_operand ? "+:h" : ":h", table, NULL)) != -1) {
        if (found >= FIRST_OPTION) {
            store(command, &options[found - FIRST_OPTION], optarg);
        } else if (found == 'h') {
            print_help(command, options);
            exit(0);
        } else if (found == ':') {
            exit(cli_misuse(command, "%s needs a value", argv[optind - 1]));
        } else if (optopt > 0 && optopt < FIRST_OPTION) {
            exit(cli_misuse(command, "unknown option '-%c'", optopt));
        } else {
            exit(cli_misuse(command, "unknown option '%s'", argv[optind - 1]));
        }
    }
    return optind;
}

void cli_parse_options(const struct command *command, const struct cli_option *options, int argc,
                       char **argv)
{
    if (cli_parse(command, options, false, argc, argv) != argc)
        exit(cli_misuse(command, "it takes no operands"));
}
