/* A part's events, behind the compression. The first byte has their number and format. */
#include "base/mem.h"
#include "event/describe.h"
#include "journal/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(decoded_free) struct decoded decoded = {0};
    AUTO_BUF struct buf line = {0};
    struct part_entry entry;

    if (!size)
        return 0;
    entry = (struct part_entry){
        .count = data[0] & 63, .workload = data[0] >> 6 & 1, .tagged = data[0] >> 7};
    if (decode_raw_part(&decoded, &entry, (struct text){(const char *)data + 1, size - 1}) < 0)
        return 0;
    for (size_t i = 0; i < decoded.count; i++) {
        AUTO_FREE struct event *copy = event_copy(&decoded.events[i].event);

        describe_line(&line, copy);
    }
    return 0;
}
