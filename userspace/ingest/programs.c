#include "ingest/programs.h"

#include "base/mem.h"
#include "base/table.h"
#include "detect/lists.h"
#include "event/redact.h"
#include "ingest/procfs.h"
#include "ingest/user_names.h"

#define SESSION_BYTES_MAX (4 << 20)

struct program {
    struct programs *table;
    struct event_process *process; /* that made the exec; its `exec_id` is 0 if nothing is known */
    struct fetch *recovery;        /* under way, to fill in `process` */
    struct pk_process parent;
    struct tool_tag tool;
    uint64_t used; /* the value of `uses` at its last look-up */
    char tool_texts[];
};

struct program_tables {
    const struct ingest_host *host;
    struct fetches *fetches;
    struct user_names *users;
    uint64_t seed;
    struct table by_session;
    uint64_t uses, uses_at_mark; /* a count of look-ups, which serves as a clock */
    uint64_t searches_paid_until;
    struct buf args;
};

struct programs {
    struct program_tables *all;
    const struct event_session *session;
    struct programs *outer;
    struct table entries;
    size_t bytes;
    struct program *refused; /* the last exec that was denied, which no process runs */
};

static const struct tool_tag no_tag;

static size_t size_of(const struct program *program)
{
    const struct event_process *process = program->process;

    return sizeof(*program) + sizeof(*process) + program->tool.id.size +
           program->tool.conversation.size + process->path.size + process->script.size +
           process->cwd.size + process->args.size;
}

static struct program *program_new(struct programs *programs, const struct event_process *process,
                                   struct pk_process parent, struct tool_tag tool)
{
    struct program *program = xcalloc(1, sizeof(*program) + tool.id.size + tool.conversation.size);

    *program = (struct program){.table = programs,
                                .process = event_process_copy(process),
                                .parent = parent,
                                .used = ++programs->all->uses};
    if (tool.id.size) {
        program->tool = tool;
        program->tool.id.data = memcpy(program->tool_texts, tool.id.data, tool.id.size);
        program->tool.conversation.data =
            memcpy(program->tool_texts + tool.id.size, tool.conversation.data ?: "",
                   tool.conversation.size);
    }
    programs->bytes += size_of(program);
    return program;
}

static void program_free(struct program *program)
{
    if (!program)
        return;
    program->table->bytes -= size_of(program);
    fetch_unref(program->recovery);
    free(program->process);
    free(program);
}

/* The kernel does not number an outsider's exec, so its pid and start time make the key. */
static uint64_t key_of(const struct programs *programs, const struct pk_process *process)
{
    return process->exec_id
               ?: table_key(programs->all->seed ^ process->pid, &process->start,
                            sizeof(process->start));
}

/* A nested session's first processes were started in the session above, so that is searched too. */
static struct program *find(struct programs *programs, uint64_t key)
{
    for (; programs; programs = programs->outer) {
        struct program *program = table_get(&programs->entries, key);

        if (program) {
            program->used = ++programs->all->uses;
            return program;
        }
    }
    return NULL;
}

static void mark_member(const struct pk_member *member, void *argument)
{
    const struct program_tables *tables = argument;
    struct programs *programs = table_get(&tables->by_session, member->session);
    const struct program *program = find(programs, member->exec_id);

    for (int depth = 0; program && program->parent.pid && depth <= ANCESTRY_MAX; depth++)
        program = find(programs, key_of(programs, &program->parent));
}

static bool mark_members(struct program_tables *tables)
{
    return tables->host->members(tables->host->context, mark_member, tables) >= 0;
}

/* An entry outlasts its members by one round, because some of their records may be unread. */
uint64_t program_tables_mark(struct program_tables *tables)
{
    uint64_t before = tables->uses, previous = tables->uses_at_mark;

    if (!mark_members(tables))
        return 0;
    tables->uses_at_mark = before;
    return previous;
}

void programs_evict(struct programs *programs, uint64_t mark)
{
    struct table old = programs->entries;
    struct table_entry *entry;

    programs->entries = (struct table){0};
    for (size_t at = 0; (entry = table_next(&old, &at));) {
        struct program *program = entry->value;

        if (program->used <= mark)
            program_free(program);
        else
            table_put(&programs->entries, entry->key, program);
    }
    table_free(&old);
}

