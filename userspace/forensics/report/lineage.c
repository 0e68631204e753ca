#include "forensics/report/lineage.h"

#include "event/describe.h"
#include "forensics/report/display.h"

enum {
    GENERATION_NODES = 50000,
    ANCESTORS_KEPT = 1024,
    LABEL_BYTES = 200,
};

static uint64_t process_key(uint32_t pid, uint64_t start)
{
    return table_key(pid, &start, sizeof(start));
}

static struct node *find(const struct lineage *lineage, uint64_t exec_id)
{
    struct node *node = table_get(&lineage->young.nodes, exec_id);

    return node ? node : table_get(&lineage->old.nodes, exec_id);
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
    void *exec_id = table_get(&lineage->young.exec_ids, key);

    if (!exec_id)
        exec_id = table_get(&lineage->old.exec_ids, key);
    return exec_id ? find(lineage, (uintptr_t)exec_id) : NULL;
}

static void make_young(struct lineage *lineage, struct node *node)
{
    uint64_t key = process_key(node->pid, node->start);

    table_put(&lineage->young.nodes, node->exec_id, node);
    if (!table_get(&lineage->young.exec_ids, key))
        table_put(&lineage->young.exec_ids, key, (void *)(uintptr_t)node->exec_id);
}

static struct node *refresh(struct lineage *lineage, struct node *node)
{
    struct node *at = node;

    for (int i = 0; at && i < ANCESTORS_KEPT && table_remove(&lineage->old.nodes, at->exec_id);
         i++) {
        make_young(lineage, at);
        at = lineage_parent(lineage, at);
    }
    return node;
}

static void generation_free(struct generation *generation)
{
    table_free_values(&generation->nodes);
    table_free(&generation->exec_ids);
}

static struct node *node_new(struct lineage *lineage, const struct event *event,
                             struct node *parent, bool replaced)
{
    const struct event_process *process = event->process;
    AUTO_BUF struct buf label = {0};
    struct node *node;

    describe_command(&label, process);
    display_truncate(&label, 0, LABEL_BYTES);
    node = xcalloc(1, sizeof(*node) + label.size + 1);
    *node = (struct node){
        .exec_id = process->exec_id,
        .parent = parent ? parent->exec_id : 0,
        .start = process->start,
        .pid = process->pid,
        .number = lineage->count++,
        .depth = parent ? parent->depth + !replaced : 0,
        .replaced = replaced,
        .unseen = event->type != EVENT_EXEC,
    };
    memcpy(node->label, buf_string(&label), label.size + 1);
    refresh(lineage, parent);
    table_remove(&lineage->young.exec_ids, process_key(node->pid, node->start));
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
    if ((node = find(lineage, process->exec_id)))
        return refresh(lineage, node);
    before = latest_of(lineage, process);
    parent = before ? before : event->parent ? find(lineage, event->parent->exec_id) : NULL;
    /* A denied exec has no exec id, so it belongs to the program that tried it. */
    if (!process->exec_id)
        return refresh(lineage, parent);
    return node_new(lineage, event, parent, before != NULL);
}

void lineage_free(struct lineage *lineage)
{
    generation_free(&lineage->young);
    generation_free(&lineage->old);
}
