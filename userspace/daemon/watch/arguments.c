#include "daemon/watch/arguments.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/list.h"
#include "base/rooted.h"
#include "sensor/attach.h"

enum {
    COMM_BYTES = 15,
    READ_BYTES = 65536,
    FETCH_MS = 3000,
};

struct fetched {
    const char *comm;
    struct text arguments;
};

int arguments_read_file(int folder, const char *name, size_t most, struct buf *out)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT || errno == ESRCH ? 0 : -errno;
    for (ssize_t size; out->size < most; out->size += (size_t)size) {
        size_t wanted = MIN_OF(most - out->size, (size_t)READ_BYTES);

        if ((size = read(fd, buf_reserve(out, wanted), wanted)) <= 0)
            break;
    }
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
    return 0;
}

static void read_comm(int folder, char out[static COMM_BYTES + 1])
{
    AUTO_BUF struct buf line = {0};

    memset(out, 0, COMM_BYTES + 1);
    if (read_file(folder, "comm", 128, &line) == 0 && line.size)
        memcpy(out, line.data, MIN_OF(line.size - 1, (size_t)COMM_BYTES));
}

/* The kernel names a process after its script, which follows the interpreter and its one option. */
const char *arguments_find_script(int folder, struct text arguments)
{
    char comm[COMM_BYTES + 1];
    struct text argument;

    read_comm(folder, comm);
    for (int i = 0; *comm && i < 3 && list_next(&arguments, &argument); i++) {
        if (strncmp(basename(argument.data), comm, COMM_BYTES) == 0)
            return i ? argument.data : NULL;
    }
    return NULL;
}

/* Each process has its own message, so that one that hangs does not cost those before it. */
static int fetch_in_worker(struct unpacker *request, const int *fds, size_t count,
                           struct error *error)
{
    int r = 0;

    (void)fds, (void)count, (void)error;
    while (r >= 0 && request->rest.size && !request->failed) {
        AUTO_BUF struct buf arguments = {0};
        char comm[COMM_BYTES + 1];
        AUTO_BUF struct buf answer = {0};
        AUTO_PROCESS(process);

        if (process_find((uint32_t)unpack_number(request, UINT32_MAX), &process) < 0)
            continue;
        read_comm(process.folder, comm);
        arguments_read_file(process.folder, "cmdline", PK_ARGS_MAX + 1, &arguments);
        pack_number(&answer, process.pid);
        pack_string(&answer, comm);
        pack_bytes(&answer, arguments.data, arguments.size);
        r = waiter_answer(&answer);
    }
    return r;
}

WORKER_JOB(fetch_job, .name = "reads the arguments of processes",
           .allowed = CONFINE_READS | CONFINE_PROCESSES, .deadline_ms = FETCH_MS,
           .run = fetch_in_worker);

int arguments_fetch(const struct process *processes, size_t count, struct waiter *waiter,
                    struct table *out)
{
    const struct user user = {.uid = processes[0].uid, .gid = processes[0].gid};
    AUTO_BUF struct buf request = {0};
    struct worker_call call = {.job = &fetch_job, .user = &user, .request = &request};
    struct unpacker answer;
    struct error ignored;

    for (size_t i = 0; i < count; i++) {
        if (!processes[i].is_halted)
            pack_number(&request, processes[i].pid);
    }
    if (!request.size)
        return 0;
    if (waiter_call(waiter, 0, call, &answer, &ignored) == WAITING)
        return WAITING;
    while (answer.rest.size && !answer.failed) {
        uint64_t pid = unpack_number(&answer, UINT32_MAX);
        struct fetched item = {.comm = unpack_string(&answer)};

        item.arguments = unpack_bytes(&answer);
        if (item.comm && item.arguments.size && !item.arguments.data[item.arguments.size - 1])
            free(table_put(out, pid, xmemdup(&item, sizeof(item))));
    }
    return 0;
}

/* A process whose name has changed has run another program since, so its arguments are stale. */
static struct text find_fetched(const struct process *process, const struct table *fetched)
{
    const struct fetched *item = table_get(fetched, process->pid);
    char comm[COMM_BYTES + 1];

    read_comm(process->folder, comm);
    return item && strcmp(comm, item->comm) == 0 ? item->arguments : (struct text){0};
}

static int open_script(const struct process *process, const char *script)
{
    AUTO_CLOSE int folder =
        openat(process->folder, *script == '/' ? "root" : "cwd", O_PATH | O_CLOEXEC);
    int fd = rooted_find_cached(folder, script);

    return MAX_OF(fd, -1);
}

static int settle_thread(int folder, void *slot)
{
    sensor_join(collector.sensor, folder, *(uint32_t *)slot, PK_JOIN_NEVER);
    return 0;
}

void arguments_describe(const struct process *process, const struct table *fetched,
                        const struct session *session)
{
    struct running_program program = {.is_agent = process->pid == session->spec.pid &&
                                                  process->start == session->spec.process_start};
    AUTO_CLOSE int script = -1;
    uint32_t slot = session->slot;

    program.args = find_fetched(process, fetched);
    program.script = arguments_find_script(process->folder, program.args);
    if (program.script)
        script = open_script(process, program.script);
    program.script_file = script;
    if (sensor_describe(collector.sensor, process->folder, slot, &program) == 0)
        process_each_thread(process, settle_thread, &slot);
}
