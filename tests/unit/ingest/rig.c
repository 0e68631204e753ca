#include "rig.h"

#include <ftw.h>
#include <netinet/in.h>
#include <poll.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/worker.h"
#include "detect/lists.h"
#include "event/names.h"
#include "ingest/ingest.h"
#include "logic/keys.h"

struct rig rig;

/* Runs before main() of each test program, with the same arguments. */
__attribute__((constructor)) static void allow_workers(int argc, char **argv)
{
    worker_intercept(argc, argv);
    atexit(workers_stop);
}

void serve_workers(void)
{
    poll(&(struct pollfd){.fd = workers_fd(), .events = POLLIN}, 1, 1);
    workers_serve();
}

static char *file_attack[] = {"T1552.001"}, *metadata_attack[] = {"T1552.005"};

static struct rule rules[] = {
    {.id = "cred.aws", .severity = 4, .title = "AWS credentials", .attacks = {file_attack, 1}},
    {.id = "cred.ssh", .severity = 4},
    {.id = "cred.kube", .severity = 4},
    {.id = "cred.netrc", .severity = 3},
    {.id = "cred.npm", .severity = 3},
    {.id = "cred.env", .severity = 2},
    {.id = "net.metadata", .severity = 5, .attacks = {metadata_attack, 1}},
    {.id = "dns.tunnel", .severity = 4},
    {.id = "net.egress.after-exposure", .severity = 2},
};

static size_t read_ring(void *context, size_t limit,
                        void (*visit)(const struct pk_record *, void *), void *argument)
{
    size_t count = 0;

    (void)context;
    for (; count < MIN_OF(limit, rig.read_limit) && rig.visited < MIN_OF(rig.queued, rig.readable);
         count++)
        visit(rig.ring[rig.visited++], argument);
    return count;
}

static int list_members(void *context, void (*visit)(const struct pk_member *, void *),
                        void *argument)
{
    (void)context;
    for (size_t i = 0; i < ARRAY_SIZE(rig.members) && rig.members[i].session; i++)
        visit(&rig.members[i], argument);
    return 0;
}

static void keep_event(void *context, void *owner, const struct event *event)
{
    (void)context;
    (void)owner;
    *ARRAY_PUSH(rig.events, rig.count) = event_copy(event);
}

static void keep_notice(void *context, void *owner, const char *line)
{
    (void)context;
    buf_printf(&rig.notices, "%s: %s\n", (const char *)owner, line);
}

static void count_action(void *context, void *owner, const struct pk_record *record)
{
    (void)context;
    (void)owner;
    (void)record;
    rig.actions++;
}

static uint64_t read_clock(clockid_t clock)
{
    return clock == CLOCK_REALTIME ? rig.now + rig.wall_offset : rig.now;
}

static void open_collector(bool adopted)
{
    rig.ingest = ingest_new(&(struct ingest_host){
        .read = read_ring,
        .members = list_members,
        .event = keep_event,
        .notice = keep_notice,
        .act = count_action,
        .proc = rig.proc,
        .clock = read_clock,
    });
    rig.session =
        ingest_session_open(rig.ingest, &(struct ingest_session_spec){
                                            .owner = "outer",
                                            .session = &(struct event_session){.id = SESSION},
                                            .live = &rig.live,
                                            .layers = {&rig.policy},
                                            .adopted = adopted,
                                        });
}

