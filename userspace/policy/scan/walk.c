#include "policy/scan/walk.h"

#include "base/mem.h"
#include "base/paths.h"

/*
 * Only entries found by listing a folder count against these limits, and each listing has its own
 * share. So a huge tree, or a link to one, cannot keep the scan from the files that other patterns
 * name.
 */
#define LISTING_FINDS_MAX 6000
#define STEPS_PER_FIND 8 /* what following a link counts as */
#define FOLDER_ENTRIES_MAX 50000
#define FOLDERS_DEEP_MAX 200 /* each holds descriptors while the scan is below it */

static uint32_t leading_flags(const struct scanner *scanner, const struct pk_set *nodes)
{
    const struct tree_node *node;
    uint32_t flags = 0;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++)
        flags |= leads(scanner, node) ? node->flags : 0;
    return flags;
}

static void note_cut(struct scanner *scanner)
{
    *(scanner->searching ? &scanner->report->search_cut : &scanner->report->patterns_cut) = true;
}

static bool take_share(struct scanner *scanner, size_t finds)
{
    size_t taken = MIN_OF(finds, MIN_OF(scanner->finds_left, scanner->listing_finds_left));

    scanner->finds_left -= taken;
    scanner->listing_finds_left -= taken;
    if (taken < finds)
        note_cut(scanner);
    return taken == finds;
}

/* A file that is missing, or that the user cannot reach, needs no label and is no error. */
int scan_note_failure(struct scanner *scanner, int failure, const struct path_handle *handle,
                      const struct pk_set *nodes)
{
    char *skipped = scanner->report->skipped_mount;

    if (failure == -EMFILE || failure == -ENFILE || failure == -ENOMEM)
        return error_errno(scanner->error, failure, "cannot scan %s", handle->real);
    if (failure == -E2BIG)
        note_cut(scanner);
    if (failure == -EREMOTE && !*skipped && leading_flags(scanner, nodes) & PK_NODE_TO_DENY)
        snprintf(skipped, sizeof(scanner->report->skipped_mount), "%s",
                 *handle->real ? handle->real : "/");
    return 0;
}

/*
 * A guarded tree may hold a link to installed software: a virtualenv's to its Python, an enabled
 * unit's to the packaged one. Guarding that would take it away from the whole session.
 */
static bool is_installed(const struct path_handle *target)
{
    static const char *const places[] = {"/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"};
    const char *name = strrchr(target->real, '/');

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (path_below(target->real, places[i]))
            return true;
    }
    return S_ISREG(target->mode) && target->mode & S_IXUSR && name - target->real >= 4 &&
           strncmp(name - 4, "/bin", 4) == 0;
}

/*
 * Keeps the nodes that apply to a link's target. Returns whether a pattern names the link itself.
 */
static bool cross_link(struct scanner *scanner, struct pk_set *nodes)
{
    struct pk_set kept = {.overflowed = nodes->overflowed};
    const struct tree_node *node;
    bool named = false;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        bool guards = node->flags & PK_NODE_TO_GUARD && !scan_is_lifted(scanner, nodes, node);

        if (node->key != pk_anywhere_key() && !guards && !(node->flags & PK_NODE_TO_PROGRAM))
            continue;
        pk_set_add(&kept, node->key);
        named |= !node->anywhere && node->kind != COMPONENT_DEEP;
    }
    *nodes = kept;
    return named;
}

/* The state while a guarded link is followed to its target. */
struct chain {
    const struct scan_request *request;
    bool entered; /* the first link has been reached; earlier steps are not reported */
    bool climbs;  /* a body has `..` after a name, so the kernel cannot follow it alone */
    int failure;  /* the result of the caller's callback */
};

static int chain_look(const struct path_handle *folder, const char *name, void *context)
{
    struct chain *chain = context;
    struct scan_step step = {.fd = folder->fd, .real = folder->real, .name = name};

    return chain->failure =
               chain->entered ? chain->request->stepped(&step, chain->request->context) : 0;
}

static int chain_follow(const struct path_handle *link, const char *body, void *context)
{
    struct chain *chain = context;
    struct scan_step step = {.fd = link->fd, .real = link->real, .body = body};

    chain->entered = true;
    chain->climbs |= strstr(body + strspn(body, "./"), "/..") != NULL;
    return chain->failure = chain->request->stepped(&step, chain->request->context);
}

