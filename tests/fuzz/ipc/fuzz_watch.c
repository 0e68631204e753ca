/* Four lines: a cgroup, its children, an exception, and a path to match. */
#include "abi/watch.h"
#include "base/mem.h"
#include "base/strings.h"
#include "ipc/watch_spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum message_tag tags[] = {TAG_CGROUP, TAG_CHILDREN, TAG_EXCEPT};
    CLEANUP(strings_free) struct strings patterns = {0};
    AUTO_FREE char *text = xmemdup(data, size);
    AUTO_BUF struct buf spec = {0};
    struct error error = {""};
    struct message view;
    char *rest = text;

    message_begin(&spec, MESSAGE_WATCH);
    message_put_number(&spec, TAG_PER_CHILD, size & 1);
    for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
        message_put_string(&spec, tags[i], strsep(&rest, "\n"));
    view = message_view(&spec);
    if (watch_patterns(&view, &patterns, &error) < 0) {
        if (!error.message[0])
            abort();
        return 0;
    }
    for (size_t i = 0; i < patterns.count; i++) {
        if (strlen(patterns.items[i]) >= PK_WATCH_PATTERN_MAX)
            abort();
    }
    watch_covers(&patterns, rest ?: "");
    return 0;
}
