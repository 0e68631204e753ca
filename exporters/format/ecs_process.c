#include "exporters/format/ecs_process.h"

#include "base/list.h"
#include "exporters/format/members.h"

static void put_arguments(struct buf *out, struct text args)
{
    size_t count = 0;

    if (!args.size)
        return;
    json_put_texts(out, "args", args);
    put_command_line(out, "command_line", args);
    for (struct text argument; list_next(&args, &argument);)
        count++;
    json_put_number(out, "args_count", count);
}

/* Leaves the object open. */
static void begin_user(struct buf *out, const char *key, const struct event_process *process)
{
    json_begin(out, key);
    put_digits_as_text(out, "id", process->uid);
    json_put_optional(out, "name", process->user);
}

static void put_members(struct buf *out, const struct event_session *session,
                        const struct event_process *process)
{
    json_put_number(out, "pid", process->pid);
    put_process_uid(out, "entity_id", session, process);
    json_put_optional(out, "name", process->name);
    json_put_optional(out, "executable", process->path);
    put_arguments(out, process->args);
    PUT_PLAIN(out, ecs, "process.", process, process);
}

/* The top-level `user` belongs to the acting process, so a parent or ancestor carries its own. */
static void put_relative(struct buf *out, const struct event_session *session,
                         const struct event_process *process)
{
    put_members(out, session, process);
    begin_user(out, "real_user", process);
    json_end(out);
}

void ecs_put_process(struct buf *out, const struct event *event)
{
    size_t before = begin_optional(out, "process");

    if (event->process)
        put_members(out, event->session, event->process);
    if (event->type == EVENT_EXIT)
        put_exit_code(out, event);
    if (event->parent) {
        json_begin(out, "parent");
        put_relative(out, event->session, event->parent);
        json_end(out);
    }
    end_optional(out, before);
    if (!event->process)
        return;
    begin_user(out, "user", event->process);
    json_begin(out, "effective");
    put_digits_as_text(out, "id", event->process->euid);
    buf_puts(out, "}}");
}

static void put_extras(struct buf *out, const struct event_process *process)
{
    put_login_uid(out, "login_uid", process);
    PUT_PLAIN(out, ecs, "picket.process.", process, process);
    if (process->flags & PROCESS_ARGS_CUT)
        json_put_bool(out, "args_cut", true);
    if (process->flags & PROCESS_ARGS_UNKNOWN)
        json_put_bool(out, "args_unknown", true);
    if (process->flags & PROCESS_PATH_CUT)
        json_put_bool(out, "path_cut", true);
}

void ecs_put_process_extras(struct buf *out, const struct event *event)
{
    size_t before = begin_optional(out, "process");

    if (event->process)
        put_extras(out, event->process);
    if (event->parent) {
        size_t before_parent = begin_optional(out, "parent");

        put_extras(out, event->parent);
        end_optional(out, before_parent);
    }
    end_optional(out, before);
    if (!event->ancestry_count)
        return;
    json_begin_list(out, "ancestry");
    for (size_t i = 0; i < event->ancestry_count; i++) {
        json_begin(out, NULL);
        put_relative(out, event->session, &event->ancestry[i]);
        put_extras(out, &event->ancestry[i]);
        json_end(out);
    }
    json_end_list(out);
}
