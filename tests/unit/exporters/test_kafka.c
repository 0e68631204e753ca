/* Injected faults, on librdkafka's mock cluster. tests/e2e/test_kafka.py has a real broker. */
#include "exporters/sink/exporter/kafka_config.h"

#include <librdkafka/rdkafka_mock.h>

#include "base/clock.h"
#include "base/mem.h"
#include "sinks.h"

enum {
    PARTITIONS = 3,
    PRODUCE_REQUEST = 0,
};

struct cluster {
    rd_kafka_t *owner;
    rd_kafka_mock_cluster_t *mock;
    struct sink_options sink;
};

static struct cluster cluster_new(void)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    struct cluster c = {.sink = {.kind = SINK_KAFKA, .name = "soc", .kafka.topic = "events"}};

    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);
    c.owner = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    c.mock = rd_kafka_mock_cluster_new(c.owner, 1);
    rd_kafka_mock_topic_create(c.mock, "events", PARTITIONS, 1);
    c.sink.kafka.brokers = rd_kafka_mock_cluster_bootstraps(c.mock);
    return c;
}

static void cluster_free(struct cluster *c)
{
    rd_kafka_mock_cluster_destroy(c->mock);
    rd_kafka_destroy(c->owner);
}

static void consume_partition(rd_kafka_topic_t *topic, int32_t partition, struct received *got)
{
    rd_kafka_consume_start(topic, partition, RD_KAFKA_OFFSET_BEGINNING);
    for (bool more = true; more;) {
        rd_kafka_message_t *message = rd_kafka_consume(topic, partition, 60000);

        assert_non_null(message);
        if ((more = !message->err)) {
            assert_non_null(memmem(message->payload, message->len, message->key, message->key_len));
            receive_line(got, (struct text){message->payload, message->len});
        }
        rd_kafka_message_destroy(message);
    }
    rd_kafka_consume_stop(topic, partition);
}

/* `lost` lets numbers be missing. */
static struct received consume(const struct cluster *c, uint64_t lost)
{
    static const char *const defaults[] = {"enable.partition.eof", "true", "fetch.wait.max.ms",
                                           "10", NULL};
    struct received got = {.lost = lost};
    rd_kafka_conf_t *conf = NULL;
    rd_kafka_topic_t *topic;
    rd_kafka_t *consumer = NULL;
    struct error error;

    assert_ok(kafka_configure(&c->sink.kafka, defaults, &conf, &error));
    assert_ok(kafka_connect(RD_KAFKA_CONSUMER, conf, &consumer, &error));
    topic = rd_kafka_topic_new(consumer, "events", NULL);
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        consume_partition(topic, partition, &got);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(consumer);
    got.lost -= lost;
    return got;
}

static void write_sessions(struct scratch *s)
{
    for (uint64_t id = 1; id <= 6; id++)
        scratch_block(s, id, 100);
}

TEST(no_error_loses_or_reorders_an_event)
{
    static const rd_kafka_resp_err_t errors[] = {
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
        RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
        RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
    };
    CLEANUP(cluster_free) struct cluster c = cluster_new();
    SCRATCH s = scratch_new();
    struct sink *sink = start(&s, c.sink);

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
        rd_kafka_mock_push_request_errors(c.mock, PRODUCE_REQUEST, 1, errors[i]);
        write_sessions(&s);
        WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
    }
    finish(sink);
    assert_int_equal(consume(&c, 0).events, 600 * ARRAY_SIZE(errors));
}

TEST(while_the_broker_is_down_the_backlog_shows_and_the_cursor_stays)
{
    CLEANUP(cluster_free) struct cluster c = cluster_new();
    SCRATCH s = scratch_new();
    struct sink_status status;
    struct sink *sink;

    rd_kafka_mock_broker_set_down(c.mock, 1);
    sink = start(&s, c.sink);
    write_sessions(&s);
    WAIT_UNTIL((status = status_of(sink)).state == SINK_FAILING);
    assert_true(status.backlog == 600 && status.backlog_age > NS_PER_SECOND);
    assert_has(status.error.message, "Connection refused");
    sink_stop(sink, 1);

    rd_kafka_mock_broker_set_up(c.mock, 1);
    finish(start(&s, c.sink));
    assert_int_equal(consume(&c, 0).events, 600);
}

