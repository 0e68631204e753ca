/* The bytes of a request, through all that reads them before the kernel is involved. */
#include "daemon/facts.h"
#include "event/names.h"
#include "ipc/policy_message.h"
#include "policy/launchers.h"

static void read_request(const struct message *request)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    AUTO_BUF struct buf facts = {0};
    struct message saved;
    struct error error;
    uint64_t id;

    session_id_parse(message_string(request, TAG_TARGET) ?: "", &id);
    facts_secret_variables(request);
    message_load_policy(request, &policy, &error);
    message_begin(&facts, MESSAGE_SAVED_SESSION);
    if (facts_from_request(&facts, request, &error) < 0)
        return;
    profile_for_arguments(message_text(request, TAG_COMMAND));
    if (message_parse((struct text){facts.data, facts.size}, &saved, &error) != (ssize_t)facts.size)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf built = {0};
    struct message request;
    struct error error;

    if (message_parse((struct text){(const char *)data, size}, &request, &error) > 0) {
        read_request(&request);
        return 0;
    }
    /* Mutation seldom keeps the sizes in step, so the rest is read as tag, length and value. */
    message_begin(&built, MESSAGE_START);
    for (size_t at = 0; at + 2 <= size && data[at + 1] <= size - at - 2; at += 2 + data[at + 1])
        message_put(&built, data[at], data + at + 2, data[at + 1]);
    request = message_view(&built);
    read_request(&request);
    return 0;
}
