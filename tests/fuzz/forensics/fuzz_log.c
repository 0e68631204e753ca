/* Whatever is read from a log can be written again as a line that reads. */
#include "../memory_file.h"
#include "event/describe.h"
#include "exporters/format/ecs.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_decode.h"
#include "forensics/source/lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder first = {0};
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder second = {0};
    CLEANUP(lines_close_p) struct lines *lines = NULL;
    struct line line;

    if (lines_open(memory_file(data, size), 0, &lines, NULL) < 0)
        abort();
    while (lines_next(lines, &line, NULL) > 0) {
        AUTO_BUF struct buf out = {0};

        if (ocsf_decode(&first, line.text, NULL) < 0)
            continue;
        ocsf_encode(&out, &first.event);
        if (ocsf_decode(&second, (struct text){out.data, out.size}, NULL) < 0)
            abort();
        ecs_encode(&out, &first.event);
        describe_line(&out, &first.event);
    }
    return 0;
}
