#include "forensics/report/lineage.h"

#include "base/mem.h"
#include "event/describe.h"
#include "forensics/report/phrase.h"

enum {
    GENERATION_NODES = 50000,
    ANCESTORS_KEPT = 1024,
    LABEL_BYTES = 200,
};

static uint64_t process_key(uint32_t pid, uint64_t start)
{
    return table_key(pid, &start, sizeof(start));
}

static struct node *find(const struct lineage *lineage, uint64_t image)
{
    struct node *node = table_get(&lineage->young.nodes, image);

    return node ? node : table_get(&lineage->old.nodes, image);
}

struct node *lineage_parent(const struct lineage *lineage, const struct node *node)
{
    struct node *parent = node->parent ? find(lineage, node->parent) : NULL;

    /* A parent is older than its child, which rules out a cycle in a forged record. */
    return parent && parent->number < node->number ? parent : NULL;
}

static struct node *latest_of(const struct lineage *lineage, const struct event_process *process)
{
    uint64_t key = process_key(process->pid, process->start);
    void *image = table_get(&lineage->young.images, key);

    if (!image)
        image = table_get(&lineage->old.images, key);
    return image ? find(lineage, (uintptr_t)image) : NULL;
}

static void make_young(struct lineage *lineage, struct node *node)
{
    uint64_t key = process_key(node->pid, node->start);

    table_put(&lineage->young.nodes, node->image, node);
    if (!table_get(&lineage->young.images, key))
        table_put(&lineage->young.images, key, (void *)(uintptr_t)node->image);
}

static struct node *refresh(struct lineage *lineage, struct node *node)
{
    struct node *at = node;

    for (int i = 0; at && i < ANCESTORS_KEPT && table_remove(&lineage->old.nodes, at->image); i++) {
        make_young(lineage, at);
        at = lineage_parent(lineage, at);
    }
    return node;
}

static void generation_free(struct generation *generation)
{
    table_free_values(&generation->nodes);
    table_free(&generation->images);
}

static struct node *node_new(struct lineage *lineage, const struct event *event,
                             struct node *parent, bool replaced)
{
    const struct event_process *process = event->process;
    AUTO_BUF struct buf label = {0};
    struct node *node;

    describe_command(&label, process);
    phrase_clip(&label, 0, LABEL_BYTES);
    node = xcalloc(1, sizeof(*node) + label.size + 1);
    *node = (struct node){
        .image = process->image,
        .parent = parent ? parent->image : 0,
        .start = process->start,
        .pid = process->pid,
        .number = lineage->count++,
        .depth = parent ? parent->depth + !replaced : 0,
        .replaced = replaced,
        .unseen = event->type != EVENT_EXEC,
    };
    memcpy(node->label, buf_string(&label), label.size + 1);
    refresh(lineage, parent);
    table_remove(&lineage->young.images, process_key(node->pid, node->start));
    make_young(lineage, node);
    return node;
}

struct node *lineage_add(struct lineage *lineage, const struct event *event)
{
    const struct event_process *process = event->process;
    struct node *node, *before, *parent;

    if (!process)
        return NULL;
    if (lineage->young.nodes.count >= GENERATION_NODES) {
        generation_free(&lineage->old);
        lineage->old = lineage->young;
        lineage->young = (struct generation){0};
    }
    if ((node = find(lineage, process->image)))
        return refresh(lineage, node);
    before = latest_of(lineage, process);
    parent = before ? before : event->parent ? find(lineage, event->parent->image) : NULL;
    /* A refused exec has no image: it is the deed of the program that asked for it. */
    if (!process->image)
        return refresh(lineage, parent);
    return node_new(lineage, event, parent, before != NULL);
}

void lineage_free(struct lineage *lineage)
{
    generation_free(&lineage->young);
    generation_free(&lineage->old);
}
