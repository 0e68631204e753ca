/*
 * The record sits in a script element that is data, as lines of JSON with every '<' escaped, and
 * the page's script only ever makes text nodes of it. The content security policy admits that
 * script and the style by their hashes, and nothing else. page/record.js describes the lines.
 */
#include "forensics/report/html.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "abi/policy.h"
#include "base/json.h"
#include "event/describe.h"
#include "event/fields.h"
#include "forensics/report/display.h"
#include "forensics/report/lineage.h"
#include "forensics/report/report_json.h"

/*
 * What a browser loads in a few seconds. Past the ordinary limits, only notable events are added.
 */
#define ORDINARY_EVENTS_MAX 250000
#define ORDINARY_BYTES_MAX ((size_t)96 << 20)
#define BYTES_MAX ((size_t)128 << 20)

static const unsigned char markup[] = {
#include "page_markup.inc"
};

static const unsigned char style[] = {
#include "page_style.inc"
};

static const unsigned char script[] = {
#include "page_script.inc"
};

struct html {
    FILE *out;
    const char *rest; /* of the markup; null before the head is written */
    struct lineage lineage;
    struct buf line, scratch;
    uint64_t origin; /* the first event's time, down to a whole second */
    uint64_t session;
    uint64_t events, left_out;
    size_t bytes;
};

struct html *html_new(FILE *out)
{
    struct html *page = xcalloc(1, sizeof(*page));

    page->out = out;
    return page;
}

void html_free(struct html *page)
{
    lineage_free(&page->lineage);
    buf_free(&page->line);
    buf_free(&page->scratch);
    free(page);
}

static void put_hash(FILE *out, const unsigned char *text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH], encoded[2 * SHA256_DIGEST_LENGTH];

    EVP_EncodeBlock(encoded, SHA256(text, strlen((const char *)text), digest), sizeof(digest));
    fputs((const char *)encoded, out);
}

/* Copies the markup, filling in each {{name}}, up to {{record}} or the end. */
static void put_markup(struct html *page)
{
    for (const char *open; (open = strstr(page->rest, "{{"));) {
        const unsigned char *part = starts_with(open, "{{style") ? style : script;

        fwrite(page->rest, 1, (size_t)(open - page->rest), page->out);
        page->rest = strchr(open, '}') + 2;
        if (starts_with(open, "{{record}}"))
            return;
        if (starts_with(page->rest - strlen("-hash}}"), "-hash"))
            put_hash(page->out, part);
        else
            fputs((const char *)part, page->out);
    }
    fputs(page->rest, page->out);
}

static void end_line(struct html *page)
{
    char *rest = buf_string(&page->line);

    for (const char *part; (part = strsep(&rest, "<"));) {
        fputs(part, page->out);
        fputs(rest ? "\\u003c" : "\n", page->out);
    }
    page->bytes += page->line.size;
    page->line.size = 0;
}

static void put_scratch(struct html *page, const char *key)
{
    json_put_string(&page->line, key, buf_string(&page->scratch));
    page->scratch.size = 0;
}

static void begin(struct html *page, uint64_t time)
{
    page->rest = (const char *)markup;
    page->origin = time - time % 1000000000;
    put_markup(page);
    buf_printf(&page->line, "{\"origin\":%" PRIu64 "}", page->origin / 1000000);
    end_line(page);
}

static void put_process(struct html *page, struct node *node, const struct event *event)
{
    const struct event_process *process = event->process;
    struct node *parent = lineage_parent(&page->lineage, node);
    struct buf *out = &page->line;

    while (parent && !parent->shown)
        parent = lineage_parent(&page->lineage, parent);
    json_begin(out, NULL);
    json_begin(out, "process");
    json_put_number(out, "number", node->number);
    if (parent)
        json_put_number(out, "parent", parent->number);
    json_put_number(out, "pid", node->pid);
    if (process->exec_id == node->exec_id) {
        describe_command(&page->scratch, process);
        put_scratch(page, "command");
        json_put_optional(out, "path", process->path);
        json_put_optional(out, "script", process->script);
        json_put_optional(out, "cwd", process->cwd);
        json_put_optional(out, "user", process->user);
        json_put_optional(out, "build_id", process->build_id);
    } else {
        json_put_string(out, "command", node->label);
    }
    json_put_bool(out, "replaced", node->replaced);
    json_put_bool(out, "unseen", node->unseen);
    json_end(out);
    json_end(out);
    end_line(page);
    node->shown = true;
}

