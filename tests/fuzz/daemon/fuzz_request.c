/* The bytes of a request, through all that reads them before the kernel is involved. */
#include "base/mem.h"
#include "daemon/sessions/spec.h"
#include "event/names.h"
#include "ipc/policy_message.h"
#include "policy/launchers.h"

static void read_request(const struct message *request)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    AUTO_SPEC struct session_spec spec = {0};
    AUTO_SPEC struct session_spec again = {0};
    AUTO_BUF struct buf bytes = {0};
    struct message saved;
    struct error error;
    uint64_t id;

    session_id_parse(message_string(request, TAG_TARGET) ?: "", &id);

    message_load_policy(request, &policy, &error);
    spec_decode(request, &spec, &error);
    spec_free(&spec);
    if (spec_read_command(&spec, request, &error) < 0)
        return;
    profile_for_arguments(message_text(request, TAG_COMMAND));
    spec.boot_id = xstrdup("boot");
    spec_encode(&spec, &bytes);
    if (message_parse((struct text){bytes.data, bytes.size}, &saved, &error) !=
            (ssize_t)bytes.size ||
        spec_decode(&saved, &again, &error) < 0)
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
