/*
 * The process table. It is keyed by image, not by pid: a fork makes no record, and keeps its
 * parent's image. An entry lives while a member runs it, or is descended from one that did.
 */
#include "event/mask.h"
#include "ingest/state.h"

#define SESSION_BYTES_MAX (4 << 20)

static struct program *program_new(const struct event_process *process,
                                   const struct pk_process *parent, struct tool_tag tool)
{
    struct program *program = xcalloc(1, sizeof(*program) + tool.id.size);

    program->process = event_process_copy(process);
    program->parent = parent ? *parent : (struct pk_process){0};
    if (tool.id.size)
        program->tool =
            (struct tool_tag){{memcpy(program->tool_id, tool.id.data, tool.id.size), tool.id.size},
                              tool.method,
                              tool.conversation};
    program->size = sizeof(*program) + sizeof(*process) + tool.id.size + process->path.size +
                    process->script.size + process->cwd.size + process->args.size;
    return program;
}

void program_free(struct program *program)
{
    if (program)
        free(program->process);
    free(program);
}

/* An outsider has no image, so its pid and start time stand in. */
static uint64_t key_of(const struct detect *detect, const struct pk_process *process)
{
    const uint64_t words[] = {process->pid, process->start};

    return process->image ? process->image : table_key(detect->seed, words, sizeof(words));
}

/* A nested session's first processes run, and descend from, images of the session above. */
static struct program *find(struct detect_session *session, uint64_t key)
{
    for (; session; session = session->parent) {
        struct program *program = table_get(&session->programs, key);

        if (program) {
            program->used = ++session->detect->uses;
            return program;
        }
    }
    return NULL;
}

static void drop(struct detect_session *session, struct program *program)
{
    session->program_bytes -= program ? program->size : 0;
    program_free(program);
}

void programs_keep(struct detect_session *session, uint64_t image, struct program *program)
{
    program->used = ++session->detect->uses;
    session->program_bytes += program->size;
    drop(session, table_put(&session->programs, image, program));
}

static struct text masked(struct detect *detect, struct text args)
{
    detect->masked.size = 0;
    mask_args(&detect->masked, args);
    return buf_text(&detect->masked);
}

struct program *program_from_exec(struct detect_session *session, const struct pk_record *record)
{
    struct detect *detect = session->detect;
    const struct pk_actor *actor = &record->actor;
    const struct program *before = find(session, record->detail.exec.previous_image);
    struct text args = record_text(record, 1, &detect->scratch[1]);
    bool refused = record->outcome == PK_DENIED && !(record->flags & PK_FLAG_KILLED);
    struct event_process process = {
        .start = actor->process.start,
        .image = refused ? 0 : actor->process.image,
        .pid = actor->process.pid,
        .uid = actor->process.uid,
        .euid = actor->euid,
        .login_uid = actor->login_uid,
        .name = {actor->name, strnlen(actor->name, sizeof(actor->name))},
        .user = lookup_user(&detect->lookups, actor->process.uid),
        .path = record_text(record, 0, &detect->scratch[0]),
        .cwd = record_text(record, 2, &detect->scratch[2]),
        .script = record_text(record, 3, &detect->scratch[3]),
        .args = masked(detect, args),
    };

    /* After `#!/usr/bin/env node`, the program is still the script. */
    if (!process.script.size && before &&
        text_equal(last_component(before->process->path), text_of("env")))
        process.script = before->process->script;
    if (record->text_flags[0] & PK_TEXT_CUT)
        process.flags |= PROCESS_PATH_CUT;
    if (record->text_flags[1] & PK_TEXT_CUT)
        process.flags |= PROCESS_ARGS_CUT;
    if (record->flags & PK_FLAG_UNREADABLE)
        process.flags |= PROCESS_ARGS_UNKNOWN;
    process.build_id =
        lookup_build_id(&detect->lookups, &(struct executable){
                                              .pid = process.pid,
                                              .inode = record->detail.exec.inode,
                                              .time = record->time + detect->wall_offset,
                                              .path = process.path,
                                              .session = session->shared.id,
                                          });
    return program_new(
        &process, &actor->parent,
        tools_match_exec(session, record, args, before ? before->tool : (struct tool_tag){0}));
}

struct witness {
    const struct pk_process *process;
    bool agrees;
};

static void ask_member(const struct pk_member *member, void *argument)
{
    struct witness *witness = argument;

    witness->agrees |=
        member->pid == witness->process->pid && member->image == witness->process->image;
}

/* /proc shows what a process runs now, which is the answer only if it has made no exec since. */
static bool still_runs(struct detect *detect, const struct pk_process *process)
{
    struct witness witness = {.process = process};
    uint64_t began = clock_ns(CLOCK_MONOTONIC);

    detect->host.members(detect->host.context, ask_member, &witness);
    lookup_charge(&detect->lookups, began);
    return witness.agrees;
}

static struct program *recover(struct detect *detect, const struct pk_process *process)
{
    CLEANUP(proc_entry_free_p) struct proc_entry *entry = lookup_process(&detect->lookups, process);
    struct event_process found = {
        .start = process->start,
        .pid = process->pid,
        .uid = process->uid,
        .euid = process->uid,
        .login_uid = UINT32_MAX,
        .flags = PROCESS_ARGS_UNKNOWN,
    };

