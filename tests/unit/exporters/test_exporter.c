/* The exporter as a process: what its death costs, and what the collector refuses to open for it.
 */
#include <poll.h>

#include "base/io.h"
#include "exporters/sink/files.h"
#include "sinks.h"

static void kill_exporter(void)
{
    pid_t old = exporter_pid(), next;

    assert_true(old > 0 && kill(old, SIGKILL) == 0);
    WAIT_UNTIL((next = exporter_pid()) && next != old);
}

static struct sink *start_on_pipe(struct scratch *s, int *reader)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    *reader = ends[0];
    return start(s, (struct sink_options){
                        .kind = SINK_DESCRIPTOR, .session = 1, .descriptor = {ends[1], geteuid()}});
}

static void await_data(int reader)
{
    assert_int_equal(poll(&(struct pollfd){reader, POLLIN, 0}, 1, 60000), 1);
}

/* Reads until the sink has caught up, and stops it. */
static struct buf drain(struct sink *sink, int reader)
{
    struct buf text = {0};

    for (int tries = 0; status_of(sink).state != SINK_CAUGHT_UP; tries++) {
        assert_true(tries < 30000);
        if (poll(&(struct pollfd){reader, POLLIN, 0}, 1, 2) == 1)
            text.size += (size_t)read(reader, buf_reserve(&text, 65536), 65536);
    }
    finish(sink);
    assert_int_equal(read_fd(reader, 1 << 30, &text), 0);
    return text;
}

TEST(a_death_is_shown_and_what_was_delivered_is_not_sent_again)
{
    SCRATCH s = scratch_new();
    const struct sink_options log = {.name = "log", .file.path = scratch_path(&s, "log")};
    struct sink *sink = start(&s, log);
    struct sink_status status;
    struct received got;

    scratch_block(&s, 1, 10);
    WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
    assert_int_equal(kill(exporter_pid(), SIGKILL), 0);
    scratch_block(&s, 1, 5);
    WAIT_UNTIL((status = status_of(sink)).state == SINK_FAILING);
    assert_has(status.error.message, "the exporter was killed by signal 9");
    WAIT_UNTIL((status = status_of(sink)).state == SINK_CAUGHT_UP);
    assert_true(status.delivered == 15 && !status.lost);
    finish(sink);
    got = receive_file((struct received){0}, log.file.path);
    assert_true(got.events == 15 && !got.repeats);
}

TEST(a_sink_with_no_cursor_resumes_where_the_dead_exporter_was)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 5000});
    AUTO_CLOSE int reader = -1;
    struct sink *sink = start_on_pipe(&s, &reader);
    AUTO_BUF struct buf text = {0};
    struct received got = {0};

    for (int i = 0; i < 100; i++) {
        scratch_block(&s, 1, 30);
        scratch_block(&s, 2, 3);
    }
    await_data(reader);
    kill_exporter();
    text = drain(sink, reader);
    receive_text(&got, &text);
    assert_true(got.events == 3000 && !got.lost && got.repeats < 300);
}

TEST(a_line_that_a_death_tore_in_a_pipe_is_ended_and_sent_again)
{
    SCRATCH s = scratch_new();
    AUTO_CLOSE int reader = -1;
    struct sink *sink = start_on_pipe(&s, &reader);
    AUTO_FREE char *long_path = xasprintf("%100000s", "");
    AUTO_BUF struct buf text = {0};
    struct received got = {0};
    const char *second;

    assert_true(fcntl(reader, F_SETPIPE_SZ, 4096) < 100000);
    scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .target = text_of(long_path)});
    scratch_block(&s, 1, 0);
    await_data(reader);
    kill_exporter();
    text = drain(sink, reader);
    second = strchr(buf_string(&text), '\n') + 1;
    assert_true(second - text.data < 100000);
    receive_line(&got, (struct text){second, strlen(second) - 1});
    assert_int_equal(got.events, 1);
}

TEST(a_denial_that_the_journal_could_not_store_outlasts_the_exporter)
{
    SCRATCH s = scratch_new();
    AUTO_CLOSE int reader = -1;
    struct sink *sink = start_on_pipe(&s, &reader);
    AUTO_BUF struct buf text = {0};
    struct received got = {0};

    scratch_block(&s, 1, 1000);
    await_data(reader);
    limit_files(1);
    scratch_add(&s, 1, (struct event){.type = EVENT_CONNECT, .outcome = PK_DENIED});
    assert_true(journal_commit(s.journal, NULL) < 0);
    limit_files(0);
    kill_exporter();
    text = drain(sink, reader);
    receive_text(&got, &text);
    assert_int_equal(got.events, 1001);
}

/* Returns the descriptor, or else the result. */
static int serve(struct scratch *s, struct sink_options options, uint64_t kind, uint64_t number)
{
    struct sink_setup setup = {.options = options, .journal_path = scratch_path(s, "journal")};
    const struct sink_request request = {.kind = kind, .number = number};
    AUTO_BUF struct buf answer = {0};
    struct sink_files *files = NULL;
    struct error error;
    int fd = -1, r;

    setup.options.descriptor.fd = -1;
    assert_ok(sink_files_open(&setup, &files, &error));
    r = sink_files_serve(files, &request, &answer, &fd, &error);
    sink_files_free(files);
    return fd >= 0 ? fd : r;
}

