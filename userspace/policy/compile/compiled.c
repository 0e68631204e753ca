#include "policy/compile/compiled.h"

#include "policy/codec.h"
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
    AUTO_BUF struct buf used = {0};

    for (size_t i = 1; i < compiled->count; i++) {
        if (compiled->cells[i].entry.key)
            buf_append(&used, &(struct used_cell){i, compiled->cells[i]}, sizeof(struct used_cell));
    }
    pack_bytes(out, compiled->cells, sizeof(*compiled->cells));
    pack_bytes(out, used.data, used.size);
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

/* The members that are still read once the cells have been built. */
static void code_node(const struct codec *codec, struct tree_node *node)
{
    CODEC_NUMBER(codec, node->kind, COMPONENT_DEEP);
    codec_optional(codec, &node->name, PK_NAME_MAX);
    CODEC_NUMBER(codec, node->flags, UINT32_MAX);
    CODEC_NUMBER(codec, node->stage, CHAIN_STEPS_MAX);
    CODEC_NUMBER(codec, node->anywhere, true);
    CODEC_NUMBER(codec, node->program_meaning, UINT64_MAX);
    CODEC_NUMBER(codec, node->searched, true);
    CODEC_NUMBER(codec, node->denied, UINT8_MAX);
    CODEC_NUMBER(codec, node->denied_entries, UINT8_MAX);
    CODEC_NUMBER(codec, node->rule_flags, UINT8_MAX);
    CODEC_NUMBER(codec, node->guarding, UINT64_MAX);
    CODEC_NUMBER(codec, node->excepting, UINT64_MAX);
    CODEC_ARRAY(codec, node->guards, node->guard_count, PK_SET_MAX);
    for (size_t i = 0; i < node->guard_count; i++)
        CODEC_NUMBER(codec, node->guards[i].key, UINT64_MAX);
}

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

        pack_number(out, node->key);
        pack_number(out, node->parent ? node->parent->key : 0);
        code_node(&(struct codec){.out = out}, node);
        list_nodes(&queue, node->names, node->name_count);
        list_nodes(&queue, node->wildcards, node->wildcard_count);
        list_nodes(&queue, &node->deep, node->deep != NULL);
    }
    free(queue.items);
}

static bool read_guard(const union pk_cell *cells, struct tree_guard *guard)
{
    const struct pk_entry *entry = pk_find(cells, guard->key);

    if (!entry)
        return false;
    guard->guard = entry->guard;
    return entry->guard.action <= PK_ACTION_DENY && entry->guard.severity <= RULE_SEVERITY_MAX;
}

/* A node must be new and its parent must not be, so the tree can have no cycle. */
static bool unpack_node(struct unpacker *in, struct compiled_policy *out)
{
    uint64_t key = unpack_number(in, UINT64_MAX);
    uint64_t parent_key = unpack_number(in, UINT64_MAX);
    struct tree_node *parent = tree_find(out->tree, parent_key);
    struct tree_node *node;

    if (!pk_find(out->cells, key) || tree_find(out->tree, key) || (parent_key && !parent))
        return false;
    node = tree_top(out->tree, key);
    code_node(&(struct codec){.in = in}, node);
    for (size_t i = 0; i < node->guard_count; i++) {
        if (!read_guard(out->cells, &node->guards[i]))
            return false;
    }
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
