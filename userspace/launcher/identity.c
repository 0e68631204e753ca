#include "launcher/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/variables.h"

static bool parse_id(const char *text, unsigned *out)
{
    unsigned long value;
    char *end;

    if (!text || *text < '0' || *text > '9')
        return false;
    value = strtoul(text, &end, 10);
    *out = (unsigned)value;
    return !*end && value < UINT_MAX;
}

/* Reads a file of the parent's in /proc, and leaves a NUL after it. */
static struct text parent_file(const char *file, struct buf *out)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", getppid(), file);

    if (read_file(AT_FDCWD, path, 4 << 20, out) < 0)
        out->size = 0;
    return (struct text){buf_string(out), out->size};
}

static bool sets_path(struct text arguments)
{
    for (struct text word; list_next(&arguments, &word);) {
        if (starts_with(word.data, "PATH="))
            return true;
    }
    return false;
}

/* sudo replaces the environment, but its own process still shows the one that it was given. */
static void recover_caller_environment(struct identity *identity)
{
    AUTO_BUF struct buf name = {0};
    AUTO_BUF struct buf arguments = {0};
    AUTO_BUF struct buf environment = {0};
    struct text rest, entry;

    if (!text_equal(parent_file("comm", &name), text_of("sudo\n")))
        return;
    for (rest = parent_file("environ", &environment); list_next(&rest, &entry);) {
        AUTO_FREE char *variable = xmemdup(entry.data, strcspn(entry.data, "="));

        if (policy_reads_variable(variable) && !getenv(variable))
            strings_add(&identity->dropped, entry.data);
        if (starts_with(entry.data, "PATH=") && identity->user.uid != 0 &&
            !sets_path(parent_file("cmdline", &arguments)))
            setenv("PATH", entry.data + strlen("PATH="), 1);
    }
}

static void add_home_folders(const char *home)
{
    static const char *const folders[] = {".local/bin", "bin"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        const char *path = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";
        AUTO_FREE char *all = xasprintf(":%s:", path);
        AUTO_FREE char *one = xasprintf(":%s/%s:", home, folders[i]);
        AUTO_FREE char *longer = xasprintf("%s:%s/%s", path, home, folders[i]);

        if (!strstr(all, one))
            setenv("PATH", longer, 1);
    }
}

/* If the user owns $HOME, it was passed on purpose, as by sudo -E. */
static bool keeps_home(const struct user *user)
{
    const char *home = getenv("HOME");
    struct stat info;

    return home && stat(home, &info) == 0 && info.st_uid == user->uid;
}

static void set_environment(const struct user *user)
{
    static const char *const of_root[] = {"SUDO_UID",     "SUDO_GID",  "SUDO_USER",
                                          "SUDO_COMMAND", "SUDO_HOME", "MAIL"};

    for (size_t i = 0; i < ARRAY_SIZE(of_root); i++)
        unsetenv(of_root[i]);
    setenv("USER", user->name, 1);
    setenv("LOGNAME", user->name, 1);
    if (user->shell && *user->shell)
        setenv("SHELL", user->shell, 1);
    if (!keeps_home(user))
        setenv("HOME", user->home ?: "/", 1);
    if (user->home)
        add_home_folders(getenv("HOME"));
}

static int sudo_caller(struct identity *out, struct error *error)
{
    unsigned uid;
    unsigned gid;

    /* Falling back to root would give the command more than was meant. */
    if (!parse_id(getenv("SUDO_UID"), &uid))
        return error_set(error, EINVAL, "SUDO_UID is '%s', which is not a user id",
                         getenv("SUDO_UID"));
    user_by_uid(uid, parse_id(getenv("SUDO_GID"), &gid) ? gid : uid, &out->user);
    recover_caller_environment(out);
    return 0;
}

int identity_choose(const char *name, struct identity *out, struct error *error)
{
    int r = 0;

    if (getuid() != geteuid() || getgid() != getegid())
        return error_set(error, EPERM, "picket must not be installed set-user-ID or set-group-ID");
    if (name)
        r = user_by_name(name, &out->user, error);
    else if (getuid() == 0 && getenv("SUDO_UID"))
        r = sudo_caller(out, error);
    else
        user_self(&out->user);
    if (r < 0)
        return r;
    out->changes = out->user.uid != getuid();
    if (out->changes && getuid() != 0)
        return error_set(error, EPERM, "only root can run a command as another user");
    if (out->changes)
        set_environment(&out->user);
    return 0;
}

void identity_free(struct identity *identity)
{
    user_free(&identity->user);
    strings_free(&identity->dropped);
}

int identity_assume(const struct identity *identity, struct error *error)
{
    const struct user *user = &identity->user;

    if (identity->changes && (setgroups(user->group_count, user->groups) < 0 ||
                              setresgid(user->gid, user->gid, user->gid) < 0 ||
                              setresuid(user->uid, user->uid, user->uid) < 0))
        return error_errno(error, errno, "cannot become the user %s", user->name);
    return 0;
}

/* The descriptor that a path stands for, or -1. */
static int named_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    unsigned fd;

    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        if (starts_with(path, folders[i]) && parse_id(path + strlen(folders[i]), &fd) &&
            fd <= INT_MAX)
            return (int)fd;
    }
    return -1;
}

int identity_open_log(const struct identity *identity, const char *path, struct error *error)
{
    /* Reopening by path fails for a socket, and for a pipe or terminal that sudo made. */
    int fd = named_descriptor(path);
    struct rights rights;
    int r;

    if (fd >= 0) {
        r = fcntl(fd, F_GETFL);
        if (r < 0 || (r & O_ACCMODE) == O_RDONLY || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return error_set(error, EBADF, "the log %s is not open for writing", path);
        return fd;
    }
    r = rights_borrow(&identity->user, &rights);
    if (r == 0) {
        fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0600);
        r = fd < 0 ? -errno : 0;
        rights_restore(&rights);
    }
    if (r < 0)
        return error_errno(error, r, "cannot open the log %s as %s", path, identity->user.name);
    return fd;
}