static int newest_first(const void *first, const void *second)
{
    uint64_t a = ((const struct table_entry *)first)->key;
    uint64_t b = ((const struct table_entry *)second)->key;

    return (a < b) - (a > b);
}

/* Keeps half of a full table: the entries of live members, then the most recently used. */
static void make_room(struct programs *programs)
{
    AUTO_FREE struct table_entry *by_use = NULL;
    struct table_entry *entry;
    size_t count = 0, kept = 0;

    mark_members(programs->all);
    by_use = xcalloc(programs->entries.count, sizeof(*by_use));
    for (size_t at = 0; (entry = table_next(&programs->entries, &at));)
        by_use[count++] =
            (struct table_entry){((struct program *)entry->value)->used, entry->value};
    qsort(by_use, count, sizeof(*by_use), newest_first);
    for (size_t i = 0; i < count; i++) {
        kept += size_of(by_use[i].value);
        if (kept > SESSION_BYTES_MAX / 2) {
            programs_evict(programs, by_use[i].key);
            return;
        }
    }
}

static struct text redacted(struct program_tables *tables, struct text args)
{
    tables->args.size = 0;
    redact_args(&tables->args, args);
    return buf_text(&tables->args);
}

void programs_add(struct programs *programs, const struct pk_record *record, struct text build_id,
                  struct tools *tools, struct record_event *scratch)
{
    const struct pk_actor *actor = &record->actor;
    const struct program *before = find(programs, record->detail.exec.previous_exec_id);
    struct text args = record_text(record, 1, scratch);
    struct tool_tag tool = tools_match_exec(tools, record, args, before ? before->tool : no_tag);
    struct program *program;
    struct event_process process = {
        .start = actor->process.start,
        .exec_id = record_is_refused_exec(record) ? 0 : actor->process.exec_id,
        .pid = actor->process.pid,
        .uid = actor->process.uid,
        .euid = actor->euid,
        .login_uid = actor->login_uid,
        .name = {actor->name, strnlen(actor->name, sizeof(actor->name))},
        .path = record_text(record, 0, scratch),
        .args = redacted(programs->all, args),
        .cwd = record_text(record, 2, scratch),
        .script = record_text(record, 3, scratch),
        .build_id = build_id,
    };

    user_names_get(programs->all->users, process.uid, &process.user);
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
    program = program_new(programs, &process, actor->parent, tool);
    if (record_is_refused_exec(record)) {
        program_free(programs->refused);
        programs->refused = program;
    } else {
        program_free(table_put(&programs->entries, actor->process.exec_id, program));
    }
}

/* Ends the program's recovery, if that is done or overdue. */
static void recover(struct program *program)
{
    struct program_tables *tables = program->table->all;
    struct event_process found = *program->process;
    bool done = program->recovery->state == FETCH_DONE;

    if (done &&
        procfs_describe(program->recovery, tables->host, &tables->searches_paid_until, &found)) {
        found.args = redacted(tables, found.args);
        program->table->bytes -= size_of(program);
        free(program->process);
        program->process = event_process_copy(&found);
        program->table->bytes += size_of(program);
    }
    if (done || fetch_is_overdue(program->recovery))
        fetch_unref(take_ptr(program->recovery));
}

static struct event_process unknown_process(const struct pk_process *process)
{
    return (struct event_process){.start = process->start,
                                  .pid = process->pid,
                                  .uid = process->uid,
                                  .euid = process->uid,
                                  .login_uid = UINT32_MAX,
                                  .flags = PROCESS_ARGS_UNKNOWN};
}

/* Adds an empty entry, and starts to read /proc for it. */
static struct program *add_unknown(struct programs *programs, const struct pk_process *process)
{
    const struct program_tables *tables = programs->all;
    struct event_process unknown = unknown_process(process);
    struct program *program = program_new(programs, &unknown, (struct pk_process){0}, no_tag);

    program->recovery =
        procfs_start(tables->fetches, programs->session->uid, tables->host->proc, process);
    table_put(&programs->entries, key_of(programs, process), program);
    return program;
}

static struct program *obtain(struct programs *programs, const struct pk_process *process,
                              bool recovers)
{
    struct program *program = find(programs, key_of(programs, process));

    if (!program && recovers && process->pid)
        program = add_unknown(programs, process);
    if (program && program->recovery)
        recover(program);
    return program;
}

