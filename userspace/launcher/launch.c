#include "launcher/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "ipc/link.h"
#include "launcher/child.h"
#include "launcher/relay.h"

enum {
    RETRY_MS = 20,
    REATTACH_MS = 500, /* leaves a daemon that is taking over the time to get the lock */
    RESPAWN_MS = 5000,
    ABSENCE_MS = 10000, /* how long a finished run waits for a collector to come back */
    UNLOAD_MS = 30000,
    NOTICES_HELD_MAX = 100,
};

/* The lines for standard error that are held back while the command runs. */
struct notices {
    char *held[NOTICES_HELD_MAX];
    size_t held_count, dropped;
};

struct launcher {
    const struct launch_request *request;
    struct child child;
    struct relay relay;
    struct notices notices;
    struct link link;
    uint64_t session, token;
    bool may_spawn;
    bool attached;    /* the collector on the link knows the session */
    bool starting;    /* it has yet to say that it is ready */
    bool finish_sent; /* on this link */
    bool forgotten;   /* no collector will know the session again */
    uint64_t retry_at, spawn_at;
};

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

/* Prints the line, or holds it back if it would block or draw over a full-screen program. */
static void notices_add(struct notices *notices, const char *line)
{
    if (!is_full_screen() && has_room())
        say("%s", line);
    else if (notices->held_count < NOTICES_HELD_MAX)
        notices->held[notices->held_count++] = xstrdup(line);
    else
        notices->dropped++;
}

/* Prints even over a full-screen program, which is frozen and draws no more. */
static void notices_interrupt(struct notices *notices, const char *line)
{
    if (!is_full_screen() || !has_room()) {
        notices_add(notices, line);
        return;
    }
    fputs("\r\n", stderr);
    say("%s", line);
    fputs("\r", stderr);
}

static void notices_flush(struct notices *notices)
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

int launch_collector(const char *state, const char *engine, struct link *hold, struct error *error)
{
    struct message ready;
    int r;

    if (geteuid() != 0)
        return error_set(error, ECONNREFUSED,
                         "no daemon is running on %s: use sudo, or have root start 'picket daemon'",
                         state);
    r = link_spawn(hold, state, engine, error)
            ?: link_receive(hold, 5 * LINK_PATIENCE_MS, &ready, error);
    if (r == -ECONNRESET)
        return error_set(error, EIO, "the collector died as it started; see %s/collector.log",
                         state);
    return r;
}

static int try_enrol(struct launcher *launcher, struct message *started, struct error *error)
{
    const struct launch_request *request = launcher->request;
    int r = link_create(&launcher->link, error);

    if (r == 0)
        r = child_start(&launcher->child, launcher->link.fd, request, error);
    if (r < 0)
        return r;
    r = link_ask(&launcher->link, request->start, request->log, started, error);
    if (r == 0 && started->type != MESSAGE_STARTED)
        r = error_set(error, EPROTO, "the collector gave an unexpected reply");
    if (r < 0)
        child_abandon(&launcher->child);
    return r;
}

/* A collector may be starting or exiting at any step, so each is tried again. */
static int enrol(struct launcher *launcher, struct message *started, struct error *error)
{
    uint64_t deadline = clock_ms() + LINK_PATIENCE_MS;
    AUTO_LINK struct link hold = LINK_NONE;

    for (;;) {
        int r = try_enrol(launcher, started, error);

        if (r == -ECONNREFUSED) {
            r = launch_collector(launcher->request->state, launcher->request->engine, &hold, error);
            if (r == 0 && clock_ms() < deadline)
                continue;
            if (r == 0)
                return try_enrol(launcher, started, error);
        }
        if ((r != -EWOULDBLOCK && r != -ECONNRESET) || clock_ms() >= deadline)
            return r;
        poll(NULL, 0, RETRY_MS);
    }
}

/* If the collector does not answer, the command does not run: an agent would lack its hooks. */
static int release_child(struct launcher *launcher, const struct message *started,
                         struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    struct message hooks;
    int r = link_connect(&link, launcher->request->state, error);

    message_begin(&request, MESSAGE_HOOK);
    message_put_number(&request, TAG_SESSION, launcher->session);
    message_put_number(&request, TAG_TOKEN, launcher->token);
    if (r == 0)
        r = link_ask(&link, &request, -1, &hooks, error);
    if (r == 0)
        child_release(&launcher->child, started, &hooks);
    else
        child_abandon(&launcher->child);
    return r;
}

/*
 * Closes the inherited descriptors, so that the other end of a pipe sees when the command closes
 * it. picket's own are recognised by close-on-exec.
 */
static void release_descriptors(void)
{
    AUTO_CLOSEDIR DIR *folder = opendir("/proc/self/fd");
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (nothing >= 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(nothing, STDOUT_FILENO);
    }
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
}

static void lose_collector(struct launcher *launcher)
{
    if (launcher->attached)
        notices_add(&launcher->notices,
                    "the collector has gone; denials go on, and events wait in the kernel");
    link_close(&launcher->link);
    launcher->attached = launcher->starting = launcher->finish_sent = false;
    launcher->retry_at = clock_ms() + REATTACH_MS;
}

