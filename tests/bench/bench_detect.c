/*
 * Records a second through the detect stage, on one core: no kernel, and no journal. Of each 100
 * records, 1 is an exec, 1 an exit, 1 a denial that is read out of order, and 97 are file events.
 */
#include "base/clock.h"
#include "base/mem.h"
#include "detect/detect.h"
#include "logic/keys.h"

#define BATCH 10000
#define BATCHES 500
#define ROOM 512

struct bench {
    struct pk_session live;
    char *ring;
    bool full;
    uint64_t events;
};

static void add_text(struct pk_record *record, unsigned index, const char *text, size_t size)
{
    memcpy((char *)record + record->size, text, size);
    record->size += size;
    record->text_size[index] = (__u16)size;
    record->text_flags[index] = record->type == PK_EXEC && index == 1 ? 0 : PK_TEXT_REVERSED;
}

static void make_record(struct pk_record *record, uint64_t number)
{
    static const char args[] = "cc\0-O2\0-Wall\0-Iinclude\0-c\0src/parser/lexer.c\0-o\0lexer.o";
    static const __u8 ops[] = {PK_FILE_OPEN, PK_FILE_OPEN, PK_FILE_CREATE, PK_FILE_DELETE};
    uint64_t process = 5000000 + number / 100;
    char path[128];

    *record = (struct pk_record){
        .session = 1,
        .type = PK_FILE,
        .actor = {.process = {.pid = (__u32)process, .image = process},
                  .parent = {.pid = 4999999, .image = 1}},
        .size = sizeof(*record),
    };
    if (number % 100 == 0) {
        record->type = PK_EXEC;
        add_text(record, 0, "cc/bin/usr/", 11);
        add_text(record, 1, args, sizeof(args));
    } else if (number % 100 == 99) {
        record->type = PK_EXIT;
    } else if (number % 100 == 50) {
        record->rule = pk_rule_key("cred.aws");
        record->outcome = PK_DENIED;
        add_text(record, 0, "credentials/.aws/dev/home/", 26);
    } else {
        record->detail.file.op = ops[number % 4];
        add_text(record, 0, path,
                 (size_t)snprintf(path, sizeof(path), "file%u.h/parser/src/project/dev/home/",
                                  (unsigned)(number / 4)));
    }
}

static struct pk_record *record_at(const struct bench *bench, size_t index)
{
    return (struct pk_record *)(bench->ring + index * ROOM);
}

static size_t read_rings(void *context, size_t limit,
                         void (*visit)(const struct pk_record *, void *), void *argument)
{
    struct bench *bench = context;

    if (!bench->full || limit < BATCH)
        return 0;
    bench->full = false;
    for (int alerts = 1; alerts >= 0; alerts--) {
        for (size_t i = 0; i < BATCH; i++) {
            if ((i % 100 == 50) == alerts)
                visit(record_at(bench, i), argument);
        }
    }
    return BATCH;
}

static int no_members(void *context, void (*visit)(const struct pk_member *, void *),
                      void *argument)
{
    (void)context;
    (void)visit;
    (void)argument;
    return 0;
}

static void count_event(void *context, void *owner, const struct event *event)
{
    (void)owner;
    ((struct bench *)context)->events += event->type != EVENT_FINDING;
}

int main(void)
{
    struct bench bench = {.ring = xcalloc(BATCH, ROOM)};
    struct rule rule = {.id = "cred.aws", .key = pk_rule_key("cred.aws")};
    struct detect *detect = detect_new(&(struct detect_host){
        .context = &bench, .read = read_rings, .members = no_members, .event = count_event});
    uint64_t spent = 0;

    detect_session_open(detect, &(struct detect_session_spec){
                                    .session = &(struct event_session){.id = 1},
                                    .live = &bench.live,
                                    .layers = {&(struct policy){.rules = &rule, .rule_count = 1}},
                                });
    for (uint64_t batch = 0; batch < BATCHES; batch++) {
        uint64_t began;

        for (size_t i = 0; i < BATCH; i++) {
            make_record(record_at(&bench, i), batch * BATCH + i);
            record_at(&bench, i)->sequence = ++bench.live.sequence;
        }
        bench.full = true;
        began = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        detect_poll(detect);
        spent += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began;
    }
    printf("%llu records, %.2f million a second of CPU time\n", (unsigned long long)bench.events,
           (double)bench.events * 1000 / (double)spent);
    detect_free(detect);
    free(bench.ring);
    return bench.events == (uint64_t)BATCH * BATCHES ? 0 : 1;
}