/* `program` may be null. Returns false while a look-up is under way. */
static bool describe(const struct programs *programs, const struct program *program,
                     const struct pk_process *process, struct event_process *out)
{
    bool named;

    if (program)
        *out = *program->process;
    else
        *out = unknown_process(process);
    out->pid = process->pid;
    out->start = process->start;
    named = (out->uid == process->uid && out->user.size) ||
            user_names_get(programs->all->users, process->uid, &out->user);
    if (out->uid != process->uid)
        out->uid = out->euid = process->uid;
    return named && !(program && program->recovery);
}

bool programs_describe(struct programs *programs, const struct pk_record *record, bool recovers,
                       struct actor *out)
{
    const struct pk_actor *actor = &record->actor;
    const struct program *program;
    bool ready = true;

    if (programs->bytes > SESSION_BYTES_MAX && recovers)
        make_room(programs);
    program = record_is_refused_exec(record)
                  ? programs->refused
                  : obtain(programs, &actor->process, recovers && record->type != PK_EXEC);
    out->tool = program ? &program->tool : &no_tag;
    if (actor->process.pid) {
        ready = describe(programs, program, &actor->process, &out->process);
        out->process.euid = actor->euid;
        out->process.login_uid = actor->login_uid;
        out->process.name = (struct text){actor->name, strnlen(actor->name, sizeof(actor->name))};
    }
    if (actor->parent.pid && record_is_numbered(record))
        ready &= describe(programs, obtain(programs, &actor->parent, recovers), &actor->parent,
                          &out->parent);
    return ready;
}

static struct pk_process process_of(const struct event_process *process)
{
    return process
               ? (struct pk_process){process->start, process->exec_id, process->pid, process->uid}
               : (struct pk_process){0};
}

/* The forks between a process and the one that made its exec left no record, and are left out. */
size_t programs_ancestry(struct programs *programs, const struct event_process *parent,
                         struct event_process out[ANCESTRY_MAX])
{
    struct pk_process at = process_of(parent);
    const struct program *program = at.exec_id ? find(programs, at.exec_id) : NULL;
    size_t count = 0;

    while (program && at.exec_id && count < ANCESTRY_MAX) {
        bool forked = program->process->pid != at.pid || program->process->start != at.start;

        at = forked ? process_of(program->process) : program->parent;
        if (!at.pid)
            break;
        program = find(programs, key_of(programs, &at));
        describe(programs, program, &at, &out[count++]);
    }
    return count;
}

static void restore(struct programs *programs, const struct event_process *process,
                    const struct event_process *parent, struct tool_tag tool)
{
    struct pk_process own = process_of(process);
    uint64_t key = key_of(programs, &own);

    if (!find(programs, key))
        table_put(&programs->entries, key,
                  program_new(programs, process, process_of(parent), tool));
}

void programs_replay(struct programs *programs, const struct event *event)
{
    if (programs->bytes > SESSION_BYTES_MAX)
        make_room(programs);
    if (event->process && event->process->exec_id)
        restore(programs, event->process, event->parent,
                event->type == EVENT_EXEC ? tool_tag_of(event) : no_tag);
    if (event->parent)
        restore(programs, event->parent, NULL, no_tag);
}

struct programs *programs_new(struct program_tables *tables, const struct event_session *session)
{
    struct programs *programs = xcalloc(1, sizeof(*programs));
    struct text name;

    *programs = (struct programs){.all = tables, .session = session};
    table_put(&tables->by_session, session->id, programs);
    /* The session's first event will need this name, so the look-up starts now. */
    if (!session->host)
        user_names_get(tables->users, session->uid, &name);
    return programs;
}

void programs_set_outer(struct programs *programs, struct programs *outer)
{
    programs->outer = outer;
}

void programs_free(struct programs *programs)
{
    struct table *all = &programs->all->by_session;

    if (table_get(all, programs->session->id) == programs)
        table_remove(all, programs->session->id);
    programs_evict(programs, UINT64_MAX);
    program_free(programs->refused);
    free(programs);
}

struct program_tables *program_tables_new(const struct ingest_host *host, struct fetches *fetches,
                                          uint64_t seed)
{
    return xmemdup(
        &(struct program_tables){
            .host = host, .fetches = fetches, .users = user_names_new(), .seed = seed},
        sizeof(struct program_tables));
}

void program_tables_free(struct program_tables *tables)
{
    user_names_free(tables->users);
    table_free(&tables->by_session);
    buf_free(&tables->args);
    free(tables);
}
