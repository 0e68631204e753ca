/* Any bytes, as a query and as an answer. A query that passes is nothing but what was counted. */
#include "base/mem.h"
#include "logic/dns_answer.h"
#include "policy/compile/compile.h"
#include "policy/eval/dns_client.h"
#include "policy/parse/load.h"

#define OPT_SIZE 11

static struct dns_client *new_client(void)
{
    static struct policy *policy;
    static struct compiled_policy tables;
    struct policy_context context = {.seed = {3, 4}, .environment = (char *[]){NULL}};
    struct dns_client *client;

    if (policy_load_profile("default", &policy, NULL) < 0 ||
        policy_compile(policy, &context, &tables, NULL) < 0 ||
        dns_client_new(&tables, false, &client, NULL) < 0)
        abort();
    return client;
}

static void check_passed(const struct pk_dns_message *message, const uint8_t *data, size_t size)
{
    const struct pk_dns_name *name = &message->reader.name;
    size_t question_end = PK_DNS_HEADER_SIZE + name->size + 5;
    size_t set_bytes = 0;

    if (size < question_end || memcmp(name->wire, data + PK_DNS_HEADER_SIZE, name->size + 1) != 0)
        abort();
    for (size_t at = question_end + OPT_SIZE; at < size; at++)
        set_bytes += data[at] != 0;
    /* Each option has a code and a size as well. */
    if (set_bytes > message->options.extra + message->options.cookie_size + 3 * PK_DNS_OPTIONS_MAX)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct dns_client *client;
    struct pk_dns_answer answer;

    client = client ? client : new_client();
    struct pk_dns_message *message = &client->dns.message;

    dns_client_restart(client);
    client->to_stranger = size && data[0] & 1;
    if (dns_client_send(client, data, size, 1).outcome != PK_DENIED)
        check_passed(message, data, size);
    pk_dns_reader_open(&message->reader, client->zones.cells, MIN_OF(size, PK_DNS_MESSAGE_MAX));
    if (pk_dns_read_reply(message)) {
        pk_dns_read_answer(message, &answer);
        if (answer.count > pk_dns_count(&message->reader, PK_DNS_ANSWERS))
            abort();
    }
    return 0;
}
