#include "detect/catalog.h"

#include <pthread.h>
#include <yaml.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/mem.h"
#include "detect/lists.h"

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

/* The file is part of the build, and the unit tests load it, so no user meets this. */
static _Noreturn void reject(const char *what)
{
    say("rules/findings/joined.yaml: cannot read \"%s\"", what);
    abort();
}

static const char *scalar(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static yaml_node_t *member(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    if (!map || map->type != YAML_MAPPING_NODE)
        reject(key);
    for (yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++) {
        if (strcmp(scalar(yaml_document_get_node(document, pair->key)), key) == 0)
            return yaml_document_get_node(document, pair->value);
    }
    return NULL;
}

static struct text read_list(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    const yaml_node_t *node = member(document, map, key);
    struct buf list = {0};

    if (!node)
        return (struct text){0};
    if (node->type != YAML_SEQUENCE_NODE)
        reject(key);
    for (yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++)
        list_add(&list, text_of(scalar(yaml_document_get_node(document, *item))));
    return buf_text(&list);
}

static uint8_t read_severity(const char *name)
{
    static const char *const names[] = {"", "informational", "low", "medium", "high", "critical"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(names[i], name) == 0)
            return (uint8_t)i;
    }
    reject(name);
}

static void read_entry(yaml_document_t *document, const yaml_node_t *map, struct catalog_entry *out)
{
    out->facts.id = text_of(xstrdup(scalar(member(document, map, "id"))));
    out->facts.title = text_of(xstrdup(scalar(member(document, map, "title"))));
    out->facts.severity = read_severity(scalar(member(document, map, "severity")));
    out->facts.attacks = read_list(document, map, "attack");
    out->count = strtoull(scalar(member(document, map, "count")), NULL, 10);
    out->window = strtoull(scalar(member(document, map, "seconds")), NULL, 10) * NS_PER_SECOND;
    out->rules = read_list(document, map, "rules");
    out->after = read_list(document, map, "after");
    out->folders = read_list(document, map, "folders");
    out->paths = read_list(document, map, "paths");
    out->programs = read_list(document, map, "programs");
}

static void load(void)
{
    yaml_document_t document;
    yaml_parser_t parser;

    if (!yaml_parser_initialize(&parser))
        reject("the file");
    yaml_parser_set_input_string(&parser, source, sizeof(source));
    if (!yaml_parser_load(&parser, &document))
        reject(parser.problem);
    for (size_t i = 0; i < CATALOG_COUNT; i++)
        read_entry(&document, member(&document, yaml_document_get_root_node(&document), kinds[i]),
                   &entries[i]);
    yaml_document_delete(&document);
    yaml_parser_delete(&parser);
}

const struct catalog_entry *catalog(enum catalog_kind kind)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return &entries[kind];
}
