/* The messages of a Kafka topic, from its start. It joins no group and commits nothing. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct topic;

struct topic_message {
    struct text text;
    int32_t partition;
    int64_t offset;
};

/* `config` is a file of librdkafka properties, or null. */
int topic_open(const char *brokers, const char *name, const char *config, bool follow,
               struct topic **out, struct error *error);
void topic_close(struct topic *topic);

/* Returns 1 and a message that lasts until the next call; or 0 at the end, -EAGAIN if following. */
int topic_next(struct topic *topic, struct topic_message *message, struct error *error);
int topic_rewind(struct topic *topic, struct error *error);
/* Messages read, and in all as the topic was opened. */
void topic_progress(const struct topic *topic, uint64_t *done, uint64_t *total);
