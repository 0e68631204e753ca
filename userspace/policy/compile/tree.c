#include "policy/compile/tree.h"

#include "base/mem.h"
#include "base/paths.h"

struct tree_node *tree_top(struct pattern_tree *tree, uint64_t key)
{
    struct tree_node *node = tree_find(tree, key);

    if (!node) {
        node = xcalloc(1, sizeof(*node));
        node->key = key;
        table_put(&tree->nodes, key, node);
    }
    return node;
}

void tree_add_shape(struct tree_node *node, uint8_t first, uint8_t second)
{
    uint16_t shape = (uint16_t)(first << 8 | second);

    for (size_t i = 0; i < node->shape_count; i++) {
        if (node->shapes[i] == shape)
            return;
    }
    *ARRAY_PUSH(node->shapes, node->shape_count) = shape;
}

static uint64_t child_key(const struct builder *builder, uint64_t parent,
                          const struct component *component)
{
    uint64_t hash;

    if (component->kind == COMPONENT_DEEP)
        return pk_key(PK_KEY_DEEP, parent, 0);
    hash = builder_hash(builder, component->bytes, component->size);
    if (component->kind == COMPONENT_NAME)
        return pk_key(PK_KEY_NAME, parent, hash);
    return pk_key(PK_KEY_WILDCARD, parent, pk_wildcard_hash(hash, (__u8)component->prefix));
}

static uint64_t wildcard_edges(const struct component *component)
{
    const uint8_t *fixed = (const uint8_t *)component->bytes;

    if (component->prefix >= 2)
        return pk_edge_bits(fixed, false);
    if (component->size - component->prefix >= 2)
        return pk_edge_bits(fixed + component->size - 2, true);
    return UINT64_MAX;
}

void tree_link(struct tree_node *parent, struct tree_node *node)
{
    node->parent = parent;
    if (node->kind == COMPONENT_NAME)
        *ARRAY_PUSH(parent->names, parent->name_count) = node;
    else if (node->kind == COMPONENT_WILDCARD)
        *ARRAY_PUSH(parent->wildcards, parent->wildcard_count) = node;
    else
        parent->deep = node;
}

struct tree_node *tree_child(struct pattern_tree *tree, const struct builder *builder,
                             struct tree_node *parent, const struct component *component)
{
    struct tree_node *node = tree_top(tree, child_key(builder, parent->key, component));

    if (node->parent)
        return node;
    node->kind = component->kind;
    tree_link(parent, node);
    node->anywhere = parent->anywhere || node->key == pk_anywhere_key();
    node->flags = node->anywhere ? PK_NODE_OPEN_ENDED | PK_NODE_ANYWHERE : 0;
    switch (component->kind) {
    case COMPONENT_NAME:
        node->name = xstrdup(component->bytes);
        parent->flags |= PK_NODE_HAS_NAMES;
        break;
    case COMPONENT_WILDCARD:
        tree_add_shape(parent, (uint8_t)component->prefix,
                       (uint8_t)(component->size - component->prefix));
        parent->edges |= wildcard_edges(component);
        break;
    case COMPONENT_DEEP:
        node->flags |= PK_NODE_DEEP | PK_NODE_OPEN_ENDED;
        parent->flags |= PK_NODE_HAS_DEEP;
        break;
    }
    return node;
}

static int compare_shapes(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

static int compare_guards(const void *a, const void *b)
{
    uint64_t first = ((const struct tree_guard *)a)->key;
    uint64_t second = ((const struct tree_guard *)b)->key;

    return (first > second) - (first < second);
}

/* Copies member by member, since copying the struct would put its padding in the table. */
static void emit_guard(struct builder *builder, const struct tree_guard *from)
{
    struct pk_guard *to = &builder_entry(builder, from->key)->guard;

    to->rule = from->guard.rule;
    to->action = from->guard.action;
    to->access = from->guard.access;
    to->except_roles = from->guard.except_roles;
    to->severity = from->guard.severity;
    to->flags = from->guard.flags;
}

/* Any guard of the rule would serve. The lowest key is taken, so that order is irrelevant. */
static void emit_above(struct builder *builder, const struct tree_guard *from)
{
    for (unsigned access = PK_ACCESS_WRITE; access <= PK_ACCESS_DELETE; access <<= 1) {
        struct pk_entry *entry;

        if (from->guard.action != PK_ACTION_DENY || !(from->guard.access & access))
            continue;
        entry =
            builder_entry(builder, pk_key(PK_KEY_BELOW, pk_above_key(from->guard.rule), access));
        entry->item = entry->item ? MIN_OF(entry->item, from->key) : from->key;
    }
}

/* Lists are sorted, so that the order of a policy's rules does not change the compiled bytes. */
static void emit_node(struct tree_node *node, struct builder *builder)
{
    if (node->searched || node->flags & PK_NODE_TO_PROGRAM)
        node->flags |= PK_NODE_SCANNED;
    builder_entry(builder, node->key)->node = (struct pk_node){
        node->flags, (__u16)node->guard_count, (__u8)node->shape_count, node->stage, 0,
        node->edges};
    if (node->shape_count > 1)
        qsort(node->shapes, node->shape_count, sizeof(*node->shapes), compare_shapes);
    for (size_t i = 0; i < node->shape_count; i++)
        builder_entry(builder, pk_key(PK_KEY_SHAPE_ITEM, node->key, i))->shape =
            (struct pk_shape){(__u8)(node->shapes[i] >> 8), (__u8)node->shapes[i]};
    if (node->guard_count > 1)
        qsort(node->guards, node->guard_count, sizeof(*node->guards), compare_guards);
    for (size_t i = 0; i < node->guard_count; i++) {
        builder_entry(builder, pk_key(PK_KEY_GUARD_ITEM, node->key, i))->item = node->guards[i].key;
        emit_guard(builder, &node->guards[i]);
        emit_above(builder, &node->guards[i]);
    }
    for (size_t bit = 0; bit < ARRAY_SIZE(node->below); bit++) {
        if (node->below[bit].guard)
            builder_entry(builder, pk_key(PK_KEY_BELOW, node->key, 1U << bit))->item =
                node->below[bit].guard;
    }
}

void tree_emit(struct pattern_tree *tree, struct builder *builder)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&tree->nodes, &at));)
        emit_node(entry->value, builder);
}

void tree_free(struct pattern_tree *tree)
{
    const struct table_entry *entry;

    if (!tree)
        return;
    for (size_t at = 0; (entry = table_next(&tree->nodes, &at));) {
        struct tree_node *node = entry->value;

        for (size_t i = 0; i < node->guard_count; i++)
            free(node->guards[i].pattern);
        free(node->name);
        free(node->names);
        free(node->wildcards);
        free(node->shapes);
        free(node->guards);
    }
    table_free_values(&tree->nodes);
    free(tree);
}

void match_name(struct pk_match *match, struct text name)
{
    match->name.size = (__u32)MIN_OF(name.size, PK_NAME_MAX);
    memcpy(match->name.bytes, name.data, match->name.size);
    pk_match_step(match);
}

void match_path(struct pk_match *match, const char *path)
{
    for (struct text name; path_next(&path, &name);)
        match_name(match, name);
}
