#include "daemon/surroundings.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/mountinfo.h"
#include "base/rooted.h"
#include "base/strings.h"
#include "container/image_home.h"
#include "daemon/facts.h"
#include "daemon/start.h"

enum {
    PASSWD_BYTES_MAX = 4 << 20,
};

const char *host_root_of(const struct collector *collector)
{
    return collector->config.host_root ?: "/";
}

static char *link_target(int folder, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(folder, name, target, sizeof(target));

    return xmemdup(target, size > 0 && size < PATH_MAX ? (size_t)size : 0);
}

static void put_command(struct buf *out, const struct process *process)
{
    AUTO_BUF struct buf line = {0};

    buf_append(&line, process->args.data, MIN_OF(process->args.size, COMMAND_BYTES_MAX));
    if (!line.size)
        buf_putc(&line, '\0');
    line.data[line.size - 1] = '\0';
    message_put(out, TAG_COMMAND, line.data, line.size);
    message_put_number(out, TAG_COMMAND_CUT, process->args.size > COMMAND_BYTES_MAX);
}

/* As getenv() does, this heeds the first of each name. A list too long for a path keeps its start.
 */
static void put_environment(struct buf *out, struct buf *facts, const struct process *process)
{
    struct text rest = {process->environment.data, process->environment.size}, entry;
    CLEANUP(strings_free) struct strings seen = {0};
    AUTO_BUF struct buf secrets = {0};
    AUTO_FREE char **entries = NULL;
    size_t count = 0;

    while (list_next(&rest, &entry)) {
        AUTO_FREE char *name = xmemdup(entry.data, strcspn(entry.data, "="));
        const char *colon = memrchr(entry.data, ':', MIN_OF(entry.size, PATH_MAX));

        *ARRAY_PUSH(entries, count) = (char *)entry.data;
        if (!strchr(entry.data, '=') || !policy_reads_variable(name) || strings_have(&seen, name))
            continue;
        strings_add(&seen, name);
        if (entry.size < PATH_MAX || colon)
            message_put(out, TAG_VARIABLE, entry.data,
                        entry.size < PATH_MAX ? entry.size : (size_t)(colon - entry.data));
        if (strcmp(name, "HOME") == 0)
            message_put_string(out, TAG_HOME, entry.data + strlen("HOME="));
    }
    *ARRAY_PUSH(entries, count) = NULL;
    detect_secret_variables(entries, &secrets);
    message_put(facts, TAG_SECRET_VARIABLES, secrets.data, secrets.size);
}

/* After chroot, /proc shows both folders by their paths outside. */
static void put_folder(struct buf *out, const struct process *process)
{
    AUTO_FREE char *root = link_target(process->folder, "root");
    AUTO_FREE char *cwd = link_target(process->folder, "cwd");
    const char *inside = path_below(cwd, root);

    message_put_string(out, TAG_CWD, inside && !*inside ? "/" : inside);
}

static bool is_host_root(const struct collector *collector, int root)
{
    const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    const unsigned wanted = STATX_INO | STATX_MNT_ID;
    struct statx host, other;

    return statx(AT_FDCWD, host_root_of(collector), flags, wanted, &host) == 0 &&
           statx(root, "", flags, wanted, &other) == 0 && host.stx_mnt_id == other.stx_mnt_id &&
           host.stx_ino == other.stx_ino;
}

static void put_image_home(struct buf *facts, const struct process *process, int root)
{
    AUTO_BUF struct buf map = {0};
    AUTO_BUF struct buf passwd = {0};
    AUTO_FREE char *home = NULL;
    uid_t uid;

    /* A kernel without user namespaces has no such file. */
    uid = read_file(process->folder, "uid_map", 65536, &map) < 0
              ? process->uid
              : uid_in_namespace(buf_string(&map), process->uid);
    rooted_read(root, "etc/passwd", PASSWD_BYTES_MAX, &passwd);
    home = passwd_home((struct text){passwd.data, passwd.size}, uid);
    message_put_string(facts, TAG_IMAGE_HOME, home);
}

/* An agent that is a script is known by that, and after env(1) by its interpreter's argument. */
static struct text command_line(const struct process *process)
{
    struct text all = {process->args.data, process->args.size}, rest = all, first;

    if (process->script)
        return (struct text){process->script, all.size - (size_t)(process->script - all.data)};
    if (list_next(&rest, &first) && starts_with(basename(first.data), "python"))
        return rest;
    return all;
}

int surroundings_put(struct collector *collector, struct process *process, const struct policy *own,
                     struct buf *facts, struct error *error)
{
    AUTO_BUF struct buf launch = {0};
    AUTO_CLOSE int root = -1;
    struct message view;
    int r = process_read(process);

    if (r < 0)
        return error_errno(error, r, "cannot read the memory of process %u", process->pid);
    root = openat(process->folder, "root", O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(error, errno == ENOENT ? ESRCH : errno,
                           "cannot open the root folder of process %u", process->pid);
    message_begin(&launch, MESSAGE_START);
    put_command(&launch, process);
    put_environment(&launch, facts, process);
    put_folder(&launch, process);
    view = message_view(&launch);
    if ((r = facts_from_request(facts, &view, error)) < 0)
        return r;
    message_put_number(facts, TAG_PID, process->pid);
    message_put_number(facts, TAG_PROCESS_START, process->start);
    message_put_number(facts, TAG_UID, process->uid);
    message_put_number(facts, TAG_GID, process->gid);
    message_put_string(facts, TAG_HOST_ROOT, host_root_of(collector));
    if (!is_host_root(collector, root)) {
        message_put_number(facts, TAG_ENCLOSED, 1);
        put_image_home(facts, process, root);
    }
    start_put_common(collector, facts, own, command_line(process), root);
    return take_fd(&root);
}
