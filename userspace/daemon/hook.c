/* The request of `picket hook`. */
#include "daemon/request.h"

int request_hook(struct request *request)
{
    struct text claim = message_text(&request->message, TAG_TEXT);
    AUTO_BUF struct buf answer = {0};
    int r = 0;

    if (claim.size > DETECT_HOOK_MAX)
        return error_set(request->error, E2BIG, "a claim may have %d bytes", DETECT_HOOK_MAX);
    if (request->within) {
        collect(request->collector);
        r = detect_tool_call(request->within->detect, request->pid, claim, &answer);
        request->collector->read_at = 0;
    }
    if (r < 0)
        return error_set(request->error, r, "%s",
                         r == -EAGAIN ? "the session makes too many claims" : "malformed claim");
    message_put(&request->reply, TAG_TEXT, answer.data, answer.size);
    return 0;
}
