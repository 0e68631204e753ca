#include "exporters/format/ocsf_process.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/list.h"
#include "exporters/format/members.h"

/* Indexed by IFTODT() of a mode. */
static const uint8_t file_types[IFTODT(S_IFMT) + 1] = {
    [DT_REG] = 1,  [DT_DIR] = 2,  [DT_CHR] = 3, [DT_BLK] = 4,
    [DT_SOCK] = 5, [DT_FIFO] = 6, [DT_LNK] = 7,
};

void ocsf_put_file(struct buf *out, const char *key, struct text path, uint16_t mode)
{
    const char *slash = path.size > 1 ? memrchr(path.data, '/', path.size - 1) : NULL;
    struct text name = path;

    if (slash)
        name = (struct text){slash + 1, path.size - (size_t)(slash + 1 - path.data)};
    json_begin(out, key);
    json_put_text(out, "name", name);
    json_put_optional(out, "path", path);
    json_put_number(out, "type_id", file_types[IFTODT(mode)]);
    json_end(out);
}

static void put_identity(struct buf *out, const struct event_session *session,
                         const struct event_process *process)
{
    json_put_number(out, "pid", process->pid);
    put_process_uid(out, "uid", session, process);
    json_put_optional(out, "name", process->name);
    json_put_optional(out, "path", process->path);
}

static void put_attributes(struct buf *out, const struct event_process *process)
{
    struct text args = process->args;

    json_begin(out, "xattributes");
    put_digits_as_text(out, "image", process->exec_id);
    PUT_PLAIN(out, ocsf, "xattributes.", process, process);
    for (size_t bit = 0; bit < ARRAY_SIZE(ocsf_process_flags); bit++) {
        if (process->flags >> bit & 1)
            json_put_bool(out, ocsf_process_flags[bit], true);
    }
    if (args.size && memchr(args.data, ' ', args.size)) {
        json_begin_list(out, "arg_sizes");
        for (struct text argument; list_next(&args, &argument);)
            json_put_number(out, NULL, argument.size);
        json_end_list(out);
    }
    json_end(out);
}

static void put_members(struct buf *out, const struct event_session *session,
                        const struct event_process *process)
{
    put_identity(out, session, process);
    if (process->path.size)
        ocsf_put_file(out, "file", process->path, S_IFREG);
    put_command_line(out, "cmd_line", process->args);
    json_begin(out, "user");
    put_digits_as_text(out, "uid", process->uid);
    PUT_PLAIN(out, ocsf, "user.", process, process);
    json_end(out);
    json_put_number(out, "euid", process->euid);
    put_login_uid(out, "auid", process);
    PUT_PLAIN(out, ocsf, "", process, process);
    put_attributes(out, process);
}

void ocsf_put_lone_process(struct buf *out, const char *key, const struct event_session *session,
                           const struct event_process *process)
{
    json_begin(out, key);
    put_members(out, session, process);
    json_end(out);
}

static void put_ancestor(struct buf *out, const struct event *event,
                         const struct event_process *process)
{
    json_begin(out, NULL);
    put_identity(out, event->session, process);
    put_command_line(out, "cmd_line", process->args);
    json_end(out);
}

void ocsf_put_process(struct buf *out, const char *key, const struct event *event)
{
    json_begin(out, key);
    put_members(out, event->session, event->process);
    if (event->parent)
        ocsf_put_lone_process(out, "parent_process", event->session, event->parent);
    if (event->parent && (event->ancestry_count || event->type == EVENT_FINDING)) {
        json_begin_list(out, "ancestry");
        put_ancestor(out, event, event->parent);
        for (size_t i = 0; i < event->ancestry_count; i++)
            put_ancestor(out, event, &event->ancestry[i]);
        json_end_list(out);
    }
    json_end(out);
}
