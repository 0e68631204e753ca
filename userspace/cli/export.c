#include <fcntl.h>
#include <inttypes.h>

#include "base/mem.h"
#include "base/user.h"
#include "cli/command.h"
#include "event/names.h"
#include "forensics/source/source.h"
#include "journal/bundle.h"

/* Under sudo the file is made with the caller's rights, so that it is theirs to read. */
static int create_as_caller(const char *path, struct error *error)
{
    CLEANUP(user_free) struct user caller = {0};
    const char *uid = getenv("SUDO_UID");
    bool borrowed = uid && user_by_name(uid, &caller, NULL) == 0;
    struct rights rights = {0};
    int fd = rights_borrow(borrowed ? &caller : NULL, &rights);

    if (fd >= 0 && (fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        fd = -errno;
    rights_restore(&rights);
    if (fd == -EACCES && (fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        fd = -errno;
    return fd < 0 ? error_errno(error, fd, "cannot make %s", path) : fd;
}

static int write_file(struct scanner *scanner, const struct bundle_plan *plan, const char *path,
                      struct error *error)
{
    AUTO_CLOSE int fd = create_as_caller(path, error);
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    int r;

    if (!file)
        return fd < 0 ? fd : error_errno(error, errno, "cannot write %s", path);
    take_fd(&fd);
    if ((r = bundle_write(scanner, plan, file, error)) < 0)
        unlink(path);
    return r;
}

static void tell(const struct bundle_plan *plan, const char *id, const char *path)
{
    say("wrote %" PRIu64 " events of %s to %s", plan->events, id, path);
    if (!plan->started)
        say("the session's start is no longer in the journal");
    if (!plan->ended)
        say("the session has not ended, so more may follow");
    if (!plan->is_signed)
        say("no checkpoint signs its last events yet; export it again after the next one");
}

static int export(const struct source_options *place, const char *path, struct error *error)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    AUTO_FREE char *named = NULL;
    char id[SESSION_ID_SIZE];
    struct bundle_plan plan;
    int r;

    if ((r = source_open(place, &source, error)) < 0 ||
        (r = scanner_open(&scanner, source_journal(source), error)) < 0 ||
        (r = bundle_plan(&scanner, source_session(source), &plan, error)) < 0)
        return r;
    named = xasprintf("%s.picket", session_id_format(plan.session, id));
    path = path ? path : named;
    r = strcmp(path, "-") == 0 ? bundle_write(&scanner, &plan, stdout, error)
                               : write_file(&scanner, &plan, path, error);
    if (r == -EBADMSG)
        error_prefix(error,
                     "a bundle of this would not verify ('picket events' prints what is left)");
    if (r == 0)
        tell(&plan, id, strcmp(path, "-") == 0 ? "standard output" : path);
    return r;
}

static int run_export(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.session = "last", .direct = true};
    const char *path = NULL;
    const struct cli_option options[] = {
        {"state", "DIR", SOURCE_STATE_HELP, &place.state},
        {"session", "ID", "the session, with those below it (default last)", &place.session},
        {"output", "FILE", "a new file (default SESSION.picket); - is standard output", &path},
        {0},
    };
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (first < argc && !path)
        path = argv[first++];
    if (first < argc)
        return cli_misuse(command, "unexpected '%s'", argv[first]);
    if (path && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return cli_misuse(command, "a bundle is binary, and standard output is a terminal");
    if (export(&place, path, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return 0;
}

COMMAND(export, "export", "[OPTION...] [FILE]", "Write one session as a bundle that verifies alone",
        run_export);