static void reattach(struct launcher *launcher)
{
    const struct launch_request *request = launcher->request;
    AUTO_BUF struct buf attach = {0};
    int r = link_connect(&launcher->link, request->state, NULL);

    if (r == -ECONNREFUSED && launcher->may_spawn && clock_ms() >= launcher->spawn_at) {
        r = link_spawn(&launcher->link, request->state, "auto", NULL);
        launcher->starting = r == 0;
    }
    message_begin(&attach, MESSAGE_ATTACH);
    message_put_number(&attach, TAG_SESSION, launcher->session);
    message_put_number(&attach, TAG_TOKEN, launcher->token);
    if (r < 0 || link_send(&launcher->link, &attach, request->log, NULL) < 0)
        lose_collector(launcher);
}

static void take_reply(struct launcher *launcher, const struct message *message)
{
    const char *text = message_string(message, TAG_TEXT);

    if (text && message_number(message, TAG_FORCE, 0))
        notices_interrupt(&launcher->notices, text);
    else if (text)
        notices_add(&launcher->notices, text);
    if (message->type != MESSAGE_DONE)
        return;
    if (!launcher->starting) {
        launcher->forgotten = message_number(message, TAG_STATUS, 0) != 0;
        launcher->attached = !launcher->forgotten;
    }
    launcher->starting = false;
    launcher->spawn_at = 0;
}

/* Returns true at the summary. */
static bool read_link(struct launcher *launcher, struct message *message)
{
    struct error error;
    int r;

    while ((r = link_receive(&launcher->link, 0, message, &error)) == 0) {
        if (message->type == MESSAGE_SUMMARY)
            return true;
        take_reply(launcher, message);
    }
    if (r == -ETIMEDOUT && !launcher->forgotten)
        return false;
    if (r == -EREMOTE && !launcher->spawn_at)
        notices_add(&launcher->notices, error.message);
    if (r == -EREMOTE || launcher->starting)
        launcher->spawn_at = clock_ms() + RESPAWN_MS;
    lose_collector(launcher);
    return false;
}

static void send_finish(struct launcher *launcher)
{
    AUTO_BUF struct buf finish = {0};

    message_begin(&finish, MESSAGE_FINISH);
    link_send(&launcher->link, &finish, -1, NULL);
    launcher->finish_sent = true;
}

/* Runs until the summary comes, and returns false if it will not. */
static bool supervise(struct launcher *launcher, struct message *summary)
{
    uint64_t heard = 0;

    for (;;) {
        bool linked = launcher->link.fd >= 0;
        struct pollfd waits[] = {{launcher->relay.signals, POLLIN, 0},
                                 {launcher->link.fd, POLLIN, 0}};
        bool idle = !launcher->relay.ended && (linked || launcher->forgotten);

        poll(waits, ARRAY_SIZE(waits), idle ? -1 : REATTACH_MS / 4);
        if (!launcher->relay.ended || waits[1].revents)
            heard = 0;
        relay_step(&launcher->relay);
        if (linked && read_link(launcher, summary))
            return true;
        if (!linked && !launcher->forgotten && clock_ms() >= launcher->retry_at)
            reattach(launcher);
        if (!launcher->relay.ended)
            continue;
        if (launcher->attached && !launcher->finish_sent)
            send_finish(launcher);
        if (!heard)
            heard = clock_ms();
        if (launcher->forgotten || launcher->relay.interrupted || (launcher->spawn_at && !linked) ||
            clock_ms() - heard > (linked ? LINK_PATIENCE_MS / 2 : ABSENCE_MS))
            return false;
    }
}

static void close_run(struct launcher *launcher, const struct message *summary)
{
    struct message nothing;

    notices_flush(&launcher->notices);
    if (!summary) {
        if (!launcher->forgotten)
            say("no collector answers, so the log and the journal may lack this run's last "
                "events; the next collector on %s stores them",
                launcher->request->state);
        return;
    }
    if (!child_failed(&launcher->child))
        say_notes(summary);
    /* Wait for the collector to exit, so that the caller may remove or reuse the state folder. */
    if (message_number(summary, TAG_CLOSING, 0))
        link_receive(&launcher->link, UNLOAD_MS, &nothing, NULL);
}

int launch(const struct launch_request *request)
{
    struct launcher launcher = {.request = request, .link = LINK_NONE, .attached = true};
    struct message message;
    struct error error;
    bool summarised;
    int r = enrol(&launcher, &message, &error);

    if (r == 0) {
        say_notes(&message);
        r = relay_start(&launcher.relay, launcher.child.pid, &error);
    }
    if (r == 0) {
        launcher.session = message_number(&message, TAG_SESSION, 0);
        launcher.token = message_number(&message, TAG_TOKEN, 0);
        r = release_child(&launcher, &message, &error);
    }
    if (r < 0) {
        say("%s", error.message);
        link_close(&launcher.link);
        return EXIT_PICKET_FAILED;
    }
    /* A collector that a member started would be a member itself. */
    launcher.may_spawn = geteuid() == 0 && !message_number(&message, TAG_NESTED, 0);
    release_descriptors();

    summarised = supervise(&launcher, &message);
    relay_stop(&launcher.relay);
    close_run(&launcher, summarised ? &message : NULL);
    link_close(&launcher.link);
    return relay_exit_status(&launcher.relay);
}
