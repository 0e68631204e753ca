#include "policy/scan/scanner.h"

#include "policy/words.h"

struct pk_set scan_step(struct scanner *scanner, const struct pk_set *nodes, const char *name)
{
    scanner->match.nodes = *nodes;
    match_name(&scanner->match, text_of(name));
    return scanner->match.nodes;
}

struct pk_set scan_nodes_of(struct scanner *scanner, const char *path)
{
    pk_match_start(&scanner->match, pk_root_key(PK_ROOT_PATH));
    match_path(&scanner->match, path);
    return scanner->match.nodes;
}

/* With `whole_tree`, only an exception that also covers everything below counts. */
static bool is_excepted(const struct scanner *scanner, const struct pk_set *nodes, uint64_t rule,
                        bool whole_tree)
{
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        if (node->flags & PK_NODE_EXCEPTS && (!whole_tree || node->kind == COMPONENT_DEEP) &&
            pk_find(scanner->match.policy, pk_key(PK_KEY_EXCEPT, node->key, rule)))
            return true;
    }
    return false;
}

bool scan_is_lifted(const struct scanner *scanner, const struct pk_set *nodes,
                    const struct tree_node *node)
{
    if (node->kind != COMPONENT_DEEP)
        return node->deep && !node->guard_count && !node->name_count && !node->wildcard_count &&
               scan_is_lifted(scanner, nodes, node->deep);
    if (node->name_count || node->wildcard_count)
        return false;
    for (size_t i = 0; i < node->guard_count; i++) {
        if (!is_excepted(scanner, nodes, node->guards[i].guard.rule, true))
            return false;
    }
    return true;
}

bool scan_leads_to_guard(const struct scanner *scanner, const struct pk_set *nodes)
{
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        if (leads(scanner, node) && node->flags & PK_NODE_TO_GUARD &&
            !scan_is_lifted(scanner, nodes, node))
            return true;
    }
    return false;
}

static int deliver(struct scanner *scanner, const struct path_handle *handle,
                   struct scan_find *find)
{
    const struct scan_request *request = scanner->request;

    find->fd = handle->fd;
    find->real = *handle->real ? handle->real : "/";
    find->path = *find->path ? find->path : "/";
    find->mode = handle->mode;
    find->links = handle->links;
    find->device = handle->device;
    find->inode = handle->inode;
    find->by_search = scanner->searching;
    return request->found(find, request->context);
}

/*
 * These are multi-call binaries. If /usr/bin/su links to one, an exception for su must not extend
 * to every other command that it runs as.
 */
static const char *const multi_call[] = {"busybox", "toybox", "coreutils", "snap", "env", NULL};

/* A process holds few program nodes, so an inode gets only one of those with equal meaning. */
static bool adds_program(struct scanner *scanner, const struct path_handle *file,
                         const struct tree_node *node)
{
    uint64_t meaning[] = {file->device, file->inode, node->program_meaning, node->stage};

    if (!(node->flags & PK_NODE_PROGRAM || node->stage) || !S_ISREG(file->mode) ||
        is_among(basename(file->real), multi_call))
        return false;
    return !table_put(&scanner->programs, table_key(0, meaning, sizeof(meaning)), scanner);
}

int scan_report_file(struct scanner *scanner, const struct path_handle *file,
                     const struct visit *visit)
{
    struct scan_find find = {.path = visit->path, .linked = visit->linked};
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, &visit->nodes, i)); i++) {
        /* A pattern that starts with `**` is about a file's own names, not a link's. */
        if (node->anywhere && visit->linked)
            continue;
        for (size_t k = 0; k < node->guard_count; k++) {
            const struct pk_guard *guard = &node->guards[k].guard;

            if (is_excepted(scanner, &visit->nodes, guard->rule, false))
                continue;
            pk_set_add(&find.label, node->guards[k].key);
            if (guard->action == PK_ACTION_DENY)
                find.denied_access |= guard->access;
        }
        if (adds_program(scanner, file, node))
            pk_set_add(&find.label, node->key);
    }
    return find.label.count ? deliver(scanner, file, &find) : 0;
}

/*
 * The kernel adds a folder's label to the nodes of its real path. So a node that was reached
 * through a link must not carry an exception that lifts a guard of that real path.
 */
static bool would_lift(const struct scanner *scanner, const struct visit *visit,
                       const struct tree_node *node)
{
    const struct tree_node *native;

    if (!visit->linked || !(node->flags & PK_NODE_TO_EXCEPT) ||
        pk_set_has(&visit->native, node->key))
        return false;
    if (node->flags & PK_NODE_EXCEPTS)
        return true;
    for (__u32 i = 0; (native = node_at(scanner, &visit->native, i)); i++) {
        if (!native->anywhere && native->guarding & node->excepting)
            return true;
    }
    return false;
}

static bool awaits(const struct tree_node *node)
{
    bool has_entries = node->name_count || node->wildcard_count || node->kind == COMPONENT_DEEP;

    return has_entries && (node->searched || node->flags & PK_NODE_TO_PROGRAM);
}

int scan_report_folder(struct scanner *scanner, const struct path_handle *folder,
                       const struct visit *visit)
{
    struct scan_find find = {.path = visit->path};
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, &visit->nodes, i)); i++) {
        if (node->key != pk_anywhere_key() && !visit->inherits && !would_lift(scanner, visit, node))
            pk_set_add(&find.label, node->key);
        if (!leads(scanner, node) ||
            (node->guard_count && scan_is_lifted(scanner, &visit->nodes, node)))
            continue;
        find.denied_access |= node->denied;
        find.denied_entries |= node->denied_entries;
        find.awaited |= awaits(node);
    }
    return deliver(scanner, folder, &find);
}

int scan_report_holder(struct scanner *scanner, const struct path_handle *folder,
                       const struct pk_set *nodes)
{
    struct scan_find find = {.path = folder->real};
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        if (leads(scanner, node) && !scan_is_lifted(scanner, nodes, node))
            find.denied_entries |= node->denied;
    }
    uint64_t identity[] = {folder->device, folder->inode, find.denied_entries};

    if (table_put(&scanner->visited, table_key(1, identity, sizeof(identity)), scanner))
        return 0;
    return deliver(scanner, folder, &find);
}
