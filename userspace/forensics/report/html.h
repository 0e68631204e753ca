/* The report as one page. Events go out as they come; page/ has the markup, style and script. */
#pragma once

#include "forensics/report/report.h"

struct html;

/* Nothing is written before the first event. */
struct html *html_new(FILE *out);
void html_free(struct html *page);
DEFINE_CLEANUP(struct html *, html_free)

void html_add(struct html *page, const struct event *event);
/* Events that found no room on the page become one of the report's faults. */
void html_finish(struct html *page, struct report *report, const char *source);
