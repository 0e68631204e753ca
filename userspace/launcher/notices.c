#include "launcher/notices.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/mem.h"

static bool is_full_screen(void)
{
    struct termios terminal;

    return tcgetattr(STDERR_FILENO, &terminal) == 0 && !(terminal.c_lflag & ICANON);
}

static bool has_room(void)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};

    return poll(&output, 1, 0) > 0;
}

void notices_add(struct notices *notices, const char *line)
{
    if (!is_full_screen() && has_room())
        say("%s", line);
    else if (notices->held_count < NOTICES_HELD_MAX)
        notices->held[notices->held_count++] = xstrdup(line);
    else
        notices->dropped++;
}

void notices_interrupt(struct notices *notices, const char *line)
{
    if (!is_full_screen() || !has_room()) {
        notices_add(notices, line);
        return;
    }
    fputs("\r\n", stderr);
    say("%s", line);
    fputs("\r", stderr);
}

void notices_flush(struct notices *notices)
{
    for (size_t i = 0; i < notices->held_count; i++) {
        say("%s", notices->held[i]);
        free(notices->held[i]);
    }
    if (notices->dropped)
        say("%zu more lines like these were not kept; 'picket events' has them all",
            notices->dropped);
    *notices = (struct notices){0};
}