int rig_setup(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        rules[i].key = pk_rule_key(rules[i].id);
    rig = (struct rig){
        .live.id = SESSION,
        .policy = {.name = "first", .hash = "aa", .rules = rules, .rule_count = ARRAY_SIZE(rules)},
        .proc = "/tmp/picket-proc-XXXXXX",
        .now = 1000 * NS_PER_SECOND,
        .wall_offset = WALL_OFFSET,
        .readable = SIZE_MAX,
        .read_limit = SIZE_MAX,
        .members = {{.session = SESSION, .pid = SHELL, .exec_id = SHELL}},
    };
    assert_non_null(mkdtemp(rig.proc));
    open_collector(false);
    queue_exec(SHELL, 0, "/bin/sh", ARGS("sh"))->role = PK_ROLE_AGENT;
    collect();
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void drop_events_from(size_t index)
{
    while (rig.count > index)
        free(rig.events[--rig.count]);
}

int rig_teardown(void **state)
{
    (void)state;
    ingest_free(rig.ingest);
    drop_events_from(0);
    for (size_t i = 0; i < rig.queued; i++)
        free(rig.ring[i]);
    free(rig.ring);
    free(rig.events);
    buf_free(&rig.notices);
    return nftw(rig.proc, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct ingest_batch collect_once(void)
{
    struct ingest_batch batch = ingest_poll(rig.ingest);

    ingest_stored(rig.ingest);
    /* Freed, so that a sanitizer sees any later use. */
    for (size_t i = 0; batch.commit && i < rig.visited; i++) {
        rig.live.drained[PK_RING_ACTIVITY] += rig.ring[i] != NULL;
        free(take_ptr(rig.ring[i]));
    }
    return batch;
}

struct ingest_batch collect(void)
{
    struct ingest_batch batch = collect_once();

    while (batch.held) {
        size_t earlier = batch.events;

        serve_workers();
        batch = collect_once();
        batch.events += earlier;
    }
    return batch;
}

void flush(void)
{
    ingest_session_flush(rig.session);
    collect();
    assert_true(ingest_session_flushed(rig.session));
}

void wait_seconds(unsigned seconds)
{
    while (seconds--) {
        rig.now += NS_PER_SECOND;
        collect();
    }
}

void restart(size_t stored)
{
    ingest_free(rig.ingest);
    drop_events_from(stored);
    while (rig.visited && rig.ring[rig.visited - 1])
        rig.visited--;
    open_collector(true);
    for (size_t i = 0; i < rig.count; i++)
        ingest_session_replay(rig.session, rig.events[i]);
}

struct pk_record *queue(enum pk_record_type type, uint32_t pid)
{
    struct pk_record *record = xcalloc(1, sizeof(*record) + PK_ARGS_MAX + 512);

    *record = (struct pk_record){
        .session = SESSION,
        .sequence = type == PK_EMPTY ? 0 : ++rig.live.sequence,
        .time = rig.now += 1000,
        .type = (uint8_t)type,
        .role = PK_ROLE_TOOL,
        .actor = {.process = {.pid = pid, .exec_id = pid, .start = pid}, .name = "tool"},
        .size = sizeof(*record),
    };
    if (pid != SHELL)
        record->actor.parent = (struct pk_process){.pid = SHELL, .exec_id = SHELL, .start = SHELL};
    return *ARRAY_PUSH(rig.ring, rig.queued) = record;
}

void add_text(struct pk_record *record, unsigned index, struct text text, uint8_t flags)
{
    if (text.size)
        memcpy((char *)record + record->size, text.data, text.size);
    record->size += text.size;
    record->text_size[index] = (uint16_t)text.size;
    record->text_flags[index] = flags;
}

static void add_path(struct pk_record *record, unsigned index, const char *path)
{
    AUTO_BUF struct buf reversed = {0};

    for (struct text rest = text_of(path); rest.size;) {
        struct text name = last_component(rest);

        buf_printf(&reversed, "%.*s/", (int)name.size, name.data);
        rest.size -= name.size + 1;
    }
    add_text(record, index, buf_text(&reversed), PK_TEXT_REVERSED);
}

struct pk_record *queue_exec(uint32_t pid, uint32_t parent, const char *path, struct text args)
{
    struct pk_record *record = queue(PK_EXEC, pid);

    record->actor.parent = (struct pk_process){.pid = parent, .exec_id = parent, .start = parent};
    record->detail.exec.previous_exec_id = parent;
    add_path(record, 0, path);
    add_text(record, 1, args, 0);
    add_path(record, 2, "/home/dev/app");
    return record;
}

struct pk_record *queue_file(uint32_t pid, enum pk_file_op op, const char *path)
{
    struct pk_record *record = queue(PK_FILE, pid);

    record->detail.file.op = (uint8_t)op;
    record->detail.file.access = op == PK_FILE_OPEN ? PK_ACCESS_READ : 0;
    add_path(record, 0, path);
    return record;
}

struct pk_record *queue_connect(uint32_t pid, const char *address, uint16_t port)
{
    struct pk_record *record = queue(PK_CONNECT, pid);

    assert_true(address_parse(address, &record->detail.net.address));
    record->detail.net.port = port;
    record->detail.net.protocol = IPPROTO_TCP;
    return record;
}

static void add_name(struct pk_record *record, unsigned index, const char *name)
{
    AUTO_BUF struct buf wire = {0};

    for (size_t size; (size = strcspn(name, ".")); name += size + (name[size] == '.'))
        buf_printf(&wire, "%c%.*s", (int)size, (int)size, name);
    buf_putc(&wire, '\0');
    add_text(record, index, buf_text(&wire), 0);
}

struct pk_record *queue_dns(const char *name, const char *domain)
{
    struct pk_record *record = queue(PK_DNS, SHELL);

    add_name(record, 0, name);
    if (domain)
        add_name(record, 1, domain);
    return record;
}

struct pk_record *with_verdict(struct pk_record *record, const char *rule, enum pk_outcome outcome)
{
    record->rule = pk_rule_key(rule);
    record->outcome = (uint8_t)outcome;
    if (starts_with(rule, "cred."))
        record->flags |= PK_FLAG_SECRET;
    return record;
}

static bool matches(const struct event *event, enum event_type type, const char *rule)
{
    return event->type == type && (!rule || text_equal(event->rule, text_of(rule)));
}

const struct event *last(enum event_type type, const char *rule)
{
    for (size_t i = rig.count; i-- > 0;) {
        if (matches(rig.events[i], type, rule))
            return rig.events[i];
    }
    fail_msg("no %s event %s", word_for(WORDS_TYPE, type), rule ? rule : "");
    abort();
}

size_t count_of(enum event_type type, const char *rule)
{
    size_t count = 0;

    for (size_t i = 0; i < rig.count; i++)
        count += matches(rig.events[i], type, rule);
    return count;
}

void assert_numbered_in_order(void)
{
    assert_int_equal(rig.count, rig.live.sequence);
    for (size_t i = 0; i < rig.count; i++)
        assert_int_equal(rig.events[i]->sequence, i + 1);
}

size_t notice_count(void)
{
    size_t count = 0;

    for (size_t i = 0; i < rig.notices.size; i++)
        count += rig.notices.data[i] == '\n';
    return count;
}
