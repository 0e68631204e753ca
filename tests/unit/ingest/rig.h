/* A stand-in for the kernel and the collector around ingest. */
#pragma once

#include "../unit.h"
#include "base/clock.h"
#include "base/mem.h"
#include "detect/lists.h"
#include "ingest/ingest.h"

#define SESSION 0x51
#define WALL_OFFSET (1700000000 * NS_PER_SECOND)
#define SHELL 100 /* the pid, and the image, of a process that exists from the start */

struct rig {
    struct ingest *ingest;
    struct ingest_session *session;
    struct pk_session live;
    struct policy policy;
    char proc[32];
    uint64_t now, wall_offset;

    struct pk_record **ring;
    size_t queued, visited;
    size_t readable; /* records from here on are reserved, and not yet written */
    size_t read_limit;
    struct pk_member members[4];

    struct event **events;
    size_t count;
    struct buf notices;
    size_t actions;
};

extern struct rig rig;

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

/* Polls, stores and commits, as the collector does. */
struct ingest_batch collect_once(void);
/* Repeats that until no session waits for a look-up. */
struct ingest_batch collect(void);
void serve_workers(void);
void flush(void);
void wait_seconds(unsigned seconds);
/* A new collector, which finds the first `stored` events in the journal. */
void restart(size_t stored);

/* Each queues a record with the next number. A process's image is its pid. */
struct pk_record *queue(enum pk_record_type type, uint32_t pid);
struct pk_record *queue_exec(uint32_t pid, uint32_t parent, const char *path, struct text args);
struct pk_record *queue_file(uint32_t pid, enum pk_file_op op, const char *path);
struct pk_record *queue_connect(uint32_t pid, const char *address, uint16_t port);
struct pk_record *queue_dns(const char *name, const char *domain);
struct pk_record *with_verdict(struct pk_record *record, const char *rule, enum pk_outcome outcome);
/* Texts must be added in order. */
void add_text(struct pk_record *record, unsigned index, struct text text, uint8_t flags);

#define BYTES(literal) ((struct text){(literal), sizeof(literal) - 1})
#define ARGS(literal) ((struct text){(literal), sizeof(literal)})

/* The last event of a type, and with `rule` of that rule; it must exist. */
const struct event *last(enum event_type type, const char *rule);
size_t count_of(enum event_type type, const char *rule);
void assert_numbered_in_order(void);
size_t notice_count(void);

#define assert_text(actual, expected)                                                              \
    do {                                                                                           \
        struct text text_ = (actual);                                                              \
        AUTO_FREE char *string_ = xmemdup(text_.size ? text_.data : "", text_.size);               \
        assert_string_equal(string_, (expected));                                                  \
        assert_int_equal(text_.size, strlen(expected));                                            \
    } while (0)
