/* A hook's input, and the same bytes as a member's own request to the collector. */
#include <jansson.h>

#include "detect/lists.h"
#include "ingest/hook.h"
#include "ingest/ingest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ingest *ingest = ingest_new(&(struct ingest_host){0});
    /* A host session starts no worker to look up its user's name. */
    struct ingest_session *session = ingest_session_open(
        ingest,
        &(struct ingest_session_spec){.session = &(struct event_session){.id = 1, .host = true}});
    const struct text input = {(const char *)data, size};
    AUTO_BUF struct buf reply = {0}, output = {0};
    struct error error;
    struct hook hook;

    if (hook_parse(input, NULL, &hook, &error) == 0 && hook.request.size) {
        if (hook.request.size > INGEST_HOOK_MAX ||
            ingest_tool_call(session, 1, buf_text(&hook.request), &reply) < 0)
            abort();
        hook_reply(&hook, input, &output);
    }
    /* Each line of the reply is one JSON object. */
    for (size_t at = 0, length; at < output.size; at += length + 1) {
        json_t *parsed;

        length = strcspn(buf_string(&output) + at, "\n");
        parsed = json_loadb(output.data + at, length, JSON_ALLOW_NUL, NULL);
        if (!json_is_object(parsed))
            abort();
        json_decref(parsed);
    }
    ingest_tool_call(session, 1, input, &reply);
    hook_free(&hook);
    ingest_free(ingest);
    return 0;
}
