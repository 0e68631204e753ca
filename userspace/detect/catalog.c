#include "detect/catalog.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/mem.h"
#include "detect/lists.h"
#include "yaml/document.h"

static const unsigned char source[] = {
#include "findings.inc"
};

static const char *const kinds[CATALOG_COUNT] = {
    [CATALOG_EXPOSURE] = "exposure", [CATALOG_SEARCH] = "search",
    [CATALOG_DELETION] = "deletion", [CATALOG_WORKSPACE_DELETION] = "workspace-deletion",
    [CATALOG_MEMORY] = "memory",     [CATALOG_FALLBACK] = "fallback",
    [CATALOG_BOUND] = "bound",       [CATALOG_TASKS] = "tasks",
};

static struct catalog_entry entries[CATALOG_COUNT];

/* The file is part of the build and the unit tests load it, so a user never sees this. */
static void require(int result, const struct error *error)
{
    if (result < 0) {
        say("%s", error->message);
        abort();
    }
}

static struct text read_text(const struct doc_node *map, const char *key)
{
    const struct doc_node *node = doc_get(map, key);

    return text_of(xstrdup(node ? node->text : ""));
}

static struct text read_list(const struct doc_node *map, const char *key)
{
    const struct doc_node *node = doc_get(map, key);
    struct buf list = {0};

    for (size_t i = 0; node && i < doc_length(node); i++)
        list_add(&list, text_of(doc_at(node, i)->text));
    return buf_text(&list);
}

static void read_entry(const struct doc_node *map, struct catalog_entry *out)
{
    static const char *const severities[] = {"informational", "low",      "medium",
                                             "high",          "critical", NULL};
    struct error error = {"the catalog of findings lacks an entry"};
    int severity = -1;

    require(map ? doc_choice(doc_get(map, "severity"), "severity", severities, &severity, &error)
                : -1,
            &error);
    require(doc_number(doc_get(map, "count"), "count", 0, UINT32_MAX, &out->count, &error), &error);
    require(doc_number(doc_get(map, "seconds"), "seconds", 0, UINT32_MAX, &out->window, &error),
            &error);
    out->window *= NS_PER_SECOND;
    out->info = (struct rule_info){.id = read_text(map, "id"),
                                   .title = read_text(map, "title"),
                                   .attacks = read_list(map, "attack"),
                                   .severity = (uint8_t)(severity + 1)};
    out->rules = read_list(map, "rules");
    out->after = read_list(map, "after");
    out->folders = read_list(map, "folders");
    out->paths = read_list(map, "paths");
    out->programs = read_list(map, "programs");
}

static void load(void)
{
    CLEANUP(document_free_p) struct document *document = NULL;
    struct error error;

    require(document_parse("rules/findings/joined.yaml", (const char *)source, sizeof(source),
                           &document, &error),
            &error);
    for (size_t i = 0; i < CATALOG_COUNT; i++)
        read_entry(doc_get(document->root, kinds[i]), &entries[i]);
}

const struct catalog_entry *catalog(enum catalog_kind kind)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return &entries[kind];
}
