#include "../unit.h"

#include <sys/mman.h>

#include "abi/session.h"
#include "base/io.h"
#include "base/mem.h"
#include "daemon/config/watches.h"

#define AUTO_CONFIG CLEANUP(config_free)

static int load(const char *text, struct daemon_flags flags, struct config *out,
                struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("config", 0);
    AUTO_FREE char *name = xasprintf("%d", fd);

    assert_int_equal(write_all(fd, text, strlen(text)), 0);
    flags.config = name;
    return config_load(&flags, "/proc/self/fd", out, error);
}

TEST(the_shipped_file_loads)
{
    AUTO_CONFIG struct config config = {0};
    struct daemon_flags flags = {.config = SOURCE_DIR "/deploy/picket.yaml"};
    struct error error;

    assert_int_equal(config_load(&flags, "/", &config, &error), 0);
    assert_int_equal(config.sink_count, 1);
    assert_int_equal(config.sinks[0].file.rotate_bytes, 128 << 20);
    assert_int_equal(config.metrics.any.sa_family, AF_UNSPEC);
}

TEST(every_setting_is_read)
{
    AUTO_CONFIG struct config config = {0};
    const struct kafka_options *kafka = &config.sinks[1].kafka;
    struct error error;

    assert_int_equal(load("\xef\xbb\xbf"
                          "Engine: LSM\r\npolicy: ./team.yaml\r\nrecord: everything\r\n\r\n"
                          "ring_size: 64 kib\r\nheartbeat: 2m\r\nmetrics: '[::1]:9477'\r\n"
                          "journal: {max_size: 2GB, max_age: 90d, group: adm}\r\n"
                          "sinks:\r\n"
                          "- {file: '-', severity: High, classes: [finding, 1007]}\r\n"
                          "- {kafka: [a:1, b:2], topic: t, properties: {acks: all},\r\n"
                          "   secret_files: {sasl.password: secret}}\r\n",
                          (struct daemon_flags){0}, &config, &error),
                     0);
    assert_int_equal(config.engine, ENGINE_LSM);
    assert_string_equal(config.policy, "/proc/self/fd/team.yaml");
    assert_int_equal(config.record, PK_RECORD_EVERYTHING);
    assert_int_equal(config.ring_bytes, 65536);
    assert_int_equal(config.heartbeat_seconds, 120);
    assert_int_equal(ntohs(config.metrics.v6.sin6_port), 9477);
    assert_int_equal(config.journal.max_bytes, 2000000000);
    assert_int_equal(config.journal.max_age_seconds, 90 * 86400);
    assert_int_equal(config.sinks[0].kind, SINK_STDOUT);
    assert_int_equal(config.sinks[0].severity, 4);
    assert_true(config.sinks[0].types & 1U << EVENT_FINDING);
    assert_string_equal(kafka->brokers, "a:1,b:2");
    assert_string_equal(kafka->properties[0].value, "all");
    assert_string_equal(kafka->properties[1].file, "/proc/self/fd/secret");
}

TEST(watches_are_read_and_checked)
{
    static const char *const mistakes[][2] = {
        {"watches: [{per_child: true}]", ":1:11: a watch needs a cgroup"},
        {"watches: [{cgroup: docker}]", "not a cgroup's path"},
        {"watches: [{cgroup: /a, child: b}]", "children"},
        {"watches: [{cgroup: /a, children: []}]", "children is empty"},
        {"watches: [{cgroup: /a, pods: }]", "pods is empty"},
        {"watches: [{cgroup: /a, pods: [web]}]", "NAMESPACE/NAME"},
        {"watches: [{cgroup: /a, while_down: run}]", "while_down"},
        {"watches: [{cgroup: /a, policy: p, profile: ci}]", "not both"},
    };
    AUTO_CONFIG struct config config = {0};
    struct error error;

    assert_int_equal(load("watches:\r\n- {cgroup: /a, policy: p.yaml, children: b-*}\r\n",
                          (struct daemon_flags){0}, &config, &error),
                     0);
    assert_int_equal(config.watch_count, 1);
    assert_string_equal(config.watches[0].policy, "/proc/self/fd/p.yaml");
    assert_int_equal(config_check_watches(&config, &error), -ENOENT);
    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
        AUTO_CONFIG struct config bad = {0};

        if (load(mistakes[i][0], (struct daemon_flags){0}, &bad, &error) >= 0 ||
            !strstr(error.message, mistakes[i][1]))
            fail_msg("'%s' gave '%s'", mistakes[i][0], error.message);
    }
}