    if (entry && (!process->image || still_runs(detect, process))) {
        found.image = process->image;
        found.name = buf_text(&entry->name);
        found.path = buf_text(&entry->path);
        /* Where an outsider works is not the session's business. */
        if (process->image)
            found.cwd = buf_text(&entry->cwd);
        found.args = masked(detect, buf_text(&entry->args));
        if (entry->args.size)
            found.flags = entry->args_cut ? PROCESS_ARGS_CUT : 0;
    }
    return program_new(&found, NULL, (struct tool_tag){0});
}

const struct program *programs_get(struct detect_session *session, const struct pk_process *process)
{
    uint64_t key = key_of(session->detect, process);
    struct program *program = find(session, key);

    if (!program) {
        program = recover(session->detect, process);
        programs_keep(session, key, program);
    }
    return program;
}

static struct pk_process process_of(const struct event_process *process)
{
    return (struct pk_process){process->start, process->image, process->pid, process->uid};
}

/* Forks between a process and the one that made its exec left no record, and are passed over. */
size_t programs_ancestry(struct detect_session *session, const struct event_process *parent,
                         struct event_process out[ANCESTRY_MAX])
{
    struct pk_process at = parent ? process_of(parent) : (struct pk_process){0};
    const struct program *program = at.image ? find(session, at.image) : NULL;
    size_t count = 0;

    while (program && at.image && count < ANCESTRY_MAX) {
        bool forked = program->process->pid != at.pid || program->process->start != at.start;

        at = forked ? process_of(program->process) : program->parent;
        if (!at.pid)
            break;
        program = find(session, key_of(session->detect, &at));
        out[count] = program ? *program->process
                             : (struct event_process){.login_uid = UINT32_MAX,
                                                      .euid = at.uid,
                                                      .flags = PROCESS_ARGS_UNKNOWN};
        out[count].pid = at.pid;
        out[count].start = at.start;
        out[count].uid = at.uid;
        out[count++].user = lookup_user(&session->detect->lookups, at.uid);
    }
    return count;
}

static void restore(struct detect_session *session, const struct event_process *process,
                    const struct event_process *parent, struct tool_tag tool)
{
    struct pk_process own = process_of(process), above = {0};
    uint64_t key = key_of(session->detect, &own);

    if (parent)
        above = process_of(parent);
    if (!find(session, key))
        programs_keep(session, key, program_new(process, &above, tool));
}

void programs_replay(struct detect_session *session, const struct event *event)
{
    struct tool_tag tool = {0};

    programs_make_room(session);
    if (event->type == EVENT_EXEC)
        tool = tools_tag_of(session, event);
    if (event->process && event->process->image)
        restore(session, event->process, event->parent, tool);
    if (event->parent)
        restore(session, event->parent, NULL, (struct tool_tag){0});
}

static void mark_member(const struct pk_member *member, void *argument)
{
    struct detect *detect = argument;
    struct detect_session *session = table_get(&detect->by_id, member->session);
    const struct program *program = find(session, member->image);

    for (int depth = 0; program && program->parent.pid && depth <= ANCESTRY_MAX; depth++)
        program = find(session, key_of(detect, &program->parent));
}

static bool mark(struct detect *detect)
{
    return detect->host.members(detect->host.context, mark_member, detect) >= 0;
}

/* Drops the entries last used at or before `use`. */
static void evict(struct detect_session *session, uint64_t use)
{
    struct table old = session->programs;
    struct table_entry *entry;

    session->programs = (struct table){0};
    for (size_t at = 0; (entry = table_next(&old, &at));) {
        struct program *program = entry->value;

        if (program->used <= use)
            drop(session, program);
        else
            table_put(&session->programs, entry->key, program);
    }
    table_free(&old);
}

static int newest_first(const void *first, const void *second)
{
    uint64_t a = ((const struct table_entry *)first)->key;
    uint64_t b = ((const struct table_entry *)second)->key;

    return (a < b) - (a > b);
}

/* Keeps half: the entries of live members, and then the most recently used. */
void programs_make_room(struct detect_session *session)
{
    AUTO_FREE struct table_entry *by_use = NULL;
    struct table_entry *entry;
    size_t count = 0, kept = 0;

    if (session->program_bytes <= SESSION_BYTES_MAX)
        return;
    mark(session->detect);
    by_use = xcalloc(session->programs.count, sizeof(*by_use));
    for (size_t at = 0; (entry = table_next(&session->programs, &at));)
        by_use[count++] =
            (struct table_entry){((struct program *)entry->value)->used, entry->value};
    qsort(by_use, count, sizeof(*by_use), newest_first);
    for (size_t i = 0; i < count; i++) {
        kept += ((struct program *)by_use[i].value)->size;
        if (kept > SESSION_BYTES_MAX / 2) {
            evict(session, by_use[i].key);
            return;
        }
    }
}

/* An entry outlasts its members by one sweep, for their records that are still on the way. */
void programs_sweep(struct detect *detect)
{
    uint64_t before = detect->uses, previous = detect->swept;
    struct table_entry *entry;

    if (!detect->by_id.count || !mark(detect))
        return;
    detect->swept = before;
    for (size_t at = 0; (entry = table_next(&detect->by_id, &at));) {
        struct detect_session *session = entry->value;

        if (!session->queue.count)
            evict(session, previous);
    }
}

void programs_free(struct detect_session *session)
{
    evict(session, UINT64_MAX);
    table_free(&session->programs);
}