TEST(an_event_too_large_for_the_topic_is_announced_and_blocks_nothing)
{
    const struct kafka_property small[] = {{"message.max.bytes", "2000", NULL},
                                           {"queue.buffering.max.messages", "7", NULL}};
    CLEANUP(cluster_free) struct cluster c = cluster_new();
    AUTO_FREE char *long_path = xasprintf("%5000s", "");
    SCRATCH s = scratch_new();
    struct received got;
    struct sink *sink;

    c.sink.kafka.properties = small;
    c.sink.kafka.property_count = ARRAY_SIZE(small);
    sink = start(&s, c.sink);
    scratch_block(&s, 1, 20);
    scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .target = text_of(long_path)});
    scratch_block(&s, 1, 20);
    finish(sink);
    got = consume(&c, 1);
    assert_true(got.events == 40 && got.lost == 1);
    assert_string_equal(got.reason, "too_large");
}

TEST(a_batch_that_the_broker_finds_too_large_goes_one_by_one)
{
    CLEANUP(cluster_free) struct cluster c = cluster_new();
    SCRATCH s = scratch_new();
    struct sink *sink = start(&s, c.sink);
    struct received got;

    rd_kafka_mock_push_request_errors(c.mock, PRODUCE_REQUEST, 2,
                                      RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
                                      RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
    scratch_block(&s, 1, 20);
    finish(sink);
    got = consume(&c, 1);
    assert_true(got.events == 19 && got.lost == 1);
}

TEST(bad_settings_are_named_at_once_and_secrets_are_not)
{
    SCRATCH s = scratch_new();
    const char *secret = scratch_path(&s, "secret");
    const struct {
        const char *topic;
        struct kafka_property property;
        const char *said;
    } cases[] = {
        {"a b", {"acks", "all", NULL}, "'a b' is not a Kafka topic"},
        {"t", {"sasl.pasword", "x", NULL}, "sasl.pasword: No such configuration property"},
        {"t", {"queuing.strategy", "lifo", NULL}, "must be set to `fifo`"},
        {"t", {"sasl.password", NULL, "/nonexistent"}, "cannot read /nonexistent"},
        {"t", {"security.protocol", NULL, secret}, "cannot take the value in"},
    };

    spill(secret, "hunter2\r\n", 9);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct sink_options options = {
            .kind = SINK_KAFKA, .kafka = {"127.0.0.1:1", cases[i].topic, &cases[i].property, 1}};
        struct error error;
        struct sink *sink;

        assert_true(sink_start(s.journal, &options, &sink, &error) < 0);
        assert_has(error.message, cases[i].said);
        assert_null(strstr(error.message, "hunter2"));
    }
}

TEST(properties_that_rule_idempotence_out_still_deliver)
{
    static const struct kafka_property properties[] = {
        {.name = "enable.idempotence", .value = "false"},
        {.name = "acks", .value = "1"},
        {.name = "retries", .value = "0"},
        {.name = "max.in.flight.requests.per.connection", .value = "10"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(properties); i++) {
        CLEANUP(cluster_free) struct cluster c = cluster_new();
        SCRATCH s = scratch_new();
        struct sink *sink;

        c.sink.kafka.properties = &properties[i];
        c.sink.kafka.property_count = 1;
        sink = start(&s, c.sink);
        write_sessions(&s);
        finish(sink);
        c.sink.kafka.property_count = 0;
        assert_int_equal(consume(&c, 0).events, 600);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_error_loses_or_reorders_an_event),
        cmocka_unit_test(while_the_broker_is_down_the_backlog_shows_and_the_cursor_stays),
        cmocka_unit_test(an_event_too_large_for_the_topic_is_announced_and_blocks_nothing),
        cmocka_unit_test(a_batch_that_the_broker_finds_too_large_goes_one_by_one),
        cmocka_unit_test(bad_settings_are_named_at_once_and_secrets_are_not),
        cmocka_unit_test(properties_that_rule_idempotence_out_still_deliver),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