TEST(the_collector_opens_only_what_the_options_imply)
{
    SCRATCH s = scratch_new();
    const char *secret = scratch_path(&s, "secret");
    const struct kafka_property properties[] = {{"ssl.key.location", secret, NULL},
                                                {"client.id", secret, NULL}};
    const struct sink_options kafka = {.kind = SINK_KAFKA, .kafka = {"b", "t", properties, 2}};
    const struct sink_options log = {.file.path = scratch_path(&s, "log")};
    AUTO_CLOSE int key = -1, output = -1, segment = -1;

    spill(secret, "decoy", 5);
    scratch_block(&s, 1, 1);
    assert_true((key = serve(&s, kafka, ASK_KAFKA_FILE, 0)) > 0);
    assert_true((output = serve(&s, log, ASK_OUTPUT, 0)) > 0);
    assert_true((segment = serve(&s, log, ASK_SEGMENT, 0)) > 0);
    assert_int_equal(fcntl(segment, F_GETFL) & O_ACCMODE, O_RDONLY);

    assert_int_equal(serve(&s, kafka, ASK_KAFKA_FILE, 1), -EPERM);
    assert_int_equal(serve(&s, kafka, ASK_KAFKA_FILE, 2), -EPERM);
    assert_int_equal(serve(&s, kafka, ASK_KAFKA_KEYTAB, 0), -EPERM);
    assert_int_equal(serve(&s, log, ASK_KAFKA_FILE, 0), -EPERM);
    assert_int_equal(serve(&s, log, ASK_SEGMENT, UINT64_MAX), -ENOENT);
    for (uint64_t kind = ASK_OUTPUT; kind <= ASK_ROTATION; kind++)
        assert_int_equal(serve(&s, kafka, kind, 0), -EPERM);
    assert_int_equal(serve(&s, log, ASK_READER, 0), -EPERM);
    assert_int_equal(serve(&s, log, ASK_KEPT, 0), -EPERM);
    assert_int_equal(serve(&s, log, ASK_ROTATION, 0), -EPERM);
    assert_int_equal(serve(&s, log, 1000, 0), -EPERM);
}

TEST(a_folder_of_authorities_becomes_one_file_of_its_hashed_names)
{
    SCRATCH s = scratch_new();
    const struct kafka_property folder = {"ssl.ca.location", scratch_path(&s, "certs"), NULL};
    const struct sink_options kafka = {.kind = SINK_KAFKA, .kafka = {"b", "t", &folder, 1}};
    AUTO_CLOSE int copy = -1;
    char bytes[64] = "";

    assert_int_equal(mkdir(folder.value, 0700), 0);
    spill(scratch_path(&s, "certs/ca.pem"), "authority", 9);
    spill(scratch_path(&s, "certs/ca.key"), "decoy", 5);
    assert_int_equal(symlink("ca.pem", scratch_path(&s, "certs/0123abcd.0")), 0);
    assert_true((copy = serve(&s, kafka, ASK_KAFKA_FILE, 0)) > 0);
    assert_true(pread(copy, bytes, sizeof(bytes) - 1, 0) > 0);
    assert_string_equal(bytes, "authority\n");
}

/* A size, the count of the name's parts, the realm, the parts, and one byte for the key. */
#define HOST_ENTRY "\0\0\0\x0f\0\2\0\1R\0\4host\0\1h1"
#define OWN_ENTRY "\0\0\0\x0f\0\2\0\1R\0\4sink\0\1h2"
#define DELETED_ENTRY "\xff\xff\xff\xf1\0\2\0\1R\0\4sink\0\1h3"

TEST(the_exporter_gets_only_its_own_principals_keys)
{
    static const char all[] = "\5\2" HOST_ENTRY DELETED_ENTRY OWN_ENTRY, own[] = "\5\2" OWN_ENTRY;
    SCRATCH s = scratch_new();
    struct kafka_property properties[] = {{KAFKA_KEYTAB, scratch_path(&s, "keytab"), NULL},
                                          {"sasl.kerberos.principal", NULL, NULL}};
    const struct sink_options kafka = {.kind = SINK_KAFKA, .kafka = {"b", "t", properties, 2}};

    spill(properties[0].value, all, sizeof(all) - 1);
    for (int with_realm = 0; with_realm < 2; with_realm++) {
        AUTO_CLOSE int copy = -1;
        char bytes[sizeof(all)];

        properties[1].value = with_realm ? "sink/h@R" : "sink/h";
        assert_true((copy = serve(&s, kafka, ASK_KAFKA_KEYTAB, 0)) > 0);
        assert_int_equal(pread(copy, bytes, sizeof(bytes), 0), sizeof(own) - 1);
        assert_memory_equal(bytes, own, sizeof(own) - 1);
    }
    properties[1].value = "sink/h@OTHER";
    for (size_t size = 0; size < sizeof(all); size++) {
        spill(properties[0].value, all, size);
        assert_int_equal(serve(&s, kafka, ASK_KAFKA_KEYTAB, 0), -ENOKEY);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_death_is_shown_and_what_was_delivered_is_not_sent_again),
        cmocka_unit_test(a_sink_with_no_cursor_resumes_where_the_dead_exporter_was),
        cmocka_unit_test(a_line_that_a_death_tore_in_a_pipe_is_ended_and_sent_again),
        cmocka_unit_test(a_denial_that_the_journal_could_not_store_outlasts_the_exporter),
        cmocka_unit_test(the_collector_opens_only_what_the_options_imply),
        cmocka_unit_test(a_folder_of_authorities_becomes_one_file_of_its_hashed_names),
        cmocka_unit_test(the_exporter_gets_only_its_own_principals_keys),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
