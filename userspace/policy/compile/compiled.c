#include "policy/compile/compiled.h"

#include "base/mem.h"
#include "policy/compile/tree.h"

/* Most cells are empty, so only the others are sent. */
struct used_cell {
    uint64_t index;
    union pk_cell cell;
};

struct node_list {
    struct tree_node **items;
    size_t count;
};

void compiled_policy_free(struct compiled_policy *compiled)
{
    free(compiled->cells);
    tree_free(compiled->tree);
    *compiled = (struct compiled_policy){0};
}

static void pack_cells(struct buf *out, const struct compiled_policy *compiled)
{
    size_t used = 0;

    for (size_t i = 1; i < compiled->count; i++)
        used += compiled->cells[i].entry.key != 0;
    pack_bytes(out, compiled->cells, sizeof(*compiled->cells));
    pack_number(out, used * sizeof(struct used_cell));
    for (size_t i = 1; i < compiled->count; i++) {
        if (compiled->cells[i].entry.key)
            buf_append(out, &(struct used_cell){i, compiled->cells[i]}, sizeof(struct used_cell));
    }
}

/* A look-up stays inside the table as long as the header's mask agrees with its size. */
static void unpack_cells(struct unpacker *in, struct compiled_policy *out)
{
    struct pk_header header;
    struct used_cell next;
    struct text used;

    unpack_into(in, &header, sizeof(header));
    used = unpack_bytes(in);
    in->failed |= header.mask >= COMPILED_CELLS_MAX || header.mask & (header.mask + 1) ||
                  used.size % sizeof(next);
    if (in->failed)
        return;
    out->count = (size_t)header.mask + 2;
    out->cells = xcalloc(out->count, sizeof(*out->cells));
    out->cells[0].header = header;
    for (size_t at = 0; at < used.size && !in->failed; at += sizeof(next)) {
        memcpy(&next, used.data + at, sizeof(next));
        if (next.index == 0 || next.index >= out->count)
            in->failed = true;
        else
            out->cells[next.index] = next.cell;
    }
}

/* The members that a scan reads and that the cells do not hold. The struct has no padding. */
struct packed_node {
    uint64_t key, parent, program_meaning, guarding, excepting;
    uint16_t kind, searched, denied, denied_entries;
};

static void list_nodes(struct node_list *list, struct tree_node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *ARRAY_PUSH(list->items, list->count) = nodes[i];
}

/* Breadth first, so that each parent precedes its children and siblings keep their order. */
static void pack_tree(struct buf *out, const struct pattern_tree *tree)
{
    struct node_list queue = {0};
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&tree->nodes, &at));) {
        struct tree_node *node = entry->value;

        list_nodes(&queue, &node, !node->parent);
    }
    pack_number(out, tree->has_own_search);
    pack_number(out, tree->nodes.count);
    for (size_t i = 0; i < queue.count; i++) {
        struct tree_node *node = queue.items[i];
        struct packed_node packed = {.key = node->key,
                                     .parent = node->parent ? node->parent->key : 0,
                                     .program_meaning = node->program_meaning,
                                     .guarding = node->guarding,
                                     .excepting = node->excepting,
                                     .kind = (uint16_t)node->kind,
                                     .searched = node->searched,
                                     .denied = node->denied,
                                     .denied_entries = node->denied_entries};

        pack_bytes(out, &packed, sizeof(packed));
        pack_string(out, node->name);
        list_nodes(&queue, node->names, node->name_count);
        list_nodes(&queue, node->wildcards, node->wildcard_count);
        list_nodes(&queue, &node->deep, node->deep != NULL);
    }
    free(queue.items);
}

/* Takes the rest of a node from the cells, so that a scan and the kernel cannot disagree on it. */
static bool read_from_cells(const union pk_cell *cells, struct tree_node *node)
{
    const struct pk_entry *entry = pk_find(cells, node->key);

    if (!entry || entry->node.guards > PK_SET_MAX || entry->node.stage > CHAIN_STEPS_MAX)
        return false;
    node->flags = entry->node.flags;
    node->stage = entry->node.stage;
    node->anywhere = node->flags & PK_NODE_ANYWHERE;
    for (size_t i = 0; i < entry->node.guards; i++) {
        const struct pk_entry *item = pk_find(cells, pk_key(PK_KEY_GUARD_ITEM, node->key, i));
        const struct pk_entry *found = item ? pk_find(cells, item->item) : NULL;

        if (!found || found->guard.action > PK_ACTION_DENY ||
            found->guard.severity > RULE_SEVERITY_MAX)
            return false;
        *ARRAY_PUSH(node->guards, node->guard_count) =
            (struct tree_guard){.key = found->key, .guard = found->guard};
    }
    return true;
}

/* A node must be new and its parent must not be, so the tree can have no cycle. */
static bool unpack_node(struct unpacker *in, struct compiled_policy *out)
{
    struct tree_node *parent, *node;
    struct packed_node packed;

    unpack_into(in, &packed, sizeof(packed));
    parent = tree_find(out->tree, packed.parent);
    if (tree_find(out->tree, packed.key) || (packed.parent && !parent) ||
        packed.kind > COMPONENT_DEEP)
        return false;
    node = tree_top(out->tree, packed.key);
    node->program_meaning = packed.program_meaning;
    node->guarding = packed.guarding;
    node->excepting = packed.excepting;
    node->kind = (enum component_kind)packed.kind;
    node->searched = packed.searched;
    node->denied = (uint8_t)packed.denied;
    node->denied_entries = (uint8_t)packed.denied_entries;
    node->name = unpack_optional(in, PK_NAME_MAX);
    if (!read_from_cells(out->cells, node))
        return false;
    if (!parent)
        return true;
    if ((node->kind == COMPONENT_NAME && !node->name) ||
        (node->kind == COMPONENT_DEEP && parent->deep))
        return false;
    tree_link(parent, node);
    return true;
}

void compiled_policy_pack(struct buf *out, const struct compiled_policy *compiled)
{
    pack_cells(out, compiled);
    pack_number(out, compiled->own_file_guard);
    pack_tree(out, compiled->tree);
}

void compiled_policy_unpack(struct unpacker *in, struct compiled_policy *out)
{
    *out = (struct compiled_policy){.tree = xcalloc(1, sizeof(*out->tree))};
    unpack_cells(in, out);
    out->own_file_guard = unpack_number(in, UINT64_MAX);
    out->tree->has_own_search = unpack_number(in, true);
    for (size_t left = unpack_count(in, out->count); left && !in->failed; left--) {
        if (!unpack_node(in, out))
            in->failed = true;
    }
    if (!in->failed && out->own_file_guard && !pk_find(out->cells, out->own_file_guard))
        in->failed = true;
}