static int follow_link(struct scanner *scanner, const struct path_handle *link, struct visit *visit)
{
    bool guards = scan_leads_to_guard(scanner, &visit->nodes);
    struct pk_set at_link = visit->nodes;
    bool named = cross_link(scanner, &visit->nodes);
    struct chain chain = {.request = scanner->request};
    struct path_handle_observer observer = {chain_look, chain_follow, &chain};
    AUTO_HANDLE(target);
    AUTO_HANDLE(holder);
    int found, r;

    if (!guards && !(leading_flags(scanner, &visit->nodes) & PK_NODE_TO_PROGRAM))
        return 0;
    found = path_handle_resolve(&scanner->mounts, &scanner->root, link->real, &target, &holder,
                                guards && chain.request->stepped ? &observer : NULL);
    if (chain.climbs && (found == 0 || found == -ENOENT))
        chain_follow(link, target.real, &chain);
    if (chain.failure)
        return chain.failure;
    if (visit->listed)
        take_share(scanner, target.steps / STEPS_PER_FIND);
    if (found < 0 && found != -ENOENT)
        return scan_note_failure(scanner, found, &target, &visit->nodes);
    /* A link to /dev/null is how shell history or a unit is switched off. */
    if ((!named && is_installed(&target)) ||
        (found == 0 && (S_ISCHR(target.mode) || S_ISBLK(target.mode))))
        return 0;
    if (guards && holder.fd >= 0 && (r = scan_report_holder(scanner, &holder, &at_link)) < 0)
        return r;
    if (found < 0)
        return 0;
    /*
     * A file's label holds only guards, so the link's exceptions are safe to keep: at most they
     * leave a guard out.
     */
    if (!S_ISDIR(target.mode))
        visit->nodes = at_link;
    visit->native = scan_nodes_of(scanner, target.real);
    visit->linked = true;
    return scan_visit(scanner, &target, visit);
}

static bool is_subset(const struct pk_set *a, const struct pk_set *b)
{
    for (__u32 i = 0; i < a->count; i++) {
        if (!pk_set_has(b, a->keys[i]))
            return false;
    }
    return true;
}

/* The caller has set next->nodes and next->listed. */
static int enter(struct scanner *scanner, const struct path_handle *folder,
                 const struct visit *visit, const char *name, struct visit *next)
{
    AUTO_FREE char *path = NULL;
    AUTO_HANDLE(entry);
    int r;

    if (next->listed && !take_share(scanner, 1))
        return 0;
    if ((r = path_handle_entry(&scanner->mounts, folder, name, &entry)) < 0)
        return scan_note_failure(scanner, r, &entry, &next->nodes);
    path = path_join(visit->path, name);
    next->path = path;
    next->depth = visit->depth + 1;
    next->linked = visit->linked;
    if (S_ISLNK(entry.mode))
        return scanner->searching ? 0 : follow_link(scanner, &entry, next);
    if (next->linked)
        next->native = scan_step(scanner, &visit->native, name);
    next->inherits = entry.mount == folder->mount && is_subset(&next->nodes, &visit->nodes);
    return scan_visit(scanner, &entry, next);
}

/* A name after `**` can recur at every depth, so it counts against the limits for listings. */
static int enter_by_name(struct scanner *scanner, const struct path_handle *folder,
                         const struct visit *visit, const char *name, bool open_ended)
{
    struct visit next = {.listed = visit->listed || open_ended};

    if (open_ended && !visit->listed)
        scanner->listing_finds_left = LISTING_FINDS_MAX;
    next.nodes = scan_step(scanner, &visit->nodes, name);
    return enter(scanner, folder, visit, name, &next);
}

static bool descends(const struct scanner *scanner, const struct pk_set *nodes,
                     const struct tree_node *node)
{
    return leads(scanner, node) && node->kind == COMPONENT_DEEP && node->searched &&
           !scan_is_lifted(scanner, nodes, node);
}

static bool is_wanted_wildcard(const struct scanner *scanner, const struct tree_node *node)
{
    return leads(scanner, node) && node->kind == COMPONENT_WILDCARD &&
           node->flags & (PK_NODE_TO_GUARD | PK_NODE_TO_PROGRAM);
}