/* Writes the members that only some events have. */
static void put_detail(struct html *page, const struct event *event)
{
    struct buf *out = &page->line;

    json_begin(out, NULL);
    if (event->rule.size) {
        json_put_text(out, "rule", event->rule);
        json_put_string(out, "severity", word_for(WORDS_SEVERITY, MAX_OF(event->severity, 1)));
        json_put_optional(out, "policy", event->policy_name);
        json_put_texts(out, "attack", event->attacks);
    }
    if (event->flags) {
        json_begin_list(out, "flags");
        for (uint32_t bit = 0; word_for(WORDS_FLAG, bit); bit++) {
            if (event->flags & 1U << bit)
                json_put_string(out, NULL, word_for(WORDS_FLAG, bit));
        }
        json_end_list(out);
    }
    if (event->role == PK_ROLE_AGENT)
        json_put_string(out, "role", "agent");
    if (event_subject(event) == EVENT_DNS) {
        json_put_string(out, "server", FORMAT_ADDRESS(&event->address));
        json_put_optional(out, "tunnel domain", event->second);
    }
    if (event->count)
        json_put_number(out, "count", event->count);
    for (size_t i = 0; i < event->field_count; i++)
        field_put(out, event->fields[i].name, &event->fields[i]);
    json_end(out);
}

static const char *kind_of(const struct event *event)
{
    switch (event->type) {
    case EVENT_EXEC:
    case EVENT_EXIT:
        return "process";
    case EVENT_FILE:
        return event->op == PK_FILE_OPEN && !(event->access & PK_ACCESS_WRITE) ? "read" : "change";
    case EVENT_FINDING:
    case EVENT_LOSS:
        return word_for(WORDS_TYPE, event->type);
    default:
        return type_has(event->type, TRAIT_NETWORK) ? "network" : "other";
    }
}

static void put_event(struct html *page, const struct event *event, const struct node *node)
{
    struct buf *out = &page->line;

    if (event->session->id != page->session) {
        page->session = event->session->id;
        buf_printf(out, "{\"session\":\"%s\"}", FORMAT_SESSION(page->session));
        end_line(page);
    }
    buf_printf(out, "[%" PRIu64 ",%" PRId64 ",%" PRId64 ",%" PRIu32, event->sequence,
               (int64_t)(event->time - page->origin) / 1000, node ? (int64_t)node->number : -1,
               event->process ? event->process->pid : 0);
    json_put_text(out, NULL, process_name(event));
    json_put_string(out, NULL, kind_of(event));
    json_put_number(out, NULL, MIN_OF(event->outcome, PK_DENIED));
    if (event->type == EVENT_FINDING) {
        display_text(&page->scratch, event->message);
        buf_puts(&page->scratch, ": ");
    }
    describe_action(&page->scratch, event);
    put_scratch(page, NULL);
    put_detail(page, event);
    json_end_list(out);
    end_line(page);
}

void html_add(struct html *page, const struct event *event)
{
    struct node *node = lineage_add(&page->lineage, event);
    bool ordinary = !event->rule.size && type_has(event->type, TRAIT_ACTION);

    if (!page->rest)
        begin(page, event->time);
    if (page->bytes > (ordinary ? ORDINARY_BYTES_MAX : BYTES_MAX) ||
        page->events >= (ordinary ? 1U : 2U) * ORDINARY_EVENTS_MAX) {
        page->left_out++;
        return;
    }
    page->events++;
    if (node && !node->shown)
        put_process(page, node, event);
    put_event(page, event, node);
}

void html_finish(struct html *page, struct report *report, const char *source)
{
    if (!page->rest)
        begin(page, 0);
    if (page->left_out)
        sentences_add(&report->coverage.faults,
                      "This page's timeline had no room for %s; the summary covers them.",
                      FORMAT_COUNT(page->left_out, "later event"));
    json_begin(&page->line, NULL);
    json_key(&page->line, "report");
    report_write_json(&page->line, report, source);
    json_end(&page->line);
    end_line(page);
    put_markup(page);
}