TEST(flags_win_over_the_file)
{
    AUTO_CONFIG struct config config = {0};
    struct daemon_flags flags = {.engine = "compat", .log = "/new", .kafka = "b:2", .topic = "t"};
    struct error error;

    assert_int_equal(load("engine: lsm\nsinks: {file: /old, keep: 9}", flags, &config, &error), 0);
    assert_int_equal(config.engine, ENGINE_COMPAT);
    assert_int_equal(config.sink_count, 2);
    assert_string_equal(config.sinks[0].file.path, "/new");
    assert_int_equal(config.sinks[0].file.keep, 9);
    assert_int_equal(config.sinks[1].kind, SINK_KAFKA);
}

TEST(keys_left_empty_mean_the_default)
{
    static const char *const texts[] = {"", "# nothing\n", "journal:\nsinks:\n",
                                        "sinks: {kafka: a, topic: t, properties: }"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        AUTO_CONFIG struct config config = {0};
        struct error error;

        if (load(texts[i], (struct daemon_flags){0}, &config, &error) < 0)
            fail_msg("%s: %s", texts[i], error.message);
        assert_string_equal(config.profile, "default");
    }
}

TEST(mistakes_are_named_with_their_place)
{
    static const char *const cases[][2] = {
        {"hartbeat: 5", "heartbeat"},
        {"engine: auto\nengine: lsm", ":2:1:"},
        {"heartbeat: 0", "from 1 to"},
        {"heartbeat: -5", "a time such as"},
        {"heartbeat: 99999999999999999999999d", "from 1 to"},
        {"journal: {max_age: 30}", "with its unit"},
        {"journal: {max_age: 6M}", "with its unit"},
        {"ring_size: 1.5MiB", "a size such as"},
        {"ring_size: 100KiB", "power of two"},
        {"metrics: 0.0.0.0:9477", "loopback only"},
        {"metrics: ':9477'", "loopback only"},
        {"metrics: 70000", "a port"},
        {"policy: a.yaml\nprofile: strict", "not both"},
        {"policy: ~/a.yaml", "full path"},
        {"sinks: [{file: /a}, {file: /b}]", "its own name"},
        {"sinks: [{file: /a}, {file: /a, name: b}]", "two sinks write"},
        {"sinks: {file: /a, name: ../b}", "a sink's name"},
        {"sinks: {file: /a, topic: t}", "topic"},
        {"sinks: {file: /a, severity: loud}", "critical"},
        {"sinks: {file: /a, classes: [mail]}", "no class 'mail'"},
        {"sinks: {file: '-', compress: true}", "standard output"},
        {"sinks: {kafka: a}", "a topic"},
        {"sinks: {name: a}", "'file' or 'kafka'"},
        {"- a list", ":1:1:"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_CONFIG struct config config = {0};
        struct error error = {""};

        if (load(cases[i][0], (struct daemon_flags){0}, &config, &error) >= 0 ||
            !strstr(error.message, cases[i][1]) || !starts_with(error.message, "/proc/self/fd/"))
            fail_msg("'%s' gave '%s'", cases[i][0], error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shipped_file_loads),
        cmocka_unit_test(every_setting_is_read),
        cmocka_unit_test(watches_are_read_and_checked),
        cmocka_unit_test(flags_win_over_the_file),
        cmocka_unit_test(keys_left_empty_mean_the_default),
        cmocka_unit_test(mistakes_are_named_with_their_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
