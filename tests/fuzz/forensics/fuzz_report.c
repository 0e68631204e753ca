/* Whatever a log holds, the report of it has nothing that a terminal or a page would act on. */
#include "../memory_file.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_decode.h"
#include "forensics/report/html.h"
#include "forensics/report/report_text.h"
#include "forensics/source/lines.h"

static void require_inert(const char *text, size_t size, bool markup)
{
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t character = 0;

        length = utf8_decode(text + at, size - at, &character);
        if (!length || (character != '\n' && character_is_unsafe(character)) ||
            (markup && character == '<'))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct source_notes notes = {.name = "fuzz"};
    AUTO_FREE char *written = NULL;
    size_t written_size;
    AUTO_FCLOSE FILE *stream = open_memstream(&written, &written_size);
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    CLEANUP(lines_close_p) struct lines *lines = NULL;
    CLEANUP(html_free_p) struct html *page = html_new(stream);
    CLEANUP(report_free_p) struct report *report = NULL;
    AUTO_BUF struct buf text = {0};
    const char *record;
    struct line line;

    if (lines_open(memory_file(data, size), 0, &lines, NULL) < 0)
        abort();
    while (lines_next(lines, &line, NULL) > 0) {
        if (ocsf_decode(&decoder, line.text, NULL) < 0)
            continue;
        if (!report)
            report = report_new(decoder.event.session->id);
        report_add(report, &decoder.event);
        html_add(page, &decoder.event);
    }
    if (!report)
        return 0;
    report_finish(report, &notes);
    report_write_text(&text, report, false);
    report_write_text(&text, report, true);
    require_inert(text.data, text.size, false);

    html_finish(page, report, notes.name);
    fflush(stream);
    record = strstr(written, "{\"origin\"");
    require_inert(record, (size_t)(strstr(record, "\n</script>\n<script>") - record), true);
    return 0;
}