static bool needs_listing(const struct scanner *scanner, const struct pk_set *nodes)
{
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        if (descends(scanner, nodes, node))
            return true;
        for (size_t k = 0; k < node->wildcard_count; k++) {
            if (is_wanted_wildcard(scanner, node->wildcards[k]))
                return true;
        }
    }
    return false;
}

/* Whether an entry with these nodes is one that only the listing can find. */
static bool is_for_listing(const struct scanner *scanner, const struct pk_set *nodes,
                           unsigned char type)
{
    const struct tree_node *node;
    bool wanted = false;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        bool may_matter = type != DT_REG || node->guard_count || node->deep ||
                          node->flags & PK_NODE_PROGRAM || node->stage;

        if (leads(scanner, node) && node->kind == COMPONENT_NAME)
            return false;
        wanted |=
            may_matter && (descends(scanner, nodes, node) || is_wanted_wildcard(scanner, node));
    }
    return wanted;
}

static int list_folder(struct scanner *scanner, const struct path_handle *folder,
                       const struct visit *visit)
{
    AUTO_CLOSEDIR DIR *listing = path_handle_list(folder);
    const struct dirent *entry;
    int r = 0;

    if (!listing)
        return scan_note_failure(scanner, -errno, folder, &visit->nodes);
    if (!visit->listed)
        scanner->listing_finds_left = LISTING_FINDS_MAX;
    for (size_t seen = 0; r == 0 && (entry = next_dirent(listing)); seen++) {
        struct visit next = {.listed = true};

        if (seen == FOLDER_ENTRIES_MAX || !scanner->entries_left || !scanner->finds_left ||
            !scanner->listing_finds_left) {
            note_cut(scanner);
            break;
        }
        scanner->entries_left--;
        next.nodes = scan_step(scanner, &visit->nodes, entry->d_name);
        if (is_for_listing(scanner, &next.nodes, entry->d_type))
            r = enter(scanner, folder, visit, entry->d_name, &next);
    }
    return r;
}

/* An exception applies inside a mount below it only if that mount's root has a label. */
static int enter_mounts(struct scanner *scanner, const struct path_handle *folder,
                        const struct visit *visit)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < scanner->mounts.count; i++) {
        const char *rest =
            path_below(scanner->mounts.items[i].point, *folder->real ? folder->real : "/");
        AUTO_FREE char *name = rest && *rest ? xmemdup(rest + 1, strcspn(rest + 1, "/")) : NULL;

        if (name)
            r = enter_by_name(scanner, folder, visit, name, false);
    }
    return r;
}

static bool is_new(struct scanner *scanner, const struct path_handle *folder,
                   const struct pk_set *nodes)
{
    uint64_t identity[] = {folder->device, folder->inode, folder->mount, 0};

    for (__u32 i = 0; i < nodes->count; i++)
        identity[3] += nodes->keys[i];
    return !table_put(&scanner->visited, table_key(0, identity, sizeof(identity)), scanner);
}

int scan_visit(struct scanner *scanner, const struct path_handle *handle, const struct visit *visit)
{
    const struct tree_node *node;
    bool excepted = false;
    int r;

    if (!S_ISDIR(handle->mode))
        return scan_report_file(scanner, handle, visit);
    if (!is_new(scanner, handle, &visit->nodes))
        return 0;
    /* Report the folder first, so that the caller can watch it before its entries are read. */
    if ((r = scan_report_folder(scanner, handle, visit)) < 0)
        return r;
    if (visit->depth == FOLDERS_DEEP_MAX) {
        note_cut(scanner);
        return 0;
    }
    for (__u32 i = 0; r == 0 && (node = node_at(scanner, &visit->nodes, i)); i++) {
        if (!leads(scanner, node))
            continue;
        excepted |= node->kind == COMPONENT_DEEP && node->flags & PK_NODE_TO_EXCEPT;
        for (size_t k = 0; r == 0 && k < node->name_count; k++)
            r = enter_by_name(scanner, handle, visit, node->names[k]->name,
                              node->kind == COMPONENT_DEEP);
    }
    if (r == 0 && needs_listing(scanner, &visit->nodes))
        r = list_folder(scanner, handle, visit);
    return r == 0 && excepted ? enter_mounts(scanner, handle, visit) : r;
}
